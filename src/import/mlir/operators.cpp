#include "import/mlir/operators.hpp"

#include <set>

#include "import/mlir/quantized.hpp"

namespace ingot::mlir {
namespace {

const std::map<std::string_view, Operator>& all_operators() {
  static const auto table = [] {
    std::map<std::string_view, Operator> by_name;
    for (const Operator& op :
         joined(arithmetic_operators(), bits_operators(), check_operators(), collective_operators(),
                control_operators(), gather_operators(), linear_algebra_operators(),
                math_operators(), product_operators(), random_operators(), reduce_operators(),
                shape_operators(), sort_operators(), batch_norm_operators(),
                factorization_operators(), quantization_operators()))
      by_name.emplace(op.name, op);
    for (const Operator& op :
         joined(arith_operators(), linalg_operators(), named_linalg_operators(),
                scalar_math_operators(), scf_operators(), tensor_operators(), iree::operators(),
                tosa::operators(), extended_linalg_operators()))
      by_name.emplace(op.name, op);
    return by_name;
  }();
  return table;
}

std::string key_of(const Operation& operation) {
  return operation.name == "stablehlo.custom_call" ? fmt::format("@{}", operation.callee())
                                                   : std::string(operation.name);
}

/// A function of one tensor may ask for a smaller error than Ingot's float32 has.
bool asks_for_accuracy(const Op& op) {
  const Attribute* mode = op.find("result_accuracy") ? op.find("mode") : nullptr;
  return mode && mode->text != "DEFAULT";
}

}  // namespace

bool is_known(std::string_view name) {
  return all_operators().contains(name) || name == "stablehlo.custom_call" ||
         name == "stablehlo.return" || name == "func.return" || name == "linalg.yield" ||
         name == "tensor.yield" || name == "scf.yield" || name == "scf.condition" ||
         name == "util.return" || name == "ml_program.return" || name == "tosa.yield" ||
         name == "iree_linalg_ext.yield";
}

void for_each_operation(const Region& region, const std::function<void(const Operation&)>& visit) {
  for (const Operation& operation : region.operations) {
    visit(operation);
    for (const Region& inner : operation.regions) for_each_operation(inner, visit);
  }
}

void refuse_unknown(const std::vector<Module>& modules, const Lines& lines) {
  std::set<std::string> seen;
  std::vector<std::string> missing;
  for (const Module& module : modules) {
    for (const Function& function : module.functions) {
      for_each_operation(function.body, [&](const Operation& x) {
        const std::string key = key_of(x);
        if (!is_known(key) && seen.insert(key).second)
          missing.push_back(fmt::format("{}{} ({})", key[0] == '@' ? "custom call " : "",
                                        printable(key), lines.describe(x.place)));
      });
    }
  }
  if (!missing.empty())
    fail(
        "the module uses operations that are not supported: {}; docs/stablehlo.md and docs/mlir.md "
        "say what is{}",
        fmt::join(missing, ", "),
        std::ranges::any_of(seen, [](const std::string& x) { return x.starts_with("torch."); })
            ? ". Give the ONNX file itself, or lower this with `iree-compile --compile-to=input`"
            : "");
}

Items build(Op& op) {
  const auto found = all_operators().find(key_of(op.syntax()));
  if (found == all_operators().end()) fail("it must be the last of its region");
  const auto import = [&](Op& x) {
    return std::visit([&](auto* function) { return Items{function(x)}; }, found->second.build);
  };
  if (is_quantized(op)) return build_quantized(op, import);
  if (!asks_for_accuracy(op)) return import(op);
  const Item x = op.uniform(1)[0];
  Op wide(op.scope(), op.syntax(), {convert(x, x.imag ? DType::C128 : DType::F64)});
  return transformed(import(wide), [&](const Item& y) { return convert(y, x.dtype()); });
}

}  // namespace ingot::mlir
