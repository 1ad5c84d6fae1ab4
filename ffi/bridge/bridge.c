#include "bridge/parts.h"
#include "core/error.h"
#include "core/registry.h"
#include "core/shadow.h"
#include "loader/load.h"
#include "vm/run.h"

static int register_python(const char *name, AnyrtFunction *function, int claim) {
  return registry_set(name, function, (Owner){"Python", NULL}, (Claim)claim);
}

static int owning_module(const char *name, AnyrtAny *out) {
  AnyrtObject *module;
  anyrt_release(registry_find(name, &module));
  *out = anyrt_any_object(module);
  return 0;
}

const AnyrtBridge anyrt_private_bridge = {
    describe_type,        describe_function, describe_module,    describe_executable,
    describe_device_code, describe_vm,       describe_class,     register_python,
    registry_uncover,     owning_module,     module_read,        load_bytes,
    load_original,        profile_start,     profile_stop,       pool_blocks_in_use,
    run_set_poll,         opaque_new,        function_new,       error_new,
    error_notes,          tensor_wrap,       tensor_take_legacy, tensor_to_legacy,
    shadows_new,          shadows_open,      shadows_close,
};
