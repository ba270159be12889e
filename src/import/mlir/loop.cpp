// StableHLO's loop carries everything: its constants, its counter, and the buffers whose rows it
// fills. Carried as such, they would be copied in each iteration. So trial imports of the regions
// tell the roles apart, and only what truly changes is carried.
#include "import/mlir/loop.hpp"

#include "base/check.hpp"
#include "graph/binders.hpp"
#include "graph/static_values.hpp"

namespace ingot::mlir {
namespace {

class LoopImport {
 public:
  explicit LoopImport(const Op& op)
      : op_(op), initial_(leaves_of(op.operands())), roles_(initial_.size(), Role::Carried) {}

  Items import() {
    find_fixed();
    find_counter();
    if (counter_) find_stacked();
    return with_leaves(op_.operands(), counter_ ? counted_loop() : general_loop());
  }

 private:
  enum class Role : uint8_t { Carried, Fixed, Counter, Stacked, StackedBackwards };

  struct Counter {
    Sym first;
    Sym count;
  };

  std::vector<int> having(std::initializer_list<Role> roles) const {
    std::vector<int> positions = sequence(0, roles_.size());
    std::erase_if(positions, [&](int k) { return !contains(roles, roles_[k]); });
    return positions;
  }

  Values run(int region, Body* body, const Values& now) const {
    Values results = leaves_of(
        Scope(op_.scope(), body).run(op_.region(region), with_leaves(op_.operands(), now)));
    if (region == 0 && (results.size() != 1 || results[0].dtype() != DType::Bool ||
                        product(results[0].shape()) != 1))
      fail("its condition must return one i1");
    if (region == 0) return {reshape(results[0], {})};
    check_count("the body's results", results.size(), now.size());
    for (size_t k = 0; k < now.size(); ++k) {
      if (results[k].dtype() != now[k].dtype())
        fail("its body turns {} into {}", now[k].dtype(), results[k].dtype());
      results[k] = with_shape(results[k], now[k].shape()).real;
    }
    return results;
  }

  /// The regions' arguments. Those that are `given` come from `values`.
  Values arguments(Body& body, const Sym& iteration, const std::vector<int>& given,
                   const Values& values) const {
    Values all(initial_.size());
    for (size_t i = 0; i < given.size(); ++i) all[given[i]] = values[i];
    for (size_t k = 0; k < all.size(); ++k) {
      if (all[k]) continue;
      all[k] = roles_[k] == Role::Fixed ? body.capture(initial_[k])
               : roles_[k] == Role::Counter
                   ? cast(dim_value(body.graph(), counter_->first + iteration), initial_[k].dtype())
                   // Nothing reads a stacked buffer.
                   : full(body.graph(), initial_[k].shape(), {initial_[k].dtype(), 0});
    }
    return all;
  }

  Values trial_arguments(Body& trial, const Sym& iteration = 0) const {
    const std::vector<int> carried = having({Role::Carried});
    return arguments(trial, iteration, carried, transformed(carried, [&](int k) {
                       return trial.graph().add_input("", initial_[k].type());
                     }));
  }

  void find_fixed() {
    Body trial(op_.graph());
    const Values now = trial_arguments(trial);
    const Values next = run(1, &trial, now);
    for (size_t k = 0; k < now.size(); ++k) {
      const bool is_int =
          now[k].rank() == 0 && (now[k].dtype() == DType::I32 || now[k].dtype() == DType::I64);
      if (next[k] == now[k]) roles_[k] = Role::Fixed;
      if (is_int && next[k] == now[k] + 1) rising_.push_back(k);
    }
  }

  /// One that rises by 1 from a known start, for as long as it is below a known limit.
  void find_counter() {
    if (rising_.empty()) return;
    Body trial(op_.graph());
    const Values now = trial_arguments(trial);
    const Value goes_on = run(0, &trial, now)[0];
    const Values& compared = goes_on.node().operands;
    for (const int k : rising_) {
      if (compared.size() != 2 || compared[0] != now[k] || compared[1].type() != now[k].type() ||
          goes_on != less(now[k], compared[1]))
        continue;
      const auto first = op_.graph().statics().integers(initial_[k]);
      const auto limit = trial.graph().statics().integers(compared[1]);
      if (!first || !limit || Binders(trial.graph()).last_for(*limit)) return;
      roles_[k] = Role::Counter;
      counter_ = {first->front(), max(limit->front() - first->front(), 0)};
    }
  }

  /// A buffer that nothing reads, and of which each iteration replaces the next row.
  void find_stacked() {
    Body trial(op_.graph());
    const Sym iteration = trial.graph().fresh_dim();
    const Values now = trial_arguments(trial, iteration);
    const Values next = run(1, &trial, now);
    const std::vector<int> uses = count_uses(*trial.finish(next));
    for (const int k : having({Role::Carried})) {
      const Node& node = next[k].node();
      const auto* update = node.as<prim::Scatter>();
      if (!update || node.operands.size() != 2 || node.operands[0] != now[k] ||
          uses[now[k].node().id] != 1 || uses[node.id] != 1)
        continue;
      const Shape row = joined(Shape{1}, part(now[k].shape(), 1));
      if (now[k].rank() == 0 || now[k].dim(0) != counter_->count ||
          node.operands[1].shape() != row || update->combiner.results != std::vector{1})
        continue;
      const Sym last = counter_->count - 1;
      if (update->index[0] == min(iteration, last)) roles_[k] = Role::Stacked;
      if (update->index[0] == min(max(last - iteration, 0), last))
        roles_[k] = Role::StackedBackwards;
    }
  }

  Values counted_loop() const {
    const std::vector<int> carried = having({Role::Carried});
    const std::vector<int> stacked = having({Role::Stacked, Role::StackedBackwards});
    const Values last =
        repeat(op_.graph(), counter_->count, picked(initial_, carried),
               [&](Body& body, const Sym& iteration, const Values& now) {
                 const Values next = run(1, &body, arguments(body, iteration, carried, now));
                 return joined(picked(next, carried), transformed(stacked, [&](int k) {
                                 return squeeze(next[k].node().operands[1], {0});
                               }));
               });
    Values results = initial_;
    for (size_t i = 0; const int k : joined(carried, stacked)) results[k] = last[i++];
    for (const int k : having({Role::StackedBackwards}))
      results[k] = slice(results[k], 0, counter_->count - 1, counter_->count, -1);
    for (const int k : having({Role::Counter}))
      results[k] =
          cast(dim_value(op_.graph(), counter_->first + counter_->count), initial_[k].dtype());
    return results;
  }

  Values general_loop() const {
    const std::vector<int> carried = having({Role::Carried});
    const Values last = repeat_while(joined(run(0, nullptr, initial_), picked(initial_, carried)),
                                     [&](Body& body, const Sym&, const Values& now) {
                                       const Values next =
                                           run(1, &body, arguments(body, 0, carried, part(now, 1)));
                                       return joined(run(0, &body, next), picked(next, carried));
                                     });
    Values results = initial_;
    for (size_t i = 1; const int k : carried) results[k] = last[i++];
    return results;
  }

  const Op& op_;
  Values initial_;
  std::vector<Role> roles_;
  std::vector<int> rising_;
  std::optional<Counter> counter_;
};

}  // namespace

Items loop_op(Op& op) { return LoopImport(op).import(); }

}  // namespace ingot::mlir
