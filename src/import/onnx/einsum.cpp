#include "import/onnx/einsum.hpp"

#include <map>
#include <string>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot::onnx {
namespace {

/// One for each axis: a letter, or -1, -2... for those of an ellipsis, from its end.
using Labels = std::vector<int>;
using Sizes = std::map<int, Sym>;

constexpr std::string_view kEllipsis = "...";
constexpr size_t kMaxOperands = 64;

Labels letters(std::string_view text) {
  return transformed(text, [&](char c) -> int {
    if ((c < 'a' || c > 'z') && (c < 'A' || c > 'Z')) fail("{} is not all letters", quote(text));
    return c;
  });
}

Labels parse_term(std::string_view text, int ellipsis_rank) {
  const size_t dots = text.find(kEllipsis);
  if (dots == std::string_view::npos) return letters(text);
  return joined(letters(text.substr(0, dots)), sequence(-ellipsis_rank, 0),
                letters(text.substr(dots + kEllipsis.size())));
}

template <typename Predicate>
Labels labels_where(const Sizes& sizes, const Predicate& wanted) {
  Labels labels;
  for (const auto& [label, size] : sizes) {
    if (wanted(label)) labels.push_back(label);
  }
  return labels;
}

struct Factor {
  Value value;
  Labels labels;

  bool has(int label) const { return contains(labels, label); }

  /// A view with the axes in this order. It also takes diagonals, and stretches axes of size 1.
  Value arranged(const Labels& order, const Sizes& sizes) const {
    const auto size_of_label = [&](int label) { return sizes.at(label); };
    const Value stretched = broadcast_to(value, transformed(labels, size_of_label));
    return view(stretched, transformed(order, size_of_label), [&](const Index& i) {
      return transformed(
          labels, [&](int label) { return i[std::ranges::find(order, label) - order.begin()]; });
    });
  }

  /// Sums over the labels that are not `needed`.
  Factor summed(const Labels& needed, const Sizes& sizes) const {
    const Labels kept = labels_where(sizes, [&](int l) { return has(l) && contains(needed, l); });
    const Labels gone = labels_where(sizes, [&](int l) { return has(l) && !contains(needed, l); });
    if (gone.empty()) return *this;
    const Axes last = sequence(-static_cast<int>(gone.size()), 0);
    return {sum(arranged(joined(kept, gone), sizes), last), kept};
  }
};

Factor multiply(Factor a, Factor b, const Labels& needed, const Sizes& sizes) {
  a = a.summed(joined(needed, b.labels), sizes);
  b = b.summed(joined(needed, a.labels), sizes);
  const auto shared = [&](bool kept) {
    return labels_where(sizes,
                        [&](int l) { return a.has(l) && b.has(l) && contains(needed, l) == kept; });
  };
  const Labels batch = shared(true);
  const Labels inner = shared(false);
  const Labels rows = labels_where(sizes, [&](int l) { return a.has(l) && !b.has(l); });
  const Labels columns = labels_where(sizes, [&](int l) { return b.has(l) && !a.has(l); });
  const Labels result = joined(batch, rows, columns);
  if (inner.empty()) return {a.arranged(result, sizes) * b.arranged(result, sizes), result};
  return {contract(a.arranged(joined(batch, rows, inner), sizes),
                   b.arranged(joined(batch, inner, columns), sizes), batch.size(), inner.size()),
          result};
}

std::vector<Factor> parse_operands(std::string_view text, const Values& operands) {
  if (operands.size() > kMaxOperands) fail("more than {} inputs are not supported", kMaxOperands);
  if (std::ranges::count(text, ',') + 1 != operands.size()) {
    fail("it doesn't have one term for each of the {} inputs", operands.size());
  }
  return transformed(operands, [&](Value operand) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(term.size() + 1, text.size()));
    const Labels labels = parse_term(term, operand.rank() - std::ssize(parse_term(term, 0)));
    if (labels.size() != operand.rank()) fail("{} doesn't fit {}", quote(term), operand.type());
    return Factor{operand, labels};
  });
}

Sizes label_sizes(const std::vector<Factor>& terms) {
  Sizes sizes;
  for (const auto& [value, labels] : terms) {
    for (int axis = 0; axis < value.rank(); ++axis) {
      Sym& size = sizes.try_emplace(labels[axis], 1).first->second;
      size = broadcast_shapes(value.graph(), {size}, {value.dim(axis)})[0];
    }
  }
  return sizes;
}

/// The labels of the terms from `first` on.
Labels labels_from(const std::vector<Factor>& terms, size_t first) {
  Labels labels;
  for (size_t i = first; i < terms.size(); ++i) labels = joined(std::move(labels), terms[i].labels);
  return labels;
}

Labels parse_output(std::string_view text, const Sizes& sizes) {
  const Labels output = parse_term(text, labels_where(sizes, [](int l) { return l < 0; }).size());
  if (labels_where(sizes, [&](int l) { return contains(output, l); }).size() != output.size()) {
    fail("each letter of the output must be in an input, and can't be repeated");
  }
  return output;
}

/// With no arrow, the output has the ellipsis and then the letters that occur once, sorted.
Labels implied_output(const std::vector<Factor>& terms, const Sizes& sizes) {
  const Labels all = labels_from(terms, 0);
  return labels_where(sizes, [&](int l) { return l < 0 || std::ranges::count(all, l) == 1; });
}

Value evaluate_equation(std::string_view text, const Values& operands) {
  const size_t arrow = text.find("->");
  const std::vector<Factor> terms = parse_operands(text.substr(0, arrow), operands);
  const Sizes sizes = label_sizes(terms);
  const Labels output = arrow == std::string_view::npos
                            ? implied_output(terms, sizes)
                            : parse_output(text.substr(arrow + 2), sizes);
  Factor result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    result = multiply(result, terms[i], joined(output, labels_from(terms, i + 1)), sizes);
  }
  return result.summed(output, sizes).arranged(output, sizes);
}

}  // namespace

Value einsum(std::string_view equation, const Values& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  return with_context([&] { return "the equation " + quote(equation); },
                      [&] { return evaluate_equation(text, operands); });
}

}  // namespace ingot::onnx
