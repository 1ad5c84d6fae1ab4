// A plugin for tvm-ffi, which knows nothing of anyrt. It is in the table of interop cases too.
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/dict.h>
#include <tvm/ffi/container/list.h>
#include <tvm/ffi/container/map.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/c_env_api.h>
#include <tvm/ffi/reflection/enum_def.h>
#include <tvm/ffi/reflection/registry.h>
#include <unistd.h>

#include <stdexcept>

#ifndef VERSION
#define VERSION 1
#endif

using namespace tvm::ffi;

class Account : public Object {
 public:
  int64_t padding[VERSION] = {};
  String owner;
  int64_t balance;

  Account(String owner, int64_t balance) : owner(owner), balance(balance) {}
  int64_t deposit(int64_t amount) { return balance += amount * VERSION; }

  static constexpr bool _type_mutable = true;
  TVM_FFI_DECLARE_OBJECT_INFO("foreign.Account", Account, Object);
};

class Savings : public Account {
 public:
  explicit Savings(String owner) : Account(owner, 0) {}
  TVM_FFI_DECLARE_OBJECT_INFO_FINAL("foreign.Savings", Savings, Account);
};

// It declares no constructor, so it gets one from its fields.
class Point : public Object {
 public:
  double x = 0, y = 0;
  TVM_FFI_DECLARE_OBJECT_INFO_FINAL("foreign.Point", Point, Object);
};

// A field with a default comes before required ones.
class Settings : public Object {
 public:
  int64_t verbose = 0, key = 0, size = 0;
  Array<Any> extras;
  TVM_FFI_DECLARE_OBJECT_INFO_FINAL("foreign.Settings", Settings, Object);
};

class Colour : public EnumObj {
 public:
  TVM_FFI_DECLARE_OBJECT_INFO_FINAL("foreign.Colour", Colour, EnumObj);
};

struct Heap {
  void AllocData(DLTensor *tensor) { tensor->data = calloc(GetDataSize(*tensor), 1); }
  void FreeData(DLTensor *tensor) { free(tensor->data); }
};

static int64_t add(int64_t a, int64_t b) { return a + b; }
TVM_FFI_DLL_EXPORT_TYPED_FUNC(add, add);
TVM_FFI_DLL_EXPORT_TYPED_FUNC_DOC(add, "Adds two ints.");

TVM_FFI_STATIC_INIT_BLOCK() {
  namespace refl = tvm::ffi::reflection;
  refl::ObjectDef<Account>()
      .def(refl::init<String, int64_t>())
      .def_ro("owner", &Account::owner)
      .def_rw("balance", &Account::balance)
      .def("deposit", &Account::deposit, "Adds to the balance.")
      .def_static("version", [] { return VERSION; });
  refl::ObjectDef<Savings>().def(refl::init<String>());
  refl::ObjectDef<Point>().def_ro("x", &Point::x).def_ro("y", &Point::y, refl::default_value(9.0));
  refl::ObjectDef<Settings>()
      .def_ro("verbose", &Settings::verbose, refl::default_value(0))
      .def_ro("key", &Settings::key, refl::kw_only(true), refl::default_value(-1))
      .def_ro("size", &Settings::size)
      .def_ro("extras", &Settings::extras,
              refl::default_factory(Function::FromTyped([] { return Array<Any>{1}; })));
  refl::ObjectDef<Colour>(refl::init(false));

  refl::GlobalDef()
      .def("foreign.red",
           [] {
             refl::EnumDef<Colour>("red");
             return EnumObj::_GetByStrIndex<Colour>("red");
           })
      .def("foreign.settings",
           [](int64_t size) {
             refl::TypeAttrColumn constructors("__ffi_init__");
             return constructors[Settings::RuntimeTypeIndex()].cast<Function>()(size);
           })
      .def("foreign.wait",
           [](Any) {
             for (int i = 0; i < 20000; i++, usleep(1000)) {
               if (TVMFFIEnvCheckSignals() != 0) throw EnvErrorAlreadySet();
             }
           })
      .def("foreign.dtype",
           [](String name) { return DLDataTypeToString(StringToDLDataType(name)); })
      .def("foreign.own_tensor",
           [](DLDataType dtype, Function use) {
             return use(Tensor::FromNDAlloc(Heap(), {64}, dtype, {kDLCPU, 0}));
           })
      .def(
          "foreign.echo", [](Any value) { return value; }, "Returns its argument.")
      .def("foreign.twice", [](int64_t x) { return 2 * x; })
      .def("foreign.apply", [](Function function, Any value) { return function(std::move(value)); })
      .def("foreign.fail", [](String message) { TVM_FFI_THROW(ValueError) << message; })
      .def("foreign.throws", [] { throw std::runtime_error("from the standard library"); })
      .def("foreign.upper",
           [](std::string text) {
             for (char &c : text) c = static_cast<char>(toupper(c));
             return text;
           })
      .def("foreign.lookup", [](Map<Any, Any> map, Any key) { return map.at(key); })
      .def("foreign.grow",
           [](Map<Any, Any> map, int64_t count) {
             for (int64_t i = 0; i < count; i++)
               map.Set(String("key number " + std::to_string(i)), i);
             return map;
           })
      .def("foreign.push",
           [](Array<Any> items, Any item) {
             items.push_back(item);
             return items;
           })
      .def("foreign.edit_result",
           [](Function make) {
             auto pair = make().cast<Array<Any>>();
             auto map = pair[1].cast<Map<Any, Any>>();
             pair.pop_back();
             for (int i = 0; i < 20; i++)
               map.Set(i, i), pair.push_back(i);  // in place, as sole owner
             return Array<Any>{pair, map};
           })
      .def("foreign.mutables", [] { return Array<Any>{List<Any>{1, 2}, Dict<Any, Any>{{"a", 1}}}; })
      .def("foreign.adder",
           [](int64_t n) { return Function::FromTyped([n](int64_t x) { return x + n; }); })
      .def("foreign.by_name",
           [](String name, Any value) { return Function::GetGlobalRequired(name)(value); })
      .def("foreign.address",
           [](TensorView tensor) { return reinterpret_cast<int64_t>(tensor.data_ptr()); })
      .def("foreign.through_dlpack",
           [](Tensor tensor) {
             return Tensor::FromDLPackVersioned(
                 Tensor::FromDLPack(tensor.ToDLPack()).ToDLPackVersioned());
           })
      .def("foreign.ones",
           [](int64_t n, DLDataType dtype) {
             Tensor tensor = Tensor::FromEnvAlloc(TVMFFIEnvTensorAlloc, {n}, dtype, {kDLCPU, 0});
             std::fill_n(static_cast<float *>(tensor.data_ptr()), n, 1.0f);
             return tensor;
           })
      .def("foreign.balance_of", [](const Account *account) { return account->balance; });
}
