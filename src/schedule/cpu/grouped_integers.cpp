// Each group is summed exactly, and then scaled. Where a row has one scale for a whole superblock,
// the groups take only their int8 scales, and the floats come in once for all of them.
#include "schedule/cpu/grouped_integers.hpp"

#include <map>
#include <numeric>

#include "base/vectors.hpp"
#include "schedule/long_sums.hpp"

namespace ingot::schedule {
namespace {

using loops::Lanes;
using loops::Register;
using loops::Registers;

/// A step of the loop within a group takes at most so many of its elements.
constexpr int64_t kElementsInStep = 32;

/// Without an instruction that sums four products of bytes, a step sums pairs of them in int16.
bool sums_pairs(const GroupedOperands& in) {
  return in.product.multiplied == DType::U8 && in.core.dot_lhs == DType::I16 && in.lanes > 1;
}

class IntegerTile {
 public:
  IntegerTile(const GroupedOperands& in, const GroupedTile& tile)
      : in_(in), format_(in.format), tile_(tile), b_(tile.b), height_(tile.rows.size()) {}

  void add_group(const RegisterTile& totals, const Sym& group) const {
    const RegisterTile sums = sums_of(group);
    const Registers scales = in_.parameters(tile_, kWeightScales, group);
    const Registers offsets = in_.parameters(tile_, kWeightOffsets, group);
    for (int row = 0; row < height_; ++row) {
      const Register row_scale = in_.of_row(tile_, kRowScales, row, group);
      const Register row_sum = cast(in_.of_row(tile_, kRowSums, row, group), DType::F32);
      for (int v = 0; v < in_.vectors; ++v) {
        const Register sum = cast(sums.get(row, v), DType::F32);
        totals.set(
            row, v,
            format_.add_group(totals.get(row, v), sum, row_sum, row_scale, scales[v], offsets[v]));
      }
    }
  }

  void add_superblock(const RegisterTile& totals, const Sym& first) const {
    const RegisterTile products = zeros(sums_pairs(in_) ? DType::I32 : DType::F32);
    b_.loop("group", format_.groups_in_superblock,
            [&](const Sym& i) { add_scaled_group(products, first + i); });

    const bool has_minima = format_.offset == BlockFormat::Offset::Minimum;
    std::optional<RegisterTile> of_sums;
    if (has_minima || sums_pairs(in_))
      of_sums = times_row_sums(has_minima ? kWeightOffsets : kWeightScales, first);
    const auto floats = [&](GroupedOperand which) {
      return transformed(sequence(0, in_.vectors), [&](int v) {
        return widen_stored(in_.part(tile_, which, first, v), type_of_part(in_.anchor, which),
                            in_.core);
      });
    };
    const Registers scales = floats(kSuperScales);
    const Registers minima = floats(kSuperOffsets);
    for (int row = 0; row < height_; ++row) {
      const Register row_scale = in_.of_row(tile_, kRowScales, row, first);
      for (int v = 0; v < in_.vectors; ++v) {
        Register sum = products.get(row, v);
        if (of_sums && !has_minima) sum = sum - of_sums->get(row, v) * format_.zero;
        sum = cast(sum, DType::F32) * scales[v];
        if (has_minima) sum = fma(cast(of_sums->get(row, v), DType::F32), minima[v], sum);
        totals.set(row, v, fma(sum, row_scale, totals.get(row, v)));
      }
    }
  }

  void unpack(const Sym& group) const {
    in_.prefetch_ahead(tile_, group);
    for_each_step([&](const Sym& first_byte, int count) {
      for_each_run_of_codes(group, first_byte, count, false, [&](const Sym& k, const Registers& x) {
        for (int v = 0; v < in_.vectors; ++v) b_.store(in_unpacked(group, k, v), x[v]);
      });
    });
  }

 private:
  Register splat(DType type, int value, int lanes) const {
    return b_.broadcast(b_.literal({type, value}), lanes);
  }

  RegisterTile zeros(DType type) const {
    return {height_, in_.vectors, [&](int, int) { return splat(type, 0, in_.lanes); }};
  }

  /// As int16, with the lanes of the two in turn.
  Register in_pairs(Register first, Register second) const {
    const auto lanes =
        transformed(sequence(0, 2 * in_.lanes), [&](int i) { return i / 2 + i % 2 * in_.lanes; });
    return cast(b_.shuffle(first, second, lanes), DType::I16);
  }

  /// Of a group's products, from the rows' starts.
  RegisterTile sums_of(const Sym& group) const {
    RegisterTile sums(height_, in_.vectors, [&](int row, int) {
      return b_.broadcast(in_.of_row(tile_, kRowStarts, row, group), in_.lanes);
    });
    add_products(sums, group, Registers(in_.vectors, splat(DType::I16, 1, 2)));
    return sums;
  }

  void add_scaled_group(const RegisterTile& products, const Sym& group) const {
    const auto scales = [&](int v) { return in_.part(tile_, kWeightScales, group, v); };
    if (sums_pairs(in_)) {
      // The instruction that widens the pairs multiplies them too.
      return add_products(products, group, transformed(sequence(0, in_.vectors), [&](int v) {
                            return in_pairs(scales(v), scales(v));
                          }));
    }
    const RegisterTile sums = sums_of(group);
    for (int v = 0; v < in_.vectors; ++v) {
      const Register scale = cast(scales(v), DType::F32);
      for (int row = 0; row < height_; ++row)
        products.set(row, v, fma(cast(sums.get(row, v), DType::F32), scale, products.get(row, v)));
    }
  }

  /// The sum over a superblock of its groups' scales or offsets, times the rows' sums.
  RegisterTile times_row_sums(GroupedOperand which, const Sym& first) const {
    // The cores that multiply unsigned bytes also sum two products of int16 in one instruction.
    const bool takes_two = in_.product.multiplied == DType::U8 && in_.lanes > 1;
    const Lanes run = Lanes::of(takes_two ? 2 : 1);
    RegisterTile sums = zeros(takes_two ? DType::I32 : DType::F32);
    for (int i = 0; i < format_.groups_in_superblock; i += run.count()) {
      sums.multiply_add(
          [&](int row) {
            const Register x = in_.of_row(tile_, kRowSums, row, first + i + run.index, 0, run);
            return takes_two ? x : cast(x, DType::F32);
          },
          [&](int v) {
            const Register own = in_.part(tile_, which, first + i, v);
            return takes_two ? in_pairs(own, in_.part(tile_, which, first + i + 1, v))
                             : cast(own, DType::F32);
          });
    }
    return sums;
  }

  /// The codes that one product takes, for each vector. A lane has those of the elements from `k`.
  using Visit = std::function<void(const Sym& k, const Registers& codes)>;

  int in_lane() const { return kBytesInLane / size_of(in_.product.multiplied); }

  /// Runs `body` for each step through a group, with its bytes of the narrowest plane.
  void for_each_step(const std::function<void(const Sym& first_byte, int count)>& body) const {
    const int64_t bytes = std::gcd(format_.group_size, kElementsInStep) / format_.codes_in_byte();
    b_.loop("step", in_.stride / bytes, [&](const Sym& step) { body(step * bytes, bytes); });
  }

  loops::Address in_unpacked(const Sym& group, const Sym& k, int vector) const {
    return {*tile_.unpacked, (group * format_.group_size + k) * in_.product.panel_width +
                                 vector * in_.lanes * in_lane()};
  }

  void for_each_run_of_codes(const Sym& group, const Sym& first_byte, int count, bool is_unpacked,
                             const Visit& visit) const {
    const DType type = in_.product.multiplied;
    for (int byte = 0; byte < count; byte += in_lane()) {
      std::map<std::pair<int64_t, int>, Register> loaded;
      for (int which = 0; which < format_.codes_in_byte(); ++which) {
        const Sym k = which * in_.stride + first_byte + byte;
        visit(k, transformed(sequence(0, in_.vectors), [&](int v) {
                if (is_unpacked)
                  return b_.load(in_unpacked(group, k, v), {type, in_.lanes * in_lane()});
                return cast(codes_in(format_, which,
                                     [&](int64_t offset) {
                                       if (!loaded.contains({offset, v}))
                                         loaded.emplace(
                                             std::pair(offset, v),
                                             in_.codes(tile_, group, first_byte + byte + offset,
                                                       in_lane(), v));
                                       return loaded.at({offset, v});
                                     }),
                            type);
              }));
      }
    }
  }

  /// Only sums in pairs take `factors`, which are int16.
  void add_products(const RegisterTile& sums, const Sym& group, const Registers& factors) const {
    in_.prefetch_ahead(tile_, group);
    for_each_step([&](const Sym& first_byte, int count) {
      add_step(sums, group, factors, first_byte, count);
    });
  }

  void add_step(const RegisterTile& sums, const Sym& group, const Registers& factors,
                const Sym& first_byte, int count) const {
    const bool is_in_pairs = sums_pairs(in_);
    const Lanes word = Lanes::of(in_lane());
    const auto start = [&] {
      return transformed(sums.variables(), [&](const loops::Variable& sum) {
        return is_in_pairs ? splat(DType::I16, 0, 2 * in_.lanes) : sum.get();
      });
    };
    Registers partial = start();
    const auto carry = [&] {
      for (int i = 0; const loops::Variable& sum : sums.variables()) {
        sum.set(is_in_pairs ? b_.dot(factors[i % in_.vectors], partial[i], sum.get()) : partial[i]);
        ++i;
      }
    };
    // An int16 holds 8 pairs of products with codes of 4 bits, but only 2 with codes of 6.
    const int pairs_in_int16 = INT16_MAX / (2 * INT8_MAX * ((1 << format_.bits) - 1));
    int pairs = 0;
    const auto add = [&](const Sym& k, const Registers& codes) {
      if (is_in_pairs && pairs > 0 && pairs % pairs_in_int16 == 0) {
        carry();
        partial = start();
      }
      ++pairs;
      for (int row = 0, i = 0; row < height_; ++row) {
        const Register x = in_.of_row(tile_, kRows, row, group, k + word.index, word);
        for (int v = 0; v < in_.vectors; ++v, ++i) partial[i] = b_.dot(x, codes[v], partial[i]);
      }
    };
    for_each_run_of_codes(group, first_byte, count, tile_.unpacked.has_value(), add);
    carry();
  }

  const GroupedOperands& in_;
  const BlockFormat& format_;
  const GroupedTile& tile_;
  loops::Builder& b_;
  int height_;
};

}  // namespace

int tallest_integer_tile(const GroupedOperands& in) {
  // Summing in pairs is so quick that unpacking for more rows is worth spilling the floats.
  if (sums_pairs(in) && in.core.vector_registers <= 16) return 4;
  // Each sum has a register for its integers and one for its floats.
  const int for_operands = (in.format.bits < 8 ? 3 : 2) * in.vectors;
  return std::clamp((in.core.vector_registers - for_operands) / (2 * in.vectors), 1, 6);
}

bool is_worth_unpacking(const GroupedOperands& in) {
  return in.lanes > 1 && (sums_pairs(in) || in.format.planes().size() > 1);
}

void unpack_codes(const GroupedOperands& in, const GroupedTile& panel) {
  panel.b.loop("group", in.groups, [&](const Sym& group) { IntegerTile(in, panel).unpack(group); });
}

void add_integer_products(const GroupedOperands& in, const GroupedTile& tile,
                          const RegisterTile& totals) {
  const IntegerTile sums(in, tile);
  const bool is_by_superblock = in.product.scales_superblocks;
  const int run = is_by_superblock ? in.format.groups_in_superblock : 1;
  const int terms = in.format.terms_in_group();
  const LongSums long_sums(tile.b, totals.variables(), in.groups / run * terms,
                           kLongestRunOfProducts);
  tile.b.loop("group", in.groups / run, [&](const Sym& i) {
    long_sums.make_room(terms);
    is_by_superblock ? sums.add_superblock(totals, i * run) : sums.add_group(totals, i);
  });
  long_sums.finish();
}

}  // namespace ingot::schedule
