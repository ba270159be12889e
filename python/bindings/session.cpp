#include "session/session.hpp"

#include <nanobind/stl/unique_ptr.h>

#include "arguments.hpp"
#include "base/vectors.hpp"
#include "bindings.hpp"
#include "custom.hpp"
#include "gil.hpp"
#include "import/interface/ports.hpp"
#include "values.hpp"

namespace ingot::python {
namespace {

using namespace nb::literals;

/// A session, and the Python objects that its calls would otherwise make again and again.
struct OpenSession {
  explicit OpenSession(std::unique_ptr<Session> opened)
      : session(std::move(opened)),
        inputs(joined(declarations().inputs, declarations().optional_inputs)),
        texts(declarations().strings.size()) {
    for (size_t i = 0; i < inputs.size(); ++i) input_positions[decode_name(inputs[i].name)] = i;
  }

  const Declarations& declarations() const { return session->declarations(); }

  std::unique_ptr<Session> session;
  std::vector<Declaration> inputs;
  nb::dict input_positions;
  std::vector<nb::object> texts;
};

std::unique_ptr<OpenSession> open_session(nb::handle model, int threads, const nb::list& operators,
                                          bool reproducible) {
  const SessionOptions options = {
      .compile = {.operators = to_operators(operators), .reproducible = reproducible},
      .module = {.threads = threads},
      .activity = "ingot: compiling the model"};
  return std::make_unique<OpenSession>(with_model(model, [&](const auto& source) {
    return std::make_unique<Session>(ModelSource(source), options);
  }));
}

std::vector<NamedTensor> ports_of_feeds(const OpenSession& self, const nb::dict& feeds,
                                        ValueConverter& converter) {
  std::vector<NamedTensor> ports;
  ports.reserve(feeds.size());
  for (const auto [key, value] : feeds) {
    if (value.is_none()) continue;
    const nb::handle position = PyDict_GetItem(self.input_positions.ptr(), key.ptr());
    if (!position) {
      // The session refuses it, and lists the names that it knows.
      ports.push_back({encode_name(key)});
      continue;
    }
    const Declaration& input = self.inputs[nb::cast<size_t>(position)];
    add_input_ports(input,
                    with_context([&] { return "input " + quote(input.name); },
                                 [&] { return converter.from_python(input, value); }),
                    ports);
  }
  // An optional that is None, or is left out, has no element.
  for (const Declaration& input : self.declarations().inputs) {
    if (input.structure.is_optional && !find_input(ports, port::name(input.name, port::kPresent)))
      add_input_ports(input, std::nullopt, ports);
  }
  return ports;
}

/// Gives the outputs at these positions among the declared ones.
nb::list run_session(OpenSession& self, const nb::list& positions, const nb::dict& feeds) {
  ValueConverter converter(*self.session, self.texts);
  const std::vector<NamedTensor> ports = ports_of_feeds(self, feeds, converter);
  const Session::Call call = without_gil([&] { return self.session->call(ports); });
  nb::list outputs;
  for (const nb::handle position : positions) {
    const Declaration& output = self.declarations().outputs.at(nb::cast<size_t>(position));
    outputs.append(converter.to_python(output_value(output, call)));
  }
  return outputs;
}

nb::list describe_declarations(const std::vector<Declaration>& declarations) {
  const Overloaded convert{[](int64_t size) -> nb::object { return nb::int_(size); },
                           [](const std::string& name) -> nb::object {
                             return name.empty() ? nb::none() : nb::object(decode_name(name));
                           }};
  nb::list described;
  for (const auto& [name, dtype, shape, structure] : declarations) {
    nb::list sizes;
    for (const DimSpec& size : shape.value_or(std::vector<DimSpec>())) {
      sizes.append(std::visit(convert, size));
    }
    described.append(nb::make_tuple(decode_name(name), dtype ? numpy_dtype(*dtype) : nb::none(),
                                    shape ? nb::object(sizes) : nb::none(),
                                    decode_name(type_text(structure, "{}"))));
  }
  return described;
}

template <auto kList>
nb::list declared(const OpenSession& session) {
  return describe_declarations(session.declarations().*kList);
}

nb::dict describe_metadata(const OpenSession& session) {
  const Metadata& metadata = session.declarations().metadata;
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) {
    properties[decode_name(key)] = decode_name(value);
  }
  nb::dict fields;
  fields["producer_name"] = decode_name(metadata.producer_name);
  fields["domain"] = decode_name(metadata.domain);
  fields["version"] = metadata.version;
  fields["description"] = decode_name(metadata.description);
  fields["graph_name"] = decode_name(metadata.graph_name);
  fields["graph_description"] = decode_name(metadata.graph_description);
  fields["custom_metadata_map"] = properties;
  return fields;
}

}  // namespace

void bind_session(nb::module_& scope) {
  nb::class_<OpenSession>(scope, "Session")
      .def("run", run_session)
      .def_prop_ro("inputs", declared<&Declarations::inputs>)
      .def_prop_ro("optional_inputs", declared<&Declarations::optional_inputs>)
      .def_prop_ro("outputs", declared<&Declarations::outputs>)
      .def_prop_ro("compiled_outputs",
                   [](const OpenSession& self) {
                     return describe(self.session->signature().function.outputs);
                   })
      .def_prop_ro("metadata", describe_metadata);

  scope.def("open_session", open_session, "model"_a.none(), "threads"_a, "operators"_a,
            "reproducible"_a);
}

}  // namespace ingot::python
