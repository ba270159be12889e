// ONNX Runtime's GroupQueryAttention: one step of a decoder, in which each row of the batch has a
// length of its own. Its cache grows, or is a buffer that is longer than all rows, or slides: it
// then drops the tokens that have left the window.
#include <cmath>

#include "graph/control.hpp"
#include "import/onnx/fused.hpp"
#include "ops/attention/attention.hpp"
#include "ops/optional_copy.hpp"

namespace ingot::onnx {
namespace {

/// The tokens of all heads at `positions`, which are [batch, 1, count, 1].
Value pick_tokens(Value heads, Value positions) {
  return gather(
      heads, {heads.dim(0), heads.dim(1), positions.dim(2), heads.dim(3)},
      [&](const Index& i) { return std::vector<GatherIndex>{i[0], i[1], positions, i[3]}; });
}

/// `cache` with `tokens` at `slots`, which are as those positions.
Value into_slots(Value cache, Value slots, Value tokens) {
  return scatter(cache, tokens,
                 [&](const Index& i) { return std::vector<GatherIndex>{i[0], i[1], slots, i[3]}; });
}

class GroupQuery {
 public:
  explicit GroupQuery(Op& op)
      : op_(op),
        window_(op.integer("local_window_size", -1)),
        slides_(op.flag("sliding_window_cache")) {
    refuse_quantized_caches();
    read_heads();
    read_lengths();
    if (op.optional_input(14) || op.optional_input(15)) {
      queries_ = normalized(queries_, 14, "q_norm_epsilon");
      keys_ = normalized(keys_, 15, "k_norm_epsilon");
    }
    op.ignore({"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon", "rotary_interleaved"});
    if (op.flag("do_rotary")) {
      rotate();
    } else {
      // The tables and the positions may be given, but have no effect.
      for (const int position : {7, 8, 9}) op.optional_input(position);
    }
  }

  Values results() const {
    const int64_t shown = op_.integer("qk_output", 0);
    if (slides_) return sliding_results();
    const Value all_keys = appended(3, keys_);
    const Value all_values = appended(4, values_);
    const Value keys = in_use(3, all_keys);
    const Scoring how = scoring(positions(), starts_);
    const Value y = attention(queries_, keys, without_rest(in_use(4, all_values)), how);
    Values results{merge_heads(y), all_keys, all_values};
    if (!op_.wants_output(3)) return results;
    if (shown != 1 && shown != 2) fail("'qk_output' must be 1 or 2, but is {}", shown);
    const Scores scores = attention_scores(queries_, keys, how);
    const Value before = where(equal(scores.masked, -HUGE_VAL), 0, scores.masked);
    return joined(results, Values{cast(shown == 1 ? before : scores.weights, y.dtype())});
  }

 private:
  const Sym& batch() const { return queries_.dim(0); }
  const Sym& tokens() const { return queries_.dim(2); }
  /// Whether the cache is another layer's, which holds this step's keys already.
  bool only_reads() const { return keys_.dim(2) == 0; }

  void refuse_quantized_caches() {
    for (const std::string_view name : {"k_quant_type", "v_quant_type"}) {
      if (op_.choice(name, {"NONE", "PER_TENSOR", "PER_CHANNEL"}) != "NONE" ||
          op_.optional_input(12) || op_.optional_input(13)) {
        fail("a quantised cache is not supported; export the model with a cache of floats");
      }
    }
    op_.ignore({"kv_cache_bit_width"});
  }

  void read_heads() {
    const Sym heads = op_.positive("num_heads");
    const Sym shared = op_.positive("kv_num_heads");
    if (op_.optional_input(1) || op_.optional_input(2)) {
      queries_ = split_heads(op_.float_input(0), heads);
      keys_ = split_heads(op_.float_input(1), shared);
      values_ = split_heads(op_.float_input(2), shared);
      require_shape(keys_, {batch(), shared, only_reads() ? 0 : tokens(), queries_.dim(3)},
                    "the heads of 'key'");
      require_shape(values_, keys_.shape(), "the heads of 'value'");
    } else {
      const Value all = split_heads(op_.float_input(0), heads + 2 * shared);
      queries_ = slice(all, 1, 0, heads);
      keys_ = slice(all, 1, heads, shared);
      values_ = slice(all, 1, heads + shared, shared);
    }
  }

  Value per_row(int position, std::string_view what) const {
    const Value x = op_.index_input(position);
    op_.graph().require_equal(
        product(x.shape()), batch(),
        fmt::format("{} must have {} values, but is {}", what, batch(), x.type()));
    return reshape(x, {batch(), 1, 1, 1});
  }

  void read_lengths() {
    total_ = bind_dim(op_.index_input(6), "'total_sequence_length'");
    const Value past = op_.optional_input(3);
    if (!past != !op_.optional_input(4)) fail("'past_key' and 'past_value' must be given together");
    capacity_ = past ? past.dim(2) : 0;
    const std::string why =
        fmt::format("'total_sequence_length' ({}) doesn't fit a past of {} and {} new tokens",
                    total_, capacity_, keys_.dim(2));
    op_.graph().require_le(tokens(), total_, why);
    if (slides_) {
      check_sliding();
    } else {
      op_.graph().require_le(total_, capacity_ + keys_.dim(2), why);
    }

    const auto size = [&](const Sym& x) { return dim_value(op_.graph(), x); };
    lengths_ = per_row(5, "'seqlens_k'") + 1;
    const Value most = minimum(lengths_, size(tokens()));
    // The rest of a row's tokens are padding.
    const Value valid = op_.optional_input(16) ? per_row(16, "'query_seqlens'") : most;
    starts_ = lengths_ - valid;

    Value fits = greater(lengths_, 0) & less_equal(lengths_, size(total_)) &
                 greater_equal(valid, 0) & less_equal(valid, most);
    if (!slides_) fits = fits & less_equal(starts_, size(capacity_));
    require_true(reduce(fits, ScalarOp::And, sequence(0, 4)),
                 fmt::format("'seqlens_k'{} must fit 'total_sequence_length' and the past",
                             op_.optional_input(16) ? " and 'query_seqlens'" : ""));
  }

  void check_sliding() const {
    if (op_.optional_input(10) || op_.wants_output(3) || only_reads()) {
      fail(
          "'sliding_window_cache' is not supported with 'attention_bias', 'output_qk' or empty "
          "keys; export the model with a whole cache");
    }
    if (window_ < 1) fail("'sliding_window_cache' needs a positive 'local_window_size'");
    op_.graph().require_le(
        window_, capacity_,
        fmt::format("a past of {} doesn't hold a window of {}", capacity_, window_));
  }

  /// How many tokens the cache has dropped from rows of these lengths. Whenever it is full, it
  /// drops all that the next token won't see.
  Value dropped(Value lengths) const {
    if (!slides_) return operand_like(lengths, 0);
    const Value at_once = dim_value(op_.graph(), capacity_ - window_ + 1);
    return maximum(lengths - window_, 0) / at_once * at_once;
  }

  Value positions() const { return starts_ + query_positions(queries_, 0); }

  Value normalized(Value x, int position, std::string_view own_epsilon) const {
    const double epsilon =
        op_.has(own_epsilon) ? op_.real(own_epsilon) : op_.real("qk_norm_epsilon", 1e-6F);
    return rms_norm(x, {3}, epsilon) * last_axis_input(op_, position, x, "a norm's weight");
  }

  void rotate() {
    Graph& graph = op_.graph();
    // Padding may reach past the tables.
    Value places = reshape(minimum(positions(), dim_value(graph, total_ - 1)), {batch(), tokens()});
    if (op_.optional_input(9)) {
      const Value given = broadcast_to(op_.index_input(9), places.shape());
      graph.require_le(1, batch() * tokens(), "'position_ids' must not be empty");
      // A first prompt counts on from the first of them.
      const Value counted = at(at(given, 0, 0), 0, 0) + iota(graph, {tokens()}, 0);
      places = op_.optional_input(16)
                   ? given
                   : where(equal(dim_value(graph, total_ - tokens()), 0), counted, given);
    }
    const Rotation rotation =
        rotation_tables(op_, 7, op_.flag("rotary_interleaved")).at_positions(places);
    const Sym count = 2 * rotation.cosine.dim(-1);
    queries_ = rotate_heads(queries_, count, rotation);
    if (!only_reads()) keys_ = rotate_heads(keys_, count, rotation);
  }

  /// Each row's past, then its new tokens, then zeros. If the caller gives the result the past's
  /// memory, only the new tokens are written, and the rest of the buffer may hold anything.
  Value appended(int position, Value fresh) const {
    Graph& graph = op_.graph();
    const Value past = op_.held_input(position);
    if (!past) return fresh;
    fresh = rounded_for(fresh, past);
    Shape shape{batch(), fresh.dim(1), capacity_, fresh.dim(3)};
    require_shape(past, shape, "the past");
    if (past.dtype() != fresh.dtype())
      fail("the past {} doesn't fit {}", past.type(), fresh.type());
    shape[2] = slides_ ? capacity_ + tokens() : max(capacity_, total_);
    const Value kept = view(past, shape, std::identity(), Scalar(past.dtype(), 0));
    const Value slot = iota(graph, {shape[2], 1}, 0);
    if (only_reads()) return optional_copy(past, where(less(slot, lengths_), kept, 0));
    if (!slides_)
      return with_tokens(optional_copy(past, where(less(slot, starts_), kept, 0)), fresh);

    return past_or_fresh(slot, kept, fresh);
  }

  /// The slots that rows of these lengths fill in a sliding cache.
  Value filled(Value lengths) const { return lengths - dropped(lengths); }

  /// Some slots of a sliding cache with the new tokens appended, given what its past has there.
  Value past_or_fresh(Value slots, Value past, Value fresh) const {
    const Value token = slots - filled(starts_);
    const Value nearest = minimum(maximum(token, 0), dim_value(op_.graph(), tokens() - 1));
    const Value added = pick_tokens(fresh, nearest);
    return where(less(token, 0), past, where(equal(token, nearest), added, 0));
  }

  Value with_tokens(Value cache, Value fresh) const {
    Graph& graph = op_.graph();
    Value slots = starts_ + iota(graph, {fresh.dim(2), 1}, 0);
    // Only a chunk's padding can reach past the cache. It then writes what the last slot holds.
    if (op_.optional_input(16)) {
      slots = minimum(slots, dim_value(graph, cache.dim(2) - 1));
      const Value last = stored(view(
          original_of(cache), {cache.dim(0), cache.dim(1), 1, cache.dim(3)},
          [&](const Index& i) { return Index{i[0], i[1], capacity_ - 1, i[3]}; },
          Scalar(cache.dtype(), 0)));
      fresh = where(less(slots, starts_), last, pick_tokens(fresh, maximum(slots - starts_, 0)));
    }
    return into_slots(cache, slots, fresh);
  }

  /// The part of a cache that attention reads. `position` is that of its past.
  Value in_use(int position, Value all) const {
    const Value past = op_.held_input(position);
    return slice(past && only_reads() ? past : all, 2, 0, total_);
  }

  /// The values past a row's end get a weight of 0, which would not hide a NaN.
  Value without_rest(Value values) const {
    if (capacity_ == 0) return values;
    return where(less(iota(op_.graph(), {total_, 1}, 0), lengths_), values, 0);
  }

  /// A sliding cache after this step. Its oldest token is always in the first slot, so a row that
  /// drops tokens must move all that it keeps. Any other row only gets its new ones.
  Value slid(int position, Value fresh) const {
    Graph& graph = op_.graph();
    const Value past = op_.held_input(position);
    const Value shift = dropped(lengths_) - dropped(starts_);
    const Value first = where(equal(shift, 0), filled(starts_), 0);
    const Value end = filled(lengths_);
    const Sym count = bind_dim(maximum(reduce(end - first, ScalarOp::Max, sequence(0, 4)), 0),
                               "the count of slots that change");

    const Value last = dim_value(graph, capacity_ - 1);
    const Value slots = minimum(first + iota(graph, {count, 1}, 0), last);
    const Value sources = slots + shift;
    const Value moved =
        past_or_fresh(sources, pick_tokens(past, minimum(sources, last)), rounded_for(fresh, past));
    const Value updates = stored(where(less(slots, end), moved, 0));
    const Value kept = where(less(iota(graph, {capacity_, 1}, 0), first), past, 0);
    return into_slots(optional_copy(past, kept), slots, updates);
  }

  /// The cache keeps all that the last query sees, so a step of decoding reads it where it lies.
  /// Earlier queries may see tokens that this step drops, and so read the past before it slides.
  Values sliding_results() const {
    const Sym last = min(tokens(), 1);
    const Sym earlier = tokens() - last;
    const auto attend = [&](const Sym& first, const Sym& count, Value keys, Value values,
                            Value lengths) {
      return merge_heads(attention(slice(queries_, 2, first, count), keys, values,
                                   scoring(slice(positions(), 2, first, count), lengths)));
    };
    const Value of_earlier =
        stored(attend(0, earlier, appended(3, keys_), appended(4, values_), starts_));

    const Value keys = slid(3, keys_);
    const Value values = slid(4, values_);
    const Sym used = min(capacity_, total_);
    const Value is_filled = less(iota(op_.graph(), {used, 1}, 0), filled(lengths_));
    const Value of_last = attend(earlier, last, slice(keys, 2, 0, used),
                                 where(is_filled, slice(values, 2, 0, used), 0), lengths_);
    return {concat({of_earlier, of_last}, 1), keys, values};
  }

  /// For queries at `places`, and a cache that has slid as far as it does for rows of `lengths`.
  Scoring scoring(Value places, Value lengths) const {
    Scoring how{.scale = fused_scale(op_), .cap = op_.real("softcap", 0)};
    if (op_.optional_input(10)) how.bias = op_.float_input(10);
    const bool causal = op_.flag("causal", true);
    how.end_key = (causal ? minimum(places + 1, lengths_) : lengths_) - dropped(lengths);
    if (window_ != -1) {
      if (window_ < 1 || !causal) {
        fail("'local_window_size' must be -1, or positive in causal attention, but is {}", window_);
      }
      how.first_key = how.end_key - window_;
    }
    // Its declared default is -1, for no.
    if (op_.integer("smooth_softmax", 0) == 1) how.sinks = operand_like(queries_, 0);
    if (op_.optional_input(11)) how.sinks = op_.float_input(11);
    return how;
  }

  Op& op_;
  int64_t window_;
  bool slides_;
  Value queries_;
  Value keys_;
  Value values_;
  /// No row is longer after this step.
  Sym total_;
  /// The size of the past along the sequence.
  Sym capacity_;
  /// The length of each row before and after this step, as [batch, 1, 1, 1].
  Value starts_;
  Value lengths_;
};

}  // namespace

Values group_query_attention_op(Op& op) { return GroupQuery(op).results(); }

}  // namespace ingot::onnx
