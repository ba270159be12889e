#include "import/mlir/iree/variables.hpp"

#include "base/limits.hpp"
#include "import/mlir/iree/callees_first.hpp"
#include "import/mlir/operators.hpp"

namespace ingot::mlir::iree {
namespace {

using Names = std::set<std::string_view>;
/// The value that each variable has at some place.
using Current = std::map<std::string_view, std::string>;

constexpr std::array kLoads{"util.global.load", "ml_program.global_load",
                            "ml_program.global_load_const", "tosa.variable_read"};
constexpr std::array kStores{"util.global.store", "ml_program.global_store", "tosa.variable_write"};
constexpr std::array kBranches{"scf.if",       "scf.index_switch", "scf.execute_region",
                               "stablehlo.if", "stablehlo.case",   "tosa.cond_if"};
constexpr std::array kLoops{"scf.for", "scf.while"};
/// Their first region gives only a condition.
constexpr std::array kTestedLoops{"stablehlo.while", "tosa.while_loop"};

class Rewriter {
 public:
  Rewriter(Module& module, const Lines& lines) : module_(module), lines_(lines) {
    for (const Function& function : module.functions) {
      for_each_operation(function.body, [&](const Operation& x) {
        const std::string_view name = contains(kStores, x.name) ? global_named_by(x) : "";
        if (module.globals.contains(name)) all_.insert(name);
      });
    }
  }

  void run() {
    if (all_.empty()) return;
    visit_callees_first(module_, [&](Function& function, const Callee& callee) {
      callee_ = callee;
      rewrite(function);
    });
  }

 private:
  void rewrite(Function& function) {
    find_uses(function.body, function.variables, function.changed);
    Current now;
    for (const std::string_view name : function.variables)
      function.body.arguments.emplace_back(renew(now, name), Type{Type::Kind::Implied});
    rewrite(function.body, now);
    if (!function.body.operations.empty())
      add_operands(function.body.operations.back(), function.changed, now);
    if (function.results)
      function.results->insert(function.results->end(), function.changed.size(),
                               {Type::Kind::Implied});
  }

  void find_uses(const Region& region, Names& used, Names& changed) {
    for_each_operation(region, [&](const Operation& x) {
      if (const Function* callee = callee_(x)) {
        spend(x, callee->variables.size());
        used.insert(callee->variables.begin(), callee->variables.end());
        changed.insert(callee->changed.begin(), callee->changed.end());
      }
      const bool is_store = contains(kStores, x.name);
      if (!(is_store || contains(kLoads, x.name)) || !all_.contains(global_named_by(x))) return;
      used.insert(global_named_by(x));
      if (is_store) changed.insert(global_named_by(x));
    });
  }

  void rewrite(Region& region, Current& now) {
    for (Operation& op : region.operations) {
      const bool is_store = contains(kStores, op.name);
      if (const Function* callee = callee_(op)) {
        add_operands(op, callee->variables, now);
        add_results(op, callee->changed, now);
      } else if (!is_store && !contains(kLoads, op.name)) {
        rewrite_regions(op, now);
      } else if (const std::string_view name = global_named_by(op); all_.contains(name)) {
        is_store ? add_results(op, {name}, now) : add_operands(op, {name}, now);
      }
    }
  }

  void rewrite_regions(Operation& op, Current& now) {
    Names used;
    Names changed;
    for (const Region& region : op.regions) find_uses(region, used, changed);
    if (changed.empty()) {
      for (Region& region : op.regions) rewrite(region, now);
      return;
    }
    const bool has_test = contains(kTestedLoops, op.name);
    const bool is_loop = has_test || contains(kLoops, op.name);
    if (!is_loop && !contains(kBranches, op.name))
      lines_.fail_at(op.place, fmt::format("{} can't store to a global", printable(op.name)));
    if (is_loop) add_operands(op, changed, now);
    for (Region& region : op.regions) {
      Current inner;
      for (const std::string_view name : used) inner[name] = now.at(name);
      for (const std::string_view name : is_loop ? changed : Names())
        region.arguments.emplace_back(renew(inner, name), module_.globals.at(name).type);
      const Current at_start = inner;
      rewrite(region, inner);
      if (region.operations.empty() || !is_terminator(region.operations.back().name))
        region.operations.push_back({op.place, "scf.yield"});
      if (!has_test || &region != op.regions.data()) {
        add_operands(region.operations.back(), changed, inner);
      } else if (inner != at_start) {
        lines_.fail_at(op.place, "a loop's condition can't store to a global");
      }
    }
    add_results(op, changed, now);
  }

  void add_operands(Operation& op, const Names& names, const Current& now) {
    spend(op, names.size());
    if (op.operand_types.size() == op.operands.size())
      op.operand_types.insert(op.operand_types.end(), names.size(), {Type::Kind::Implied});
    for (const std::string_view name : names) op.operands.push_back(now.at(name));
  }

  void add_results(Operation& op, const Names& names, Current& now) {
    while (op.results.size() < op.result_types.size()) op.results.push_back(fresh_name());
    for (const std::string_view name : names) {
      op.results.push_back(renew(now, name));
      op.result_types.push_back(module_.globals.at(name).type);
    }
  }

  /// No name in a text starts so.
  std::string fresh_name() { return fmt::format("%@{}", name_count_++); }
  std::string renew(Current& now, std::string_view name) { return now[name] = fresh_name(); }

  void spend(const Operation& op, size_t count) {
    spent_ += count;
    if (spent_ > kMaxNodes)
      lines_.fail_at(op.place, fmt::format("globals are passed on more than {} times", kMaxNodes));
  }

  Module& module_;
  const Lines& lines_;
  Names all_;
  Callee callee_;
  int64_t name_count_ = 0;
  size_t spent_ = 0;
};

}  // namespace

std::string_view global_named_by(const Operation& operation) {
  for (const char* key : {"global", "name"}) {
    if (const Attribute* name = operation.find(key)) return name->text;
  }
  return operation.word(0);
}

void pass_variables_as_values(Module& module, const Lines& lines) { Rewriter(module, lines).run(); }

}  // namespace ingot::mlir::iree
