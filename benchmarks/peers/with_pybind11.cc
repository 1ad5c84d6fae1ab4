#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <numeric>

#include "work.h"

namespace py = pybind11;

struct Own {
  Own() { fill(data); }
  float data[MADE_SIZE];
};

PYBIND11_MODULE(with_pybind11, m) {
  m.def("nothing", [] {});
  m.def("add", [](int64_t a, int64_t b) { return a + b; });
  m.def("echo", [](std::string text) { return text; });
  // py::array is its fastest form. It checks no dtype and no layout.
  m.def("arrays", [](py::array a, py::array b, py::array out) {
    return add_first(a.data(), b.data(), out.mutable_data());
  });
  py::class_<Own>(m, "Own").def(py::init<>());
  m.def("own", [](Own &a, Own &b, Own &out) { return add_first(a.data, b.data, out.data); });
  m.def("make", [] {
    py::array_t<float> array(py::ssize_t{MADE_SIZE});
    fill(array.mutable_data());
    return array;
  });
  m.def("call", [](py::function function, int64_t x) { return function(x); });
  m.def("fail", [] { throw py::value_error("failed"); });
  m.def("total", [](const std::vector<int64_t> &items) {
    return std::accumulate(items.begin(), items.end(), int64_t{0});
  });
}
