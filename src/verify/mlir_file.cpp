// Its nodes are the operations of main, and one for each result. Tensors go by their names in the
// text, but for those of the ports.
#include <fmt/ranges.h>

#include <map>
#include <set>

#include "base/text.hpp"
#include "base/vectors.hpp"
#include "import/mlir/import.hpp"
#include "import/mlir/operators.hpp"
#include "verify/model_file.hpp"

namespace ingot::verify {
namespace {

std::string type_text(const TensorType& type) {
  const auto size = [](const Sym& x) { return x.is_constant() ? x.str() + "x" : "?x"; };
  return fmt::format("tensor<{}{}>", fmt::join(transformed(type.shape, size), ""), type.dtype);
}

class MlirFile : public ModelFile {
 public:
  explicit MlirFile(std::shared_ptr<const MappedFile> file)
      : mapped_(std::move(file)), file_(mapped_->bytes()), declared_(file_.declarations()) {
    if (!file_.main()) fail("verify checks the function main, and the file has none");
    const auto is_plain = [](const mlir::Type& x) {
      return x.kind == mlir::Type::Kind::Tensor && !is_complex(x.element);
    };
    const mlir::Region& body = file_.main()->body;
    if (!std::ranges::all_of(body.arguments, is_plain, [](const auto& x) { return x.second; }) ||
        declared_.outputs.empty() || !std::ranges::all_of(*file_.main()->results, is_plain))
      fail("verify needs a function that takes and returns tensors of real numbers");
    for (size_t i = 0; const auto& [name, type] : body.arguments) {
      port_of_[name] = declared_.inputs[i].name;
      argument_of_[declared_.inputs[i++].name] = name;
    }
  }

  Declarations declarations() const override { return declared_; }

  std::vector<ModelNode> nodes() const override {
    std::vector<ModelNode> nodes;
    // A region may use a name of its own that main defines only later.
    std::set<std::string_view> defined;
    for (const auto& [argument, port] : port_of_) defined.insert(argument);
    for (const mlir::Operation& operation : operations()) {
      ModelNode node{origin_of(operation, file_.lines()),
                     {},
                     {operation.results.begin(), operation.results.end()}};
      const auto note_reads = [&](const mlir::Operation& x) {
        for (const std::string& name : x.operands) {
          if (defined.contains(name)) node.reads.push_back(tensor_name(name));
        }
      };
      note_reads(operation);
      for (const mlir::Region& region : operation.regions) for_each_operation(region, note_reads);
      defined.insert(node.writes.begin(), node.writes.end());
      nodes.push_back(node);
    }
    for (size_t i = 0; i < declared_.outputs.size(); ++i)
      nodes.push_back({origin_of(ending(), file_.lines()),
                       {tensor_name(ending().operands[i])},
                       {declared_.outputs[i].name}});
    return nodes;
  }

  std::shared_ptr<const Graph> import(ImportOptions options) const override {
    const auto listener = options.on_tensor;
    if (listener)
      options.on_tensor = [&](std::string_view name, Value x) { listener(tensor_name(name), x); };
    const std::shared_ptr<const Graph> graph = file_.import(options)[0].graph;
    for (size_t i = 0; listener && i < declared_.outputs.size(); ++i)
      listener(declared_.outputs[i].name, graph->outputs()[i].value);
    return graph;
  }

  /// The file with another main, since that may use its functions and aliases.
  std::string encode(const Excerpt& excerpt) const override {
    Given given;
    std::string body;
    const auto arguments = transformed(excerpt.inputs, [&](const Excerpt::Port& x) {
      return fmt::format("{}: {}", give(x.name, x.type, given), port_text(x));
    });
    for (const auto& [name, tensor] : excerpt.initializers) {
      body += fmt::format("  {} = stablehlo.constant dense<\"0x{:02X}\"> : {}\n",
                          give(name, type_of(tensor), given),
                          fmt::join(tensor.elements<uint8_t>(), ""), type_text(type_of(tensor)));
    }
    for (const auto& [name, parts] : given) body += regrouped(name, parts);

    std::map<std::string_view, std::string_view> returned;
    for (const size_t node : excerpt.nodes) {
      if (node < operations().size()) {
        body += fmt::format("  {}\n",
                            std::string_view(operations()[node].place, operations()[node].end));
      } else {
        const size_t result = node - operations().size();
        returned[declared_.outputs[result].name] = ending().operands[result];
      }
    }
    const auto value_of = [&](const Excerpt::Port& x) {
      return returned.contains(x.name) ? returned[x.name] : value_name(x.name);
    };
    const auto result_type = [](const Excerpt::Port& x) { return type_text(x.type); };
    return fmt::format("{}func.func @main({}) -> ({}) {{\n{}  return {} : {}\n}}{}",
                       std::string_view(file_.text().data(), file_.main()->place),
                       fmt::join(arguments, ", "),
                       fmt::join(transformed(excerpt.outputs, port_text), ", "), body,
                       fmt::join(transformed(excerpt.outputs, value_of), ", "),
                       fmt::join(transformed(excerpt.outputs, result_type), ", "),
                       std::string_view(file_.main()->end, file_.text().end()));
  }

  bool can_name_sizes() const override { return false; }
  std::string_view extension() const override { return ".mlir"; }

 private:
  /// Of an operation with several results, the values and types that stand for them, by number.
  using Parts = std::map<int, std::pair<std::string, std::string>>;
  using Given = std::map<std::string_view, Parts>;

  std::span<const mlir::Operation> operations() const {
    return std::span(file_.main()->body.operations).first(file_.main()->body.operations.size() - 1);
  }
  const mlir::Operation& ending() const { return file_.main()->body.operations.back(); }

  std::string_view tensor_name(std::string_view value) const {
    return port_of_.contains(value) ? port_of_.at(value) : value;
  }
  std::string_view value_name(std::string_view tensor) const {
    return argument_of_.contains(tensor) ? argument_of_.at(tensor) : tensor;
  }

  static std::string port_text(const Excerpt::Port& x) {
    return fmt::format("{} {{ingot.name = \"{}\"}}", type_text(x.type), x.name);
  }

  /// The name under which to define a tensor that comes from outside. "%5#1" can't be one.
  std::string give(std::string_view tensor, const TensorType& type, Given& given) const {
    const std::string_view name = value_name(tensor);
    const std::string_view shared = name.substr(0, name.find('#'));
    const auto has_siblings = [&](const mlir::Operation& x) {
      return x.results.size() > 1 && x.results[0] == shared &&
             x.results[1].starts_with(x.results[0] + "#");
    };
    if (std::ranges::none_of(operations(), has_siblings)) return std::string(name);
    const int number = name == shared ? 0 : std::stoi(std::string(name.substr(shared.size() + 1)));
    return (given[shared][number] = {fmt::format("%given.{}.{}", shared.substr(1), number),
                                     type_text(type)})
        .first;
  }

  /// Any part fills the places of those that nothing uses.
  static std::string regrouped(std::string_view name, Parts parts) {
    for (int i = 0; i < parts.rbegin()->first; ++i) parts.emplace(i, parts.rbegin()->second);
    return fmt::format(
        "  {}:{} = stablehlo.optimization_barrier {} : {}\n", name, parts.size(),
        fmt::join(transformed(parts, [](const auto& x) { return x.second.first; }), ", "),
        fmt::join(transformed(parts, [](const auto& x) { return x.second.second; }), ", "));
  }

  std::shared_ptr<const MappedFile> mapped_;
  mlir::File file_;
  Declarations declared_;
  std::map<std::string_view, std::string_view> port_of_;
  std::map<std::string_view, std::string_view> argument_of_;
};

}  // namespace

std::unique_ptr<ModelFile> open_mlir(std::shared_ptr<const MappedFile> file) {
  return std::make_unique<MlirFile>(std::move(file));
}

}  // namespace ingot::verify
