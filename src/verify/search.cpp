#include "verify/search.hpp"

#include "base/vectors.hpp"

namespace ingot::verify {
namespace {

/// When the nodes before a cut are dropped, this many steps of them stay, to be fused as they were.
constexpr int kOverlap = 4;
/// The last, fine stage may take this many compiles.
constexpr int kMaxRemovals = 24;

Names output_names(const Model& model) {
  return transformed(model.graph().outputs(),
                     [&](const NamedValue& x) { return model.find(x.name)->name; });
}

class Search {
 public:
  Search(const Model& model, const Subject& subject, const Failure& failure)
      : model_(model),
        subject_(subject),
        wants_difference_(failure.difference),
        part_(model, output_names(model)) {}

  std::optional<FailingPart> run() {
    find_first_node();
    if (!failure_ && !move_to(part_)) return std::nullopt;
    keep_nearest_nodes();
    remove_nodes();
    if (part_.has_open_sizes()) move_to(part_.with_fixed_sizes());
    return FailingPart{part_, *failure_, failing_node(), compiles_};
  }

 private:
  /// Bisects the model's order. Dropping the nodes that pass keeps the parts small, so all of this
  /// costs a few runs of the whole model.
  void find_first_node() {
    for (int passing = 0, end = model_.nodes().size(); end - passing > 1;) {
      const int middle = (passing + end) / 2;
      const auto cut = part_.nodes().lower_bound(middle);
      const NodeSet before(part_.nodes().begin(), cut);
      const NodeSet after(cut, part_.nodes().end());
      if (after.empty() || try_cut(before, part_.leaving(before))) {
        end = middle;
      } else {
        try_cut(part_.with_sizes(part_.ancestors(after, kOverlap)), part_.outputs());
        passing = middle;
      }
    }
  }

  /// Tries the failing node alone, and then with ever more of those before it.
  void keep_nearest_nodes() {
    const int node = failing_node();
    const Names outputs = failure_->difference
                              ? Names{model_.find(failure_->difference->tensor)->name}
                              : part_.leaving({node});
    NodeSet tried;
    for (int steps = 0;; steps = std::max(2 * steps, 1)) {
      const NodeSet nodes = part_.ancestors({node}, steps);
      if (nodes == std::exchange(tried, nodes) || try_cut(part_.with_sizes(nodes), outputs)) return;
    }
  }

  /// Removes runs of nodes, long ones first.
  void remove_nodes() {
    const int limit = compiles_ + kMaxRemovals;
    for (size_t length = part_.nodes().size(); length > 1;) {
      length = (length + 1) / 2;
      const std::vector<int> order(part_.nodes().begin(), part_.nodes().end());
      for (size_t start = 0; start < order.size() && compiles_ < limit; start += length) {
        NodeSet rest = part_.nodes();
        for (const int node : part(order, start, start + length)) rest.erase(node);
        try_cut(rest, part_.outputs());
      }
    }
  }

  int failing_node() const {
    const int writer = failure_->difference ? model_.writer(failure_->difference->tensor) : -1;
    return writer >= 0 ? writer : *part_.nodes().rbegin();
  }

  /// Returns whether the search is now at these nodes.
  bool try_cut(const NodeSet& nodes, const Names& outputs) {
    try {
      const Part smaller = part_.cut(nodes, outputs);
      if (smaller.nodes() == part_.nodes() && smaller.outputs() == part_.outputs()) return true;
      try {
        return move_to(smaller);
      } catch (const UserError&) {
        // A cut forgets how sizes were related, which an operator may need to know.
        return smaller.has_open_sizes() && move_to(smaller.with_fixed_sizes());
      }
    } catch (const UserError&) {
      return false;
    }
  }

  /// Moves only if the part fails as the model did: with a wrong tensor, or with an error.
  bool move_to(const Part& candidate) {
    if (candidate.nodes().empty()) return false;
    const auto [graph, inputs] = candidate.import();
    Reference reference(*graph, inputs);
    ++compiles_;
    const std::optional<Failure> failure = run_trial(subject_, reference).failure;
    if (!failure || failure->difference.has_value() != wants_difference_) return false;
    part_ = candidate;
    failure_ = failure;
    return true;
  }

  const Model& model_;
  const Subject& subject_;
  bool wants_difference_;
  Part part_;
  /// None while the part is the whole model.
  std::optional<Failure> failure_;
  int compiles_ = 0;
};

}  // namespace

std::optional<FailingPart> find_failing_part(const Model& model, const Subject& subject,
                                             const Failure& failure) {
  return Search(model, subject, failure).run();
}

}  // namespace ingot::verify
