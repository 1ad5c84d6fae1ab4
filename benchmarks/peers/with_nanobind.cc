#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "work.h"

namespace nb = nanobind;
using Array = nb::ndarray<float, nb::c_contig, nb::device::cpu>;

struct Own {
  float data[MADE_SIZE];
};

NB_MODULE(with_nanobind, m) {
  m.def("nothing", [] {});
  m.def("add", [](int64_t a, int64_t b) { return a + b; });
  m.def("echo", [](std::string text) { return text; });
  m.def("arrays",
        [](Array a, Array b, Array out) { return add_first(a.data(), b.data(), out.data()); });
  nb::class_<Own>(m, "Own").def("__init__", [](Own *self) { fill(self->data); });
  m.def("own", [](Own &a, Own &b, Own &out) { return add_first(a.data, b.data, out.data); });
  m.def("make", [] {
    float *data = fill(new float[MADE_SIZE]);
    nb::capsule owner(data, [](void *memory) noexcept { delete[] static_cast<float *>(memory); });
    return nb::ndarray<nb::numpy, float>(data, {MADE_SIZE}, owner);
  });
  m.def("call", [](nb::callable function, int64_t x) { return function(x); });
  m.def("fail", [] { throw nb::value_error("failed"); });
  m.def("total", [](const std::vector<int64_t> &items) {
    return std::accumulate(items.begin(), items.end(), int64_t{0});
  });
}
