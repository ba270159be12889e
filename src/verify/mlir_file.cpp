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
    if (!file_.main()->variables.empty())
      fail("verify needs a function whose globals are constants, which nothing stores to");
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
    for (size_t i = 0; i < declared_.outputs.size(); ++i) {
      const std::string_view name = declared_.outputs[i].name;
      // A reproducer's results have the names of their values.
      nodes.push_back({origin_of(ending(), file_.lines()),
                       {tensor_name(ending().operands[i])},
                       defined.contains(name) ? Names() : Names{name}});
    }
    return nodes;
  }

  std::shared_ptr<const Graph> import(ImportOptions options) const override {
    options.forgets_state = true;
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
    std::map<std::string_view, std::string> given;
    const auto give = [&](std::string_view tensor) {
      std::string name(value_name(tensor));
      std::ranges::replace(name, '#', '.');
      return given[value_name(tensor)] = "%given." + name.substr(1);
    };
    std::string body;
    const auto arguments = transformed(excerpt.inputs, [&](const Excerpt::Port& x) {
      return fmt::format("{}: {}", give(x.name), port_text(x));
    });
    for (const auto& [name, tensor] : excerpt.initializers) {
      body += fmt::format("  {} = stablehlo.constant dense<\"0x{:02X}\"> : {}\n", give(name),
                          fmt::join(tensor.elements<uint8_t>(), ""), type_text(type_of(tensor)));
    }

    std::map<std::string_view, std::string_view> returned;
    for (const size_t node : excerpt.nodes) {
      if (node < operations().size()) {
        body += fmt::format("  {}\n",
                            renamed({operations()[node].place, operations()[node].end}, given));
      } else {
        const size_t result = node - operations().size();
        returned[declared_.outputs[result].name] = ending().operands[result];
      }
    }
    const auto value_of = [&](const Excerpt::Port& x) {
      return renamed(returned.contains(x.name) ? returned[x.name] : value_name(x.name), given);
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

  /// Gives each value that comes from outside its new name, since "%5#1" can't be an argument's.
  static std::string renamed(std::string_view text,
                             const std::map<std::string_view, std::string>& names) {
    const auto is_in_name = [](unsigned char c) {
      return std::isalnum(c) || contains(std::string_view("_$.#-"), c);
    };
    std::string result;
    for (size_t start = 0; (start = text.find('%')) != std::string_view::npos;) {
      const size_t end =
          std::find_if_not(text.begin() + start + 1, text.end(), is_in_name) - text.begin();
      const std::string_view name = text.substr(start, end - start);
      const auto found = names.find(name.substr(0, name.size() - (name.ends_with("#0") ? 2 : 0)));
      result.append(text.substr(0, start)).append(found == names.end() ? name : found->second);
      text.remove_prefix(end);
    }
    return result.append(text);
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
