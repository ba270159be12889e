// A model's names are bytes. Those that aren't UTF-8 cross as file names do, with surrogates.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot::python {

namespace nb = nanobind;

inline nb::str decode_name(std::string_view name) {
  PyObject* text = PyUnicode_DecodeUTF8(name.data(), name.size(), "surrogateescape");
  if (!text) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

inline std::string encode_name(nb::handle name) {
  const nb::bytes bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(name.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) {
    PyErr_Clear();
    fail("{} is not a name; give a str", printable(nb::repr(name).c_str()));
  }
  return {bytes.c_str(), bytes.size()};
}

}  // namespace ingot::python
