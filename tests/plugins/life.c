// Makes one of everything that can outlive its plugin's version. Build it with -DVERSION=n.
#include <anyrt/plugin.h>

static int report(const char *what) {
  AnyrtFunction *event;
  ANYRT_TRY(anyrt_registry_get("test.event", &event));
  AnyrtAny args[] = {anyrt_any_string(what), anyrt_any_int(VERSION)}, nothing;
  int status = anyrt_function_call(event, args, 2, &nothing);
  anyrt_release(event);
  return status;
}

typedef struct Thing {
  AnyrtObject object;
  int64_t padding[VERSION];
  int64_t version;
} Thing;

ANYRT_CLASS(Thing, NULL);

ANYRT_FUNCTION(Object(Thing), thing) {
  ANYRT_TRY(ANYRT_NEW(Thing, result));
  (*result)->version = VERSION;
  return 0;
}

ANYRT_FUNCTION(Int, Thing_version, (Object(Thing), self)) {
  *result = self->version;
  return 0;
}

ANYRT_FUNCTION(None, use, (Object(Thing), thing)) { return 0; }

ANYRT_FUNCTION(Tensor, tensor) {
  static int64_t data[] = {VERSION}, shape[] = {1};
  DLTensor tensor = {data, ANYRT_CPU, 1, anyrt_dtype(kDLInt, 64), shape, NULL, 0};
  return anyrt_tensor_wrap(&tensor, true, NULL, NULL, result);
}

ANYRT_FUNCTION(Int, version) {
  *result = VERSION;
  return 0;
}

ANYRT_FUNCTION(Function, closure) {
  return anyrt_function_new("version", "() -> int", NULL, 0, anyrt_body_version, NULL, NULL,
                            result);
}

ANYRT_SETUP() {
  AnyrtFunction *extra;
  ANYRT_TRY(anyrt_typed_closure(&extra));
  int status = anyrt_registry_set("life.extra", extra, false);
  anyrt_release(extra);
  return status ? -1 : report("set up");
}

ANYRT_TEARDOWN() { report("torn down"); }

ANYRT_PLUGIN(life, thing, use, tensor, closure);
