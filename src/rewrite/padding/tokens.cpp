#include "rewrite/padding/tokens.hpp"

#include "base/vectors.hpp"

namespace ingot::padding {

Tokens::Tokens(Sym sequences, Sym length)
    : sequences(std::move(sequences)),
      length(std::move(length)),
      sequence(Sym::index("sequence", this->sequences)),
      position(Sym::index("position", this->length)) {}

std::vector<TokenAxes> Tokens::candidates(const Shape& shape) const {
  std::vector<TokenAxes> found;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == sequences * length) found.push_back({{axis}});
    if (sequences == 1) continue;
    if (shape[axis] == sequences * length) found.push_back({{axis}, true});
    for (int other = 0; shape[axis] == sequences && other < shape.size(); ++other) {
      if (other != axis && shape[other] == length) found.push_back({{axis, other}});
    }
  }
  return found;
}

Index Tokens::token_index(const TokenAxes& along) const {
  if (along.axes.size() == 2) return {sequence, position};
  return {along.is_position_major ? position * sequences + sequence : sequence * length + position};
}

Index Tokens::at_token(const Shape& shape, const TokenAxes& along) const {
  Index index = index_variables(shape);
  for (size_t i = 0; const Sym& x : token_index(along)) index[along.axes[i++]] = x;
  return index;
}

bool Tokens::is_at_token(const Index& index, const TokenAxes& along) const {
  const auto varies = [&](const Sym& x) {
    return depends_on(x, position) || (sequence.atom() && depends_on(x, sequence));
  };
  return picked(index, along.axes) == token_index(along) &&
         std::ranges::none_of(picked(index, other_axes(along.axes, index.size())), varies);
}

std::optional<Sym> Tokens::fixed_position(const Index& index, const TokenAxes& along) const {
  const Sym& last = index[along.axes.back()];
  const Sym at = along.axes.size() == 2 || sequences == 1 ? last
                 : along.is_position_major                ? last / sequences
                                                          : last % length;
  const auto is_index = [](const Sym& x) { return x.atom()->has_index; };
  return std::ranges::any_of(variables(at), is_index) ? std::nullopt : std::optional(at);
}

}  // namespace ingot::padding
