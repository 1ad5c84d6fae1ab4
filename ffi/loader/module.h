// A module is first read, which runs none of its code, and then opened.
#ifndef ANYRT_LOADER_MODULE_H_
#define ANYRT_LOADER_MODULE_H_

#include <anyrt/module.h>
#include <sys/queue.h>

#include "call/field.h"
#include "call/members.h"
#include "loader/elf/elf.h"
#include "loader/image.h"
#include "loader/prebind.h"

// What the layers above lend to the loader.
typedef struct LoaderHooks {
  const Binding *const *bindings;  // a list of tables, ended by NULL
  bool (*is_executable)(AnyrtSpan content);
  int (*read_executable)(AnyrtSpan payload, AnyrtTensor *block, AnyrtObject **out);
  // Steps through the names of the functions that an executable defines. Start `*cursor` at 0.
  const char *(*next_function)(const AnyrtObject *executable, size_t *cursor);
  AnyrtBody load_executable;  // TVM's vm_load_executable, with the module as its context
} LoaderHooks;

extern LoaderHooks loader;

// Has `run` call each tear-down from now on. Python uses it to let go of the GIL meanwhile.
void module_set_tear_down_runner(void (*run)(void (*teardown)(void)));

typedef enum ExportKind {
  EXPORT_PLUGIN,   // declared with ANYRT_FUNCTION, and registered as PLUGIN.name
  EXPORT_METHOD,   // a function Class_name that takes the object first, and is called Class.name
  EXPORT_MEMBER,   // declared by ANYRT_METHOD and its kin, and registered as PLUGIN.Class.name
  EXPORT_PACKED,   // a kernel, or a function for tvm-ffi
  EXPORT_HIDDEN,   // the body of a function in compiled mode, or a Class_name that is no method
  EXPORT_PRIVATE,  // a kernel that only the module's executable may call
} ExportKind;

typedef struct Export {
  char *name;
  ExportKind kind;
  const ElfSymbol *code;  // until the module is opened; NULL for a field
  FunctionSpec spec;      // owns its texts; has a body once the module is open
  AnyrtType *type;
  AnyrtFunction *function;  // what a Python file registered, and `spec` describes; otherwise NULL

  // The rest is for a member of a class.
  const struct Declaration *class;
  char *member;  // its name there
  MemberKind role;
  Field *field;  // the context of a field's getter or setter
} Export;

typedef enum DeclarationKind {
  DECLARED_CLASS,
  DECLARED_CONSTANT,
  DECLARED_ENUM,
  DECLARED_EXCEPTION,
} DeclarationKind;

// What a plugin names beside its functions.
typedef struct Declaration {
  DeclarationKind kind;
  char *name;
  char *doc;                 // or NULL
  uint32_t flags;            // that a class's members have, unless they are given their own
  AnyrtAny value;            // a constant's value, an enum's members, or an exception's base
  Enumeration *enumeration;  // an enum's
  Class *class;              // a class's, once the module is open
  struct AnyrtClass *proxy_definition;  // a class's, if the module is isolated
} Declaration;

// Code for a device, which that device's plugin loads.
typedef struct Embedded {
  char *kind;
  AnyrtAny payload;
  AnyrtMap *functions;  // once loaded
} Embedded;

// What a loaded module is found by.
typedef enum ModuleKey {
  KEY_PATH,
  KEY_ORIGIN,
  // Only a module that is not disposable has these.
  KEY_NAME,
  KEY_DIGEST,
  KEY_SONAME,
  KEY_COUNT,
} ModuleKey;

// A module's place in one list.
typedef struct ModuleLink {
  AnyrtModule *module;  // NULL while it is in no list
  LIST_ENTRY(ModuleLink) siblings;
} ModuleLink;

struct AnyrtModule {
  AnyrtObject object;
  char *path;          // absolute, with links followed; or only a label, if it was given as bytes
  char *origin;        // the path that it was asked for by: absolute, with links not followed
  char *name;          // the plugin's, or else the origin's file name without its suffix
  char *soname;        // what other libraries need it by, or NULL
  AnyrtSpan original;  // a mapping of the file, kept for pickling until the module is retired
  AnyrtTensor *original_block;  // holds that, if the module came as bytes
  bool from_bytes;
  uint64_t digest;  // of the original file
  Image image;
  Elf *elf;  // until the module is opened; NULL if it is no library

  bool is_plugin;    // has ANYRT_PLUGIN's manifest
  bool is_python;    // is Python source; see python_file.h
  bool has_kernels;  // was compiled by TVM
  Export *exports;   // sorted by name
  size_t export_count;
  Declaration *declarations;  // likewise
  size_t declaration_count;
  char *doc;                 // or NULL
  char *version;             // or NULL
  AnyrtArray *requirements;  // as texts; see hosting/version.h
  AnyrtObject *executable;
  Embedded *embedded;
  size_t embedded_count;

  uint64_t load;           // its place in the order of loads; 0 until it is opened
  uint64_t earlier_loads;  // how many there had been before its requirements were loaded
  const void *opener;  // the thread that is opening it, until it is whole; under the runtime lock
  const void *only_user;  // the thread that loaded it, until another has asked for it too
  bool disposable;        // nothing can point into its code once it is released, so it is unmapped
  bool is_update;         // it took the place of an older version
  bool only_needed;       // it is a dependency, and nobody has loaded it for its own sake
  bool current;  // it is its path's loaded version; and unless it is disposable, holds itself
  void (*teardown)(void);
  AnyrtArray *held;  // the modules that it needs, and the functions that its kernels have looked up
  AnyrtArray *contracts;    // see hosting/contracts.h
  AnyrtFunction *isolator;  // NULL unless it runs in another process; see hosting/isolated.h
  int (*get)(AnyrtModule *module, const char *name, AnyrtFunction **out);  // if it has no file
  ModuleLink in_opened, in_index[KEY_COUNT];
};

// A module with no content. The texts are copied.
int module_new_empty(const char *path, const char *origin, AnyrtModule **out);

// Keeps an object alive as long as the module.
int module_hold(AnyrtModule *module, const void *object);

// Has a device's plugin load an embedded module, unless that is done. The map is borrowed.
int embedded_load(Embedded *embedded, const AnyrtMap **out);

// Lets go of the module's files. Its code and functions stay usable.
void module_retire(AnyrtModule *module);

// The file's name without its folder.
const char *module_label(const AnyrtModule *module);

// Opened modules are kept in a weak list. These give new references, newest first.
void module_enlist(AnyrtModule *module);
int module_list(AnyrtArray **out);

// Calls `visit`, under the runtime lock, for each current module.
void module_visit_current(void (*visit)(const AnyrtModule *module, void *context), void *context);

// module_find_current sees an enlisted module between these two.
void module_index(AnyrtModule *module);
void module_unindex(AnyrtModule *module);

// Sets `*out` to a new reference to the newest current module that `matches`, or to NULL. Only
// those that have a key in common with `like` are sure to be tried. `like` may have NULL for a
// text.
int module_find_current(const AnyrtModule *like,
                        bool (*matches)(const AnyrtModule *module, const AnyrtModule *like),
                        AnyrtModule **out);

#endif
