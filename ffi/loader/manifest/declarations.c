#include "loader/manifest/declarations.h"

#include <anyrt/plugin.h>
#include <stdlib.h>

#include "base/error.h"
#include "loader/hosting/isolated.h"
#include "loader/manifest/symbols.h"
#include "type/literal.h"

// Those of Python's exceptions that can be made from a message.
static const char python_exceptions[] =
    "ArithmeticError AssertionError AttributeError BaseException BlockingIOError BrokenPipeError "
    "BufferError BytesWarning ChildProcessError ConnectionAbortedError ConnectionError "
    "ConnectionRefusedError ConnectionResetError DeprecationWarning EOFError EncodingWarning "
    "EnvironmentError Exception FileExistsError FileNotFoundError FloatingPointError "
    "FutureWarning GeneratorExit IOError ImportError ImportWarning IndentationError IndexError "
    "InterruptedError IsADirectoryError KeyError KeyboardInterrupt LookupError MemoryError "
    "ModuleNotFoundError NameError NotADirectoryError NotImplementedError OSError OverflowError "
    "PendingDeprecationWarning PermissionError ProcessLookupError RecursionError ReferenceError "
    "ResourceWarning RuntimeError RuntimeWarning StopAsyncIteration StopIteration SyntaxError "
    "SyntaxWarning SystemError SystemExit TabError TimeoutError TypeError UnboundLocalError "
    "UnicodeError UserWarning ValueError Warning ZeroDivisionError ";

static bool is_python_exception(AnyrtSpan name) {
  const char *rest = python_exceptions;
  AnyrtSpan known = manifest_next_name(&rest);
  while (known.size && !span_equal(known, name)) known = manifest_next_name(&rest);
  return known.size;
}

static bool is_identifier(AnyrtSpan name) {
  for (size_t i = 0; i < name.size; i++) {
    if (!is_letter(name.data[i]) && !(i && is_digit(name.data[i]))) return false;
  }
  return name.size;
}

static int raise_damaged(const char *macro, const Declaration *declaration) {
  return anyrt_raise("ValueError", "its '%s' is not made by %s", declaration->name, macro);
}

// Each read_ function fills in a declaration that has its name.

static int read_class(AnyrtModule *module, const ElfSymbol *symbol, Declaration *class) {
  if (!elf_is_writable(module->elf, symbol, sizeof(AnyrtClass))) {
    return anyrt_raise("ValueError", "its class %s is not made by ANYRT_CLASS", class->name);
  }
  // A function may have a class's name, and then the flags are the function's.
  if (elf_symbol(module->elf, BODY, class->name)) return 0;
  class->flags = manifest_number(module, FLAGS, class->name, class->flags);
  return function_check_flags(class->name, class->flags);
}

static int read_constant(AnyrtModule *module, const ElfSymbol *symbol, Declaration *constant) {
  AnyrtSpan content = elf_content(module->elf, symbol);
  const char *text = manifest_text(module, SIGNATURE, constant->name);
  if (!content.size || !text) return raise_damaged("ANYRT_CONSTANT", constant);
  size_t without_nul = content.size - 1;
  if (strcmp(text, "str") == 0) {
    return anyrt_string_new(content.data, without_nul, &constant->value);
  }
  if (strcmp(text, "bytes") == 0) {
    return anyrt_bytes_new(content.data, without_nul, &constant->value);
  }
  AnyrtType *type;
  if (anyrt_type_parse(text, &type) != 0) {
    return error_reword(NULL,
                        "the constant '%s' must be a number, a string or bytes: ", constant->name);
  }
  bool is_number =
      type->root->kind == NODE_PRIM && storage_of(type->root, content.size) == STORAGE_SCALAR;
  if (is_number) constant->value = scalar_load(type->root, content.data, content.size);
  object_release(type);
  return is_number ? 0 : raise_damaged("ANYRT_CONSTANT", constant);
}

// Fills `pairs` with the names of the members, each followed by its value.
static int read_enumerators(const Declaration *declaration, const char *names, const char *values,
                            AnyrtArray *pairs) {
  for (size_t i = 0; i < pairs->size / 2; i++) {
    AnyrtSpan name = manifest_next_name(&names);
    // Python's enums take a leading underscore for a mark of their own.
    if (!is_identifier(name) || name.data[0] == '_' || span_is(name, "mro")) {
      return anyrt_raise("ValueError",
                         "the enum '%s': expected the name of a member, such as RED, got '%.*s'",
                         declaration->name, SPAN_ARGS(name));
    }
    int64_t value;
    memcpy(&value, values + i * sizeof value, sizeof value);
    ANYRT_TRY(anyrt_string_new(name.data, name.size, &pairs->values[2 * i]));
    pairs->values[2 * i + 1] = anyrt_any_int(value);
  }
  if (!manifest_next_name(&names).size) return 0;
  return anyrt_raise("ValueError", "the enum '%s': expected only names, with commas between them",
                     declaration->name);
}

static int read_enum(AnyrtModule *module, const ElfSymbol *symbol, Declaration *declaration) {
  AnyrtSpan values = elf_content(module->elf, symbol);
  const char *names = manifest_text(module, SIGNATURE, declaration->name);
  size_t count = values.size / sizeof(int64_t);
  if (!count || !names) return raise_damaged("ANYRT_ENUM", declaration);
  AnyrtArray *pairs;
  ANYRT_TRY(anyrt_array_new(2 * count, &pairs));
  AnyrtMap *members;
  int status = read_enumerators(declaration, names, values.data, pairs);
  if (status == 0) status = anyrt_map_new(pairs->values, count, &members);
  object_release(pairs);
  ANYRT_TRY(status);
  declaration->value = anyrt_any_object(members);
  declaration->enumeration = allocate(1, sizeof(Enumeration));
  if (!declaration->enumeration) return -1;
  declaration->enumeration->members = members;
  declaration->enumeration->key = manifest_key(module, declaration->name);
  return declaration->enumeration->key ? 0 : -1;
}

static int read_exception(AnyrtModule *module, const ElfSymbol *symbol, Declaration *exception) {
  const char *base = manifest_text(module, symbol->name, "");
  if (!base) return raise_damaged("ANYRT_EXCEPTION", exception);
  return anyrt_string_new(base, strlen(base), &exception->value);
}

static int compare_name(const void *name, const void *declaration) {
  AnyrtSpan left = *(const AnyrtSpan *)name;
  const char *right = ((const Declaration *)declaration)->name;
  int order = strncmp(left.data, right, left.size);
  return order ? order : -(right[left.size] != '\0');
}

static int compare_declarations(const void *a, const void *b) {
  return strcmp(((const Declaration *)a)->name, ((const Declaration *)b)->name);
}

Declaration *declaration_find(const AnyrtModule *module, AnyrtSpan name, DeclarationKind kind) {
  if (!module->declaration_count || !name.size) return NULL;
  Declaration *found =
      bsearch(&name, module->declarations, module->declaration_count, sizeof *found, compare_name);
  return found && found->kind == kind ? found : NULL;
}

// The plugin's own exception that is the base of this one, or NULL. Python's wins a bare name.
static const Declaration *own_base(const AnyrtModule *module, const Declaration *exception) {
  AnyrtSpan base = anyrt_any_span(&exception->value);
  if (is_python_exception(base)) return NULL;
  size_t prefix = strlen(module->name);
  if (starts_with(base.data, module->name) && base.data[prefix] == '.') {
    base = span_of(base.data + prefix + 1);
  }
  return declaration_find(module, base, DECLARED_EXCEPTION);
}

static int check_bases(const AnyrtModule *module, const Declaration *exception) {
  const Declaration *root = exception;
  for (int depth = 0; own_base(module, root); depth++) {
    if (depth == ANYRT_MAX_NESTING) {
      return anyrt_raise("ValueError",
                         "the bases of the exception '%s' form a cycle, or are over %d deep",
                         exception->name, ANYRT_MAX_NESTING);
    }
    root = own_base(module, root);
  }
  AnyrtSpan base = anyrt_any_span(&root->value);
  if (is_python_exception(base)) return 0;
  return anyrt_raise("ValueError",
                     "the exception '%s': expected one of Python's exceptions or of this "
                     "plugin's as its base, got '%s'",
                     root->name, base.data);
}

// Leaves each base as Python's name or as the key of the plugin's own exception.
static int spell_out_base(const AnyrtModule *module, Declaration *exception) {
  const Declaration *base = own_base(module, exception);
  if (!base) return 0;
  char *key = manifest_key(module, base->name);
  AnyrtAny spelled;
  int status = key ? anyrt_string_new(key, strlen(key), &spelled) : -1;
  free(key);
  ANYRT_TRY(status);
  any_release(&exception->value);
  exception->value = spelled;
  return 0;
}

static int check_declaration(const AnyrtModule *module, Declaration *declaration) {
  bool repeats =
      declaration > module->declarations && strcmp(declaration[-1].name, declaration->name) == 0;
  bool is_function =
      declaration->kind != DECLARED_CLASS && elf_symbol(module->elf, BODY, declaration->name);
  if (repeats || is_function) {
    return anyrt_raise("ValueError", "it declares two things called '%s'", declaration->name);
  }
  if (declaration->kind != DECLARED_EXCEPTION) return 0;
  ANYRT_TRY(check_bases(module, declaration));
  return spell_out_base(module, declaration);
}

int declarations_read(AnyrtModule *module, uint32_t flags) {
  static const struct {
    const char *prefix;
    int (*read)(AnyrtModule *module, const ElfSymbol *symbol, Declaration *declaration);
  } kinds[] = {
      [DECLARED_CLASS] = {CLASS, read_class},
      [DECLARED_CONSTANT] = {"anyrt_constant_", read_constant},
      [DECLARED_ENUM] = {"anyrt_enum_", read_enum},
      [DECLARED_EXCEPTION] = {"anyrt_exception_", read_exception},
  };
  for (DeclarationKind kind = 0; kind < COUNT_OF(kinds); kind++) {
    ElfSymbols symbols = elf_symbols(module->elf, kinds[kind].prefix, "");
    for (size_t i = 0; i < symbols.count; i++) {
      const char *name = symbols.items[i].name + strlen(kinds[kind].prefix);
      Declaration *added = append(&module->declarations, &module->declaration_count, sizeof *added);
      if (!added) return -1;
      *added = (Declaration){.kind = kind, .name = duplicate(name, strlen(name)), .flags = flags};
      if (!added->name) return -1;
      ANYRT_TRY(manifest_copy_text(module, DOC, name, &added->doc));
      ANYRT_TRY(kinds[kind].read(module, &symbols.items[i], added));
    }
  }
  if (!module->declaration_count) return 0;
  qsort(module->declarations, module->declaration_count, sizeof(Declaration), compare_declarations);
  for (size_t i = 0; i < module->declaration_count; i++) {
    ANYRT_TRY(check_declaration(module, &module->declarations[i]));
  }
  return 0;
}

// Returns NULL with an error raised.
static AnyrtClass *definition_of(const AnyrtModule *module, Declaration *class) {
  if (module->isolator) {
    class->proxy_definition = isolated_class_new();
    return class->proxy_definition;
  }
  return (AnyrtClass *)(module->image.base + elf_symbol(module->elf, CLASS, class->name)->offset);
}

static int open_class(AnyrtModule *module, Declaration *declaration) {
  AnyrtClass *definition = definition_of(module, declaration);
  if (!definition) return -1;
  if (definition->size < sizeof(AnyrtObject) || definition->size > LARGEST_SIZE) {
    return anyrt_raise("ValueError", "its class %s does not start with an AnyrtObject",
                       declaration->name);
  }
  char *key = manifest_key(module, declaration->name);
  if (!key) return -1;
  Class *class = class_new(span_of(key), class_at(ANYRT_OBJECT), 0, module->load, true);
  free(key);
  if (!class) return -1;
  declaration->class = class;
  runtime_lock();  // class_find_for reads the code owner of a hidden class
  class->definition = definition;
  class->code_owner = &module->object;
  class->quick = !definition->destroy || (declaration->flags & ANYRT_QUICK);
  runtime_unlock();
  definition->type = class->type;
  return 0;
}

int declarations_open(AnyrtModule *module) {
  for (size_t i = 0; i < module->declaration_count; i++) {
    Declaration *declaration = &module->declarations[i];
    if (declaration->kind == DECLARED_CLASS) ANYRT_TRY(open_class(module, declaration));
  }
  return 0;
}
