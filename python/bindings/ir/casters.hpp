// How the IR's plain data looks in Python: a fixed size is an int, and a type or a scalar operation
// is its name.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "../bindings.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot::python {

/// The class of the sizes that are not fixed.
struct Symbolic {
  Sym size;
};

/// It takes the type of whatever it meets.
using Literal = std::variant<bool, int64_t, uint64_t, double>;

inline Scalar as_scalar(const Literal& number, DType type) {
  return std::visit([&](auto x) { return Scalar(type, x); }, number);
}

}  // namespace ingot::python

namespace nanobind::detail {

template <>
struct type_caster<ingot::Sym> {
  NB_TYPE_CASTER(ingot::Sym, const_name("Size"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    int64_t fixed = 0;
    const bool is_symbolic = isinstance<ingot::python::Symbolic>(source);
    if (!is_symbolic && !(PyLong_Check(source.ptr()) && try_cast(source, fixed))) return false;
    value = is_symbolic ? inst_ptr<ingot::python::Symbolic>(source)->size : fixed;
    return true;
  }

  static handle from_cpp(const ingot::Sym& size, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return (size.is_constant() ? cast(size.constant_term()) : cast(ingot::python::Symbolic{size}))
        .release();
  }
};

template <>
struct type_caster<ingot::DType> {
  NB_TYPE_CASTER(ingot::DType, const_name("str"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::string_view name;
    const auto found = try_cast(source, name) ? ingot::parse_dtype(name) : std::nullopt;
    if (found) value = *found;
    return found.has_value();
  }

  static handle from_cpp(ingot::DType type, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return cast(ingot::long_name(type)).release();
  }
};

template <>
struct type_caster<ingot::ScalarOp> {
  NB_TYPE_CASTER(ingot::ScalarOp, const_name("str"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::string_view name;
    if (!try_cast(source, name)) return false;
    const auto found = std::ranges::find(ingot::all_scalar_ops(), name, &ingot::ScalarOpInfo::name);
    if (found == ingot::all_scalar_ops().end()) return false;
    value = found->op;
    return true;
  }
};

}  // namespace nanobind::detail
