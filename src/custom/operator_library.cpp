#include "custom/operator_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <exception>

#include "base/vectors.hpp"
#include "custom/cross_compilers.hpp"
#include "emit/llvm/hasher.hpp"
#include "ingot/compile.hpp"
#include "runtime/artifact_file.hpp"
#include "runtime/library.hpp"

namespace ingot {
namespace {

DType known_dtype(IngotDType abi) {
  const std::optional<DType> dtype = from_abi(abi);
  if (!dtype) fail("Ingot has no type with the code {} and {} bits", abi.code, abi.bits);
  return *dtype;
}

CustomOperator::Port port_of(const IngotOpPort& port) {
  return {port.name, transformed(std::span(port.dtypes, port.dtype_count), known_dtype)};
}

CustomOperator::Attribute attribute_of(const IngotOpAttribute& attribute) {
  const IngotTensor& given = attribute.value;
  const Tensor value(known_dtype(given.dtype), {given.shape, given.shape + given.ndim});
  std::copy_n(static_cast<const std::byte*>(given.data), value.byte_size(), value.bytes().begin());
  return {attribute.name, value.dtype(), given.ndim > 0,
          attribute.is_required ? std::nullopt : std::optional(value)};
}

IngotTensor abi_tensor(const Tensor& x) {
  return {x.data(),
          {INGOT_CPU, 0},
          static_cast<int32_t>(x.shape().size()),
          to_abi(x.dtype()),
          const_cast<int64_t*>(x.shape().data())};
}

/// Lends Syms to an operator's inference. An error waits here until the operator has returned.
class SizeTable {
 public:
  explicit SizeTable(const CustomOperator::Require& require) : require_(require) {}

  IngotOpSize add(Sym size) {
    sizes_.push_back(std::move(size));
    return sizes_.size() - 1;
  }
  const Sym& at(IngotOpSize handle) const { return sizes_.at(handle); }

  IngotOpSizes callbacks() {
    return {this, [](void* host, int64_t value) { return self(host).add(value); },
            [](void* host, char operation, IngotOpSize a, IngotOpSize b) {
              Sym result;
              self(host).attempt([&] {
                result = self(host).combine(operation, self(host).at(a), self(host).at(b));
              });
              return self(host).add(result);
            },
            [](void* host, IngotOpSize size, int64_t* value) -> int32_t {
              *value = self(host).at(size).constant_term();
              return self(host).at(size).is_constant();
            },
            [](void* host, IngotOpSize a, IngotOpSize b, const char* why) {
              self(host).attempt(
                  [&] { self(host).require_(self(host).at(a), self(host).at(b), printable(why)); });
            }};
  }

  void pass_error_on() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  static SizeTable& self(void* host) { return *static_cast<SizeTable*>(host); }

  void attempt(const std::function<void()>& action) {
    try {
      action();
    } catch (const Error&) {
      if (!error_) error_ = std::current_exception();
    }
  }

  Sym combine(char operation, const Sym& a, const Sym& b) const {
    switch (operation) {
      case '+': return a + b;
      case '-': return a - b;
      case '*': return a * b;
      case '<': return min(a, b);
      case '>': return max(a, b);
      default: require_(1, b, "a size is divided by a number below 1"); return a / b;
    }
  }

  const CustomOperator::Require& require_;
  std::vector<Sym> sizes_;
  std::exception_ptr error_;
};

const link_map& map_of(void* handle) {
  link_map* map = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return *map;
}

/// The loader has found all that the library needs, so the linker is given the same files.
void add_needs(loops::LinkedCode& code, void* handle) {
  std::span<const ElfW(Dyn)> entries(map_of(handle).l_ld, 0);
  while (entries.data()[entries.size()].d_tag != DT_NULL)
    entries = {entries.data(), entries.size() + 1};
  const auto* strings = reinterpret_cast<const char*>(
      std::ranges::find(entries, DT_STRTAB, &ElfW(Dyn)::d_tag)->d_un.d_ptr);
  for (const ElfW(Dyn) & entry : entries) {
    if (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH)
      code.search_path = strings + entry.d_un.d_val;
    if (entry.d_tag != DT_NEEDED) continue;
    const char* name = strings + entry.d_un.d_val;
    const std::shared_ptr<void> needed(dlopen(name, RTLD_NOW | RTLD_NOLOAD), dlclose);
    code.libraries.emplace_back(name, map_of(needed.get()).l_name);
  }
}

std::shared_ptr<const LibraryOperator::Library> open_operator_library(
    const std::filesystem::path& path) {
  auto library = std::make_shared<LibraryOperator::Library>();
  loops::LinkedCode code;
  library->handle = open_shared_library(path, [&](std::span<const std::byte> bytes) {
    library->digest = fmt::format("{:02x}", fmt::join(emit::Hasher().add(bytes).digest(), ""));
    try {
      code = {std::string(find_section(bytes, kEntrySection).value_or("")),
              std::string(find_section(bytes, kObjectSection).value_or(""))};
      code.sources = find_section(bytes, kSourcesSection).value_or("");
      for (const CrossCompiler& compiler : cross_compilers()) {
        if (const auto found = find_section(bytes, section_for(compiler.platform)))
          code.for_other_platforms.emplace(compiler.platform, *found);
      }
    } catch (const UserError&) {
      fail("it is not a shared library, or it is damaged; build it with `ingot op build`");
    }
  });
  const auto entry =
      reinterpret_cast<decltype(&ingot_operators)>(dlsym(library->handle.get(), "ingot_operators"));
  library->table = entry ? entry() : nullptr;
  if (library->table && library->table->abi_version != INGOT_OP_ABI_VERSION) {
    fail(
        "it was built for version {} of the operators' ABI, and this Ingot has version {}; build "
        "it again",
        library->table->abi_version, INGOT_OP_ABI_VERSION);
  }
  if (!library->table || library->table->operator_count == 0)
    fail("it holds no operators; define one with INGOT_OPERATOR");
  if (code.symbol.starts_with("ingot_operators_") &&
      code.symbol.find_first_not_of("0123456789abcdef", std::strlen("ingot_operators_")) ==
          std::string::npos) {
    add_needs(code, library->handle.get());
    for (const IngotOpInfo* info :
         std::span(library->table->operators, library->table->operator_count))
      code.operators[info->name] = {info->input_count,
                                    transformed(std::span(info->attributes, info->attribute_count),
                                                [](const auto& x) { return std::string(x.name); })};
    library->code = std::make_shared<loops::LinkedCode>(std::move(code));
  }
  return library;
}

std::string text_of_value(const CustomOperator::Attribute& attribute) {
  const Tensor& value = *attribute.default_value;
  if (attribute.is_text())
    return quote({static_cast<const char*>(value.data()), value.byte_size()});
  const auto items =
      transformed(sequence(0, value.size()), [&](int i) { return get_element(value, i); });
  return fmt::format(fmt::runtime(attribute.is_list ? "[{}]" : "{}"), fmt::join(items, ", "));
}

}  // namespace

LibraryOperator::LibraryOperator(std::shared_ptr<const Library> library, const IngotOpInfo& info)
    : library_(std::move(library)), devices_(info.devices) {
  name = info.name;
  identity = library_->digest;
  inputs = transformed(std::span(info.inputs, info.input_count), port_of);
  attributes = transformed(std::span(info.attributes, info.attribute_count), attribute_of);
  outputs = transformed(std::span(info.outputs, info.output_count), port_of);
  if (outputs.empty() || devices_ == 0)
    fail("the operator {} needs an output and a kernel", quote(name));
  if (inputs.size() + attributes.size() + outputs.size() > INGOT_OP_MAX_TENSORS)
    fail("the operator {} has more than {} inputs, attributes and outputs", quote(name),
         int{INGOT_OP_MAX_TENSORS});
  for (const Attribute& attribute : attributes) {
    if (std::ranges::count(attributes, attribute.name, &Attribute::name) > 1)
      fail("the operator {} has two attributes named {}", quote(name), quote(attribute.name));
  }
}

std::vector<TensorType> LibraryOperator::infer(std::span<const TensorType> input_types,
                                               std::span<const Tensor> attribute_values,
                                               const Require& require) const {
  SizeTable sizes(require);
  const auto given = transformed(input_types, [&](const TensorType& x) {
    if (x.shape.size() > INGOT_OP_MAX_RANK)
      fail("an input has more than {} axes", int{INGOT_OP_MAX_RANK});
    IngotOpType type{to_abi(x.dtype)};
    for (const Sym& size : x.shape) type.shape[type.ndim++] = sizes.add(size);
    return type;
  });
  std::vector<IngotOpType> inferred(outputs.size(), {.ndim = -1});
  const IngotOpSizes callbacks = sizes.callbacks();
  char error[INGOT_OP_ERROR_BYTES];
  const auto explain = [&] {
    return fmt::format("with the inputs {}", fmt::join(input_types, ", "));
  };
  const int32_t status = library_->table->infer(name.c_str(), &callbacks, given.data(),
                                                transformed(attribute_values, abi_tensor).data(),
                                                inferred.data(), error);
  with_context(explain, [&] {
    sizes.pass_error_on();
    if (status != 0) fail("{}", printable(error));
  });
  return transformed(inferred, [&](const IngotOpType& type) {
    if (type.ndim < 0)
      fail("its inference doesn't set the output {}", quote(outputs[&type - inferred.data()].name));
    return TensorType{
        known_dtype(type.dtype),
        transformed(std::span(type.shape, type.ndim), [&](IngotOpSize x) { return sizes.at(x); })};
  });
}

void LibraryOperator::run_on(IngotDevice device, void* stream,
                             std::span<const Tensor> tensors) const {
  std::vector<IngotTensor> given = transformed(tensors, abi_tensor);
  for (size_t i = 0; i < given.size(); ++i) {
    if (i < inputs.size() || i >= inputs.size() + attributes.size()) given[i].device = device;
  }
  char error[INGOT_OP_ERROR_BYTES];
  if (library_->table->run(name.c_str(), given.data(), stream, error) != 0)
    fail("{}", printable(error));
}

void LibraryOperator::lower(lower::RunBuilder& run, const Core& target, const Node& node,
                            const lower::Addresses& tensors,
                            const loops::Program::Step& step) const {
  if (!library_->code)
    fail("its library carries no object code to link; build it with `ingot op build`");
  if (target.is_gpu() && !(devices_ >> static_cast<int>(target.device) & 1))
    run.add_note(node.explain("it has no kernel for the GPU, so it runs on the host"));
  run.invoke(library_->code, name, node, tensors, step);
}

std::vector<std::string> LibraryOperator::devices() const {
  std::vector<std::string> names;
  if (devices_ >> INGOT_CPU & 1) names.emplace_back("cpu");
  if (devices_ >> INGOT_CUDA & 1) names.emplace_back("cuda");
  return names;
}

std::string LibraryOperator::signature() const {
  const auto port = [](const Port& x) {
    return fmt::format("{}{}{}", printable(x.name), x.dtypes.empty() ? "" : ": ",
                       fmt::join(x.dtypes, "|"));
  };
  const auto attribute = [](const Attribute& x) {
    return printable(x.name) + "=" + (x.default_value ? text_of_value(x) : "...");
  };
  return fmt::format(
      "{}({}) -> ({})", printable(name),
      fmt::join(joined(transformed(inputs, port), transformed(attributes, attribute)), ", "),
      fmt::join(transformed(outputs, port), ", "));
}

CustomOperators load_operators(const std::filesystem::path& library) {
  return with_context([&] { return printable(library.string()); },
                      [&] {
                        const auto loaded = open_operator_library(library);
                        CustomOperators operators;
                        for (const IngotOpInfo* info :
                             std::span(loaded->table->operators, loaded->table->operator_count))
                          operators.push_back(std::make_shared<LibraryOperator>(loaded, *info));
                        check_distinct_names(operators);
                        return operators;
                      });
}

}  // namespace ingot
