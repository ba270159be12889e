#include "custom.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "arguments.hpp"
#include "base/vectors.hpp"
#include "bindings.hpp"
#include "custom/operator_build.hpp"
#include "custom/operator_library.hpp"
#include "ingot/compile.hpp"
#include "kernels/lower.hpp"

namespace ingot::python {
namespace {

using namespace nb::literals;
using Attribute = CustomOperator::Attribute;
using Tensors = std::vector<Tensor>;
/// An address on a device, a NumPy dtype and a shape.
using DeviceTensor = std::tuple<uintptr_t, nb::handle, std::vector<int64_t>>;

const LibraryOperator& from_library(const Operator& self) {
  return dynamic_cast<const LibraryOperator&>(*self.custom);
}

Tensor attribute_value(const Attribute& attribute, nb::handle value) {
  const bool is_text = nb::isinstance<nb::str>(value);
  if (attribute.is_text() && !is_text) fail("it must be a str");
  if (attribute.is_list && !attribute.is_text() && (is_text || !PySequence_Check(value.ptr())))
    fail("it must be a list of {}", long_name(attribute.dtype));
  std::vector<Scalar> items;
  if (attribute.is_text()) {
    items = transformed(encode_name(value), [](char c) { return Scalar(DType::U8, c); });
  } else if (attribute.is_list) {
    for (const nb::handle item : value) items.push_back(to_scalar(item, attribute.dtype));
  } else {
    items = {to_scalar(value, attribute.dtype)};
  }
  const Tensor tensor(attribute.dtype,
                      attribute.is_list ? std::vector{std::ssize(items)} : std::vector<int64_t>());
  for (int64_t i = 0; const Scalar item : items) set_element(tensor, i++, item);
  return tensor;
}

TensorType type_of_tensor(const Tensor& x) { return {x.dtype(), to_shape(x.shape())}; }

std::vector<TensorType> output_types(const CustomOperator& custom, const Tensors& inputs,
                                     const Tensors& attributes) {
  return custom.output_types(transformed(inputs, type_of_tensor), attributes,
                             [](const Sym& a, const Sym& b, std::string_view why) {
                               if (!provably_le(a, b)) fail("{}", why);
                             });
}

std::vector<int64_t> sizes_of(const TensorType& type) {
  return transformed(type.shape, std::mem_fn(&Sym::constant_term));
}

Tensors given_outputs(BorrowedArrays& arrays, const CustomOperator& custom, const nb::list& given,
                      const std::vector<TensorType>& types, Tensors others) {
  if (given.size() != types.size())
    fail("it has {} outputs, but `out` gives {}", types.size(), given.size());
  return transformed(sequence(0, types.size()), [&](int i) {
    return with_context([&] { return "output " + quote(custom.outputs[i].name); },
                        [&] {
                          const Tensor output = arrays.borrow_writable(given[i]);
                          if (type_of_tensor(output) != types[i])
                            fail("it must be {}, but is {}", types[i], type_of_tensor(output));
                          for (const Tensor& other : others) {
                            if (std::max(other.bytes().begin(), output.bytes().begin()) <
                                std::min(other.bytes().end(), output.bytes().end()))
                              fail("it overlaps another tensor; give it memory of its own");
                          }
                          return others.emplace_back(output);
                        });
  });
}

template <typename Action>
auto naming(const Operator& self, const Action& action) {
  return with_context([&] { return "operator " + quote(self.custom->name); }, action);
}

nb::list call_operator(const Operator& self, const nb::list& values, const nb::dict& given,
                       const std::optional<nb::list>& out) {
  const CustomOperator& custom = *self.custom;
  return naming(self, [&] {
    BorrowedArrays arrays;
    Tensors inputs;
    for (const nb::handle value : values)
      inputs.push_back(borrow_input(
          arrays, inputs.size() < custom.inputs.size() ? custom.inputs[inputs.size()].name : "",
          value));
    const Tensors attributes = attribute_values(custom, given);
    const std::vector<TensorType> types = output_types(custom, inputs, attributes);
    const Tensors outputs =
        out ? given_outputs(arrays, custom, *out, types, inputs)
            : transformed(types, [](const TensorType& x) { return Tensor(x.dtype, sizes_of(x)); });
    without_gil([&] { custom.run(joined(inputs, attributes, outputs)); });
    nb::list results;
    for (const Tensor& output : out ? Tensors() : outputs) results.append(to_array(output));
    return out.value_or(results);
  });
}

/// `allocate` takes a dtype and a shape, and returns an address on the device.
void call_on_cuda(const Operator& self, const std::vector<DeviceTensor>& values,
                  const nb::dict& given, int32_t device, uintptr_t stream,
                  const nb::callable& allocate) {
  naming(self, [&] {
    const auto at = [](uintptr_t address, DType dtype, std::vector<int64_t> shape) {
      return Tensor(dtype, std::move(shape), reinterpret_cast<void*>(address), nullptr);
    };
    const Tensors inputs = transformed(values, [&](const DeviceTensor& x) {
      return at(std::get<0>(x), dtype_of(std::get<1>(x)), std::get<2>(x));
    });
    const Tensors attributes = attribute_values(*self.custom, given);
    const Tensors outputs =
        transformed(output_types(*self.custom, inputs, attributes), [&](const TensorType& x) {
          return at(nb::cast<uintptr_t>(allocate(numpy_dtype(x.dtype), sizes_of(x))), x.dtype,
                    sizes_of(x));
        });
    without_gil([&] {
      from_library(self).run_on({INGOT_CUDA, device}, reinterpret_cast<void*>(stream),
                                joined(inputs, attributes, outputs));
    });
  });
}

using Described = std::vector<std::pair<std::string, std::vector<nb::object>>>;

/// A size in terms of the Python objects that stand for its dimensions, which are named by
/// position. `extremes` has the functions "min" and "max" for those.
nb::object in_terms_of(const Sym& size, const std::vector<nb::object>& symbols,
                       const nb::dict& extremes) {
  nb::object sum = nb::int_(size.constant_term());
  for (const Term& term : size.terms()) {
    nb::object product = nb::int_(term.coefficient);
    for (const AtomRef& atom : term.factors) {
      if (atom->is_variable()) {
        product = product * symbols[std::stoi(atom->name)];
        continue;
      }
      const nb::object a = in_terms_of(atom->a, symbols, extremes);
      const nb::object b = in_terms_of(atom->b, symbols, extremes);
      product = product * (atom->kind == Atom::Kind::Div
                               ? a.floor_div(b)
                               : extremes[atom->kind == Atom::Kind::Min ? "min" : "max"](a, b));
    }
    sum = sum + product;
  }
  return sum;
}

Described infer_symbolically(const Operator& self, const Described& inputs, const nb::dict& given,
                             const nb::dict& extremes) {
  std::vector<nb::object> symbols;
  const auto as_size = [&](const nb::object& size) -> Sym {
    if (nb::isinstance<nb::int_>(size)) return nb::cast<int64_t>(size);
    symbols.push_back(size);
    return Sym::dim(std::to_string(symbols.size() - 1));
  };
  return naming(self, [&] {
    const auto types = transformed(inputs, [&](const auto& x) {
      if (!parse_dtype(x.first)) fail("Ingot has no type {}", quote(x.first));
      return TensorType{*parse_dtype(x.first), transformed(x.second, as_size)};
    });
    const auto results =
        self.custom->output_types(types, attribute_values(*self.custom, given),
                                  [](const Sym& a, const Sym& b, std::string_view why) {
                                    if (provably_lt(b, a)) fail("{}", why);
                                  });
    return transformed(results, [&](const TensorType& x) {
      return std::pair(std::string(long_name(x.dtype)), transformed(x.shape, [&](const Sym& size) {
                         return in_terms_of(size, symbols, extremes);
                       }));
    });
  });
}

nb::dict with_defaults(const Operator& self, const nb::dict& given) {
  const Tensors values = naming(self, [&] { return attribute_values(*self.custom, given); });
  nb::dict all;
  for (size_t i = 0; const Attribute& attribute : self.custom->attributes) {
    const Tensor& value = values[i++];
    all[decode_name(attribute.name)] =
        attribute.is_text()
            ? decode_name({static_cast<const char*>(value.data()), value.byte_size()})
            : to_array(value).attr("tolist")();
  }
  return all;
}

nb::list names_of(const std::vector<CustomOperator::Port>& ports) {
  nb::list names;
  for (const CustomOperator::Port& port : ports) names.append(decode_name(port.name));
  return names;
}

using Paths = std::vector<std::filesystem::path>;
using Words = std::vector<std::string>;

std::filesystem::path build(std::string name, Paths sources, Paths include_paths, Words cflags,
                            Words cuda_cflags, Words ldflags, Words targets,
                            const std::optional<std::filesystem::path>& folder,
                            const nb::callable& log) {
  const OperatorBuild request{std::move(name),
                              std::move(sources),
                              std::move(include_paths),
                              std::move(cflags),
                              std::move(cuda_cflags),
                              std::move(ldflags),
                              std::move(targets),
                              folder.value_or(""),
                              [&](const std::string& text) {
                                const nb::gil_scoped_acquire gil;
                                log(decode_name(text));
                              }};
  return without_gil([&] { return build_operators(request); });
}

}  // namespace

Tensors attribute_values(const CustomOperator& custom, const nb::dict& given) {
  const auto names = transformed(custom.attributes, std::mem_fn(&Attribute::name));
  for (const auto [key, value] : given) {
    if (contains(names, encode_name(key))) continue;
    fail("it has no attribute {}; it has: {}", quote(encode_name(key)),
         names.empty() ? "none" : fmt::to_string(fmt::join(transformed(names, quote), ", ")));
  }
  return custom.attribute_values([&](const Attribute& attribute) -> std::optional<Tensor> {
    const nb::object key = decode_name(attribute.name);
    if (!given.contains(key)) return std::nullopt;
    return with_context([&] { return "attribute " + quote(attribute.name); },
                        [&] { return attribute_value(attribute, given[key]); });
  });
}

CustomOperators to_operators(const nb::list& operators) {
  CustomOperators result;
  for (const nb::handle item : operators) result.push_back(nb::cast<const Operator&>(item).custom);
  return result;
}

void bind_custom(nb::module_& scope) {
  nb::class_<Operator>(scope, "Operator")
      .def("call", call_operator, "inputs"_a, "attributes"_a, "out"_a.none())
      .def("call_on_cuda", call_on_cuda)
      .def("infer", infer_symbolically)
      .def_prop_ro("name", [](const Operator& self) { return decode_name(self.custom->name); })
      .def("with_defaults", with_defaults)
      .def_prop_ro("identity",
                   [](const Operator& self) { return decode_name(self.custom->identity); })
      .def_prop_ro("inputs", [](const Operator& self) { return names_of(self.custom->inputs); })
      .def_prop_ro("outputs", [](const Operator& self) { return names_of(self.custom->outputs); })
      .def_prop_ro("attribute_types",
                   [](const Operator& self) {
                     nb::dict types;
                     for (const Attribute& x : self.custom->attributes) {
                       const char* element = is_float(x.dtype)        ? "float"
                                             : x.dtype == DType::Bool ? "bool"
                                                                      : "int";
                       types[decode_name(x.name)] =
                           x.is_text() ? "str"
                                       : fmt::format("{}{}", element, x.is_list ? "[]" : "");
                     }
                     return types;
                   })
      .def_prop_ro("signature", [](const Operator& self) { return from_library(self).signature(); })
      .def_prop_ro("devices", [](const Operator& self) { return from_library(self).devices(); });

  scope.def("load_operators", [](const std::filesystem::path& library) {
    return transformed(without_gil([&] { return open_operators(library); }),
                       [](const auto& x) { return Operator{x}; });
  });
  scope.def("kernel_operator", [](const std::string& text) {
    return Operator{kernels::as_operator(kernels::parse_definition(text))};
  });
  scope.def("check_kernel", [](const std::string& text) { kernels::parse_definition(text); });
  scope.def("build_operators", build, "name"_a, "sources"_a, "include_paths"_a, "cflags"_a,
            "cuda_cflags"_a, "ldflags"_a, "targets"_a, "folder"_a.none(), "log"_a);
}

}  // namespace ingot::python
