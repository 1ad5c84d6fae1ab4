#include "call/members.h"

#include <stdlib.h>

#include "base/code_owner.h"
#include "value/value.h"

int class_add_member(Class *class, Member member) {
  runtime_lock();
  Member *added = append(&class->members, &class->member_count, sizeof member);
  if (added) *added = member;
  runtime_unlock();
  return added ? 0 : -1;
}

void class_forget_members(Class *class) {
  runtime_lock();
  free(class->members);
  class->members = NULL;
  class->member_count = 0;
  free(class->held);
  class->held = NULL;
  class->held_count = 0;
  class->definition = NULL;
  runtime_unlock();
}

AnyrtObject *class_hold_plugin(const Class *class) {
  runtime_lock();
  AnyrtObject *plugin = class->definition ? object_upgrade(class->code_owner) : NULL;
  runtime_unlock();
  return plugin;
}

int class_list_members(const Class *class, AnyrtArray *names) {
  for (; class; class = class_parent(class)) {
    for (size_t i = 0; i < class->member_count; i++) {
      if (class->members[i].kind == MEMBER_SETTER) continue;
      ANYRT_TRY(array_append(names, anyrt_any_string(class->members[i].name)));
    }
  }
  return 0;
}

// Finds a member of one of the `kinds`, a set of bits, or raises AttributeError.
static int find_member(const Class *start, const char *name, unsigned kinds, const char *what,
                       Member *out) {
  bool found = false;
  runtime_lock();
  for (const Class *class = start; class && !found; class = class_parent(class)) {
    for (size_t i = class->member_count; i-- > 0 && !found;) {
      *out = class->members[i];
      found = (kinds >> out->kind & 1) && strcmp(out->name, name) == 0;
    }
    if (strcmp(name, "__init__") == 0) break;  // a parent's constructor makes a parent
  }
  runtime_unlock();
  if (found) return 0;
  return anyrt_raise("AttributeError", "%s has no %s '%s'",
                     start ? start->key.data : "an unknown type", what, name);
}

// A bound method's context is the pair (method, object), which is its holder too.
static int call_method(void *context, const AnyrtAny *args, int32_t count, AnyrtAny *result) {
  const AnyrtAny *pair = ((const AnyrtArray *)context)->values;
  Arguments all;
  ANYRT_TRY(arguments_reserve(&all, (size_t)count + 1));
  all.values[0] = pair[1];
  for (int32_t i = 0; i < count; i++) all.values[i + 1] = args[i];
  int status = anyrt_function_call(pair[0].as.function, all.values, count + 1, result);
  arguments_free(&all);
  return status;
}

static int bind_method(AnyrtFunction *method, const void *object, AnyrtFunction **out) {
  AnyrtArray *pair;
  ANYRT_TRY(
      anyrt_array_from((AnyrtAny[]){anyrt_any_object(method), anyrt_any_object(object)}, 2, &pair));
  FunctionSpec spec = function_spec(method);
  spec = (FunctionSpec){call_method, pair, NULL, spec.flags & ANYRT_QUICK, spec.name, spec.doc};
  int status = function_new(&spec, &pair->object, out);
  object_release(pair);
  return status;
}

const AnyrtFunction *method_target(const AnyrtFunction *function) {
  const Function *bound = function_of(function);
  if (!bound || bound->spec.body != call_method) return NULL;
  return ((const AnyrtArray *)bound->spec.context)->values[0].as.function;
}

int anyrt_object_get(const void *object, const char *name, AnyrtAny *out) {
  AnyrtAny self = anyrt_any_object(object);
  const Class *class = class_at(self.type);
  Member member;
  ANYRT_TRY(find_member(class, name, ~(1u << MEMBER_SETTER), "member", &member));
  if (member.kind == MEMBER_GETTER) return spec_call(&member.spec, &self, 1, out);
  AnyrtFunction *function;
  ANYRT_TRY(function_new(&member.spec, class->code_owner, &function));
  if (member.kind == MEMBER_METHOD) {
    AnyrtFunction *method = function;
    int status = bind_method(method, object, &function);
    object_release(method);
    ANYRT_TRY(status);
  }
  *out = anyrt_any_object(function);
  return 0;
}

int anyrt_object_set(void *object, const char *name, const AnyrtAny *value) {
  AnyrtAny args[] = {anyrt_any_object(object), *value}, nothing;
  Member member;
  ANYRT_TRY(
      find_member(class_at(args[0].type), name, 1u << MEMBER_SETTER, "writable field", &member));
  return spec_call(&member.spec, args, 2, &nothing);
}

int anyrt_class_get(const char *key, const char *name, AnyrtFunction **out) {
  // The caller may be a thread that a plugin's set-up has started, while its classes are hidden.
  AnyrtObject *caller = code_owner_of((uintptr_t)__builtin_return_address(0));
  const Class *class = class_find_for(span_of(key), caller);
  anyrt_release(caller);
  AnyrtObject *plugin = class ? class_hold_plugin(class) : NULL;
  if (!class || (class->code_owner && !plugin)) {
    return anyrt_raise("KeyError", "no loaded plugin defines the class '%s'", key);
  }
  Member member;
  int status = find_member(class, name, 1u << MEMBER_STATIC, "static method", &member);
  if (status == 0) status = function_new(&member.spec, plugin, out);
  anyrt_release(plugin);
  return status;
}
