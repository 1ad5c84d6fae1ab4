// What the Python package needs beyond the public API. It is one exported table, with no promise of
// stability: the package and the library are always built together.
#ifndef ANYRT_BRIDGE_BRIDGE_H_
#define ANYRT_BRIDGE_BRIDGE_H_

#include <anyrt/anyrt.h>

struct Class;
struct FunctionSpec;
struct HostString;
struct Node;
struct Run;
struct TensorWalk;

typedef struct AnyrtBridge {
  // Each gives a description; see builder.h. The classes are in pyruntime/_binding/descriptions.py.

  // A TypeNode.
  int (*describe_type)(const AnyrtType *type, AnyrtAny *out);
  // A FunctionInfo.
  int (*describe_function)(const AnyrtFunction *function, AnyrtAny *out);
  // A TypeNode, or None if the function declares no signature.
  int (*describe_signature)(const AnyrtFunction *function, AnyrtAny *out);
  // A ModuleInfo.
  int (*describe_module)(AnyrtModule *module, AnyrtAny *out);
  // An ExecutableInfo.
  int (*describe_executable)(AnyrtModule *module, AnyrtAny *out);
  // The payload of each of ModuleInfo's `device_code`.
  int (*describe_device_code)(AnyrtModule *module, AnyrtAny *out);
  // An ImportInfo for each import, in order.
  int (*describe_imports)(AnyrtModule *module, const AnyrtArray *libraries, AnyrtAny *out);
  // A VmInfo.
  int (*describe_vm)(AnyrtVm *vm, AnyrtAny *out);
  // The loaded version of each file whose real path starts with `prefix`, newest first.
  int (*describe_loaded)(const char *prefix, AnyrtAny *out);
  // An ExportInfo for each export.
  int (*describe_exports)(AnyrtModule *module, AnyrtAny *out);
  // An ExportInfo for each member of the module's class `name`.
  int (*describe_members)(AnyrtModule *module, const char *name, AnyrtAny *out);
  // A DeclarationInfo for each declaration.
  int (*describe_declarations)(AnyrtModule *module, AnyrtAny *out);
  // A ClassInfo for the class `key`, or else for the type index. None unless a C plugin defines it.
  int (*describe_plugin_class)(const char *key, int32_t type, AnyrtAny *out);
  // The newest plugin of this name that is still in use, or None. One that another thread is
  // opening does not count.
  int (*find_opened)(const char *name, AnyrtAny *out);
  // The loaded plugins that the module requires.
  int (*describe_required)(AnyrtModule *module, AnyrtAny *out);
  // A NamesInfo.
  int (*describe_names)(AnyrtModule *module, AnyrtAny *out);
  // An ExcerptInfo.
  int (*describe_routine)(AnyrtModule *module, const char *name, AnyrtAny *out);
  // A LinksInfo.
  int (*describe_links)(AnyrtVm *vm, AnyrtAny *out);
  // The keys of an object's class and of its ancestors, nearest first.
  int (*describe_ancestry)(const void *object, AnyrtAny *out);
  // The set of the names of the members of `object`, or else of the class `key`.
  int (*describe_class)(const char *key, const void *object, AnyrtAny *out);

  // `claim` is a Claim of call/registry.h. With `at_once`, the name is never staged.
  int (*register_python)(const char *name, AnyrtFunction *function, int claim, bool at_once);
  void (*end_override)(const char *name, const AnyrtFunction *function);
  int (*owning_module)(const char *name, AnyrtAny *out);

  // The path of a plugin on ANYRT_PLUGIN_PATH, as bytes. LoadError means only that none is there.
  int (*find_plugin)(const char *name, bool python_too, AnyrtAny *out);
  // `hook` is a PythonHook of loader/python_file.h.
  void (*set_python_hook)(int hook, AnyrtFunction *function);
  int (*list_plugins)(const AnyrtArray *installed, AnyrtArray **out);
  int (*module_read)(const char *path, AnyrtModule **out);
  int (*load_bytes)(const char *path, const char *origin, AnyrtSpan content, AnyrtModule **out);
  int (*load_with)(const char *path, AnyrtModule *instead_of, AnyrtFunction *contract,
                   AnyrtFunction *isolator, AnyrtModule **out);
  int (*load_original)(AnyrtModule *module, AnyrtAny *out);

  // For pyruntime/isolation; see loader/hosting/isolated.h and the headers of the lower layers.
  int (*isolated_export)(AnyrtModule *module, size_t index, AnyrtFunction **out);
  void (*proxy_remote)(const void *object, AnyrtAny *out);
  void (*proxy_attach)(void *proxy, void *remote);
  int (*proxy_new)(int32_t type, AnyrtObject **out);
  void *(*object_upgrade)(void *object);
  void (*object_release_weak)(AnyrtObject *object);
  void (*set_registry_fallback)(AnyrtFunction *fallback);
  void (*copy_prefer_memory)(void);

  // Records the calls that this thread's runs make. Stopping describes each as a CallInfo.
  int (*profile_start)(void);
  int (*profile_stop)(AnyrtAny *out);

  int64_t (*blocks_in_use)(void);

  // See value/map.h.
  const AnyrtAny *(*map_previous)(const AnyrtMap *map, const AnyrtAny *following);
  bool (*map_has_python_keys)(const AnyrtMap *map);
  AnyrtObject *(*map_attach)(AnyrtMap *map, AnyrtObject *object);
  bool (*maps_may_be_edited)(void);

  // For the call path; see the headers of the lower layers.
  void (*set_tear_down_runner)(void (*run)(void (*teardown)(void)));
  void (*set_poll)(int (*poll)(void));
  void (*set_run_finder)(struct Run *(*find)(void));
  void (*set_task_identifier)(const void *(*identify)(void));
  void (*set_bytes_allocator)(struct HostString *(*allocate_in_host)(size_t capacity));
  void *(*object_new)(size_t size, int32_t type, AnyrtDestructor destroy);
  struct Class *(*class_at)(int32_t type);
  bool (*type_fits_as_is)(const struct Node *type, const AnyrtAny *value);
  int (*spec_call)(const struct FunctionSpec *spec, const AnyrtAny *args, int32_t count,
                   AnyrtAny *result);
  int32_t (*spec_find_misfit)(const struct FunctionSpec *spec, const AnyrtAny *args, int32_t count);
  int (*python_object_new)(void *object, AnyrtDestructor release, const char *class_name,
                           AnyrtObject **out);
  int (*function_new)(const struct FunctionSpec *spec, AnyrtObject *code_owner,
                      AnyrtFunction **out);
  int (*error_new)(AnyrtSpan kind, AnyrtSpan message, AnyrtObject *context, AnyrtError **out);
  AnyrtSpan (*error_notes)(const AnyrtError *error);
  int (*tensor_wrap)(const DLTensor *source, uint32_t access, void *context,
                     AnyrtDestructor destroy, AnyrtObject *code_owner, AnyrtTensor **out);
  int (*tensor_raise_packed)(DLDataType dtype);
  int (*tensor_take_legacy)(DLManagedTensor *managed, AnyrtTensor **out);
  int (*tensor_to_legacy)(AnyrtTensor *tensor, DLManagedTensor **out);
  int (*call_with_owned_tensors)(const struct FunctionSpec *spec, const AnyrtAny *args,
                                 int32_t count, AnyrtAny *result);
  int (*tensor_walk)(struct TensorWalk *walk, const AnyrtAny *value, AnyrtAny *rebuilt);
} AnyrtBridge;

ANYRT_API const AnyrtBridge anyrt_private_bridge;

#endif
