#include "import/onnx/heads.hpp"

#include "import/onnx/operators.hpp"
#include "ops/attention/rotary.hpp"

namespace ingot::onnx {

Value split_heads(Value x, const Sym& count) {
  const std::string why = fmt::format("can't split {} into {} heads", x.type(), count);
  if (x.rank() != 3) fail("{}: it must have 3 axes", why);
  x.graph().require_le(1, count, why);
  x.graph().require_equal(x.dim(2) % count, 0, why);
  return move_axis(reshape(x, {x.dim(0), x.dim(1), count, x.dim(2) / count}), 2, 1);
}

Value merge_heads(Value x) {
  return reshape(move_axis(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Rotation Rotation::at_positions(Value positions) const {
  return {take(cosine, positions, 0), take(sine, positions, 0), interleaved};
}

Value rotate_heads(Value x, const Sym& count, const Rotation& rotation) {
  const std::string why = fmt::format("can't rotate {} of a head's {} elements", count, x.dim(3));
  x.graph().require_le(0, min(count, x.dim(3) - count), why);
  x.graph().require_equal(count % 2, 0, why);
  const Sym pairs = count / 2;
  const auto for_each_head = [&](Value table) {
    return unsqueeze(
        broadcast_to(cast(table, working_type(x.dtype())), {x.dim(0), x.dim(2), pairs}), {1});
  };
  const Value turned = rotate_pairs(slice(x, 3, 0, 2 * pairs), for_each_head(rotation.cosine),
                                    for_each_head(rotation.sine), rotation.interleaved);
  return concat({reshape(turned, {x.dim(0), x.dim(1), x.dim(2), count}),
                 slice(x, 3, count, x.dim(3) - count)},
                3);
}

Value query_positions(Value queries, const Sym& first) {
  return iota(queries.graph(), {queries.dim(2), 1}, [&](const Index& i) { return first + i[0]; });
}

}  // namespace ingot::onnx
