#include "support/random_graph.hpp"

#include <cstdlib>

#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "graph/control.hpp"
#include "ops/composites.hpp"

namespace ingot::test {
namespace {

constexpr int64_t kMostElements = 6000;

class Generator {
 public:
  explicit Generator(unsigned seed)
      : random_(seed),
        is_dynamic_(seed % 3 == 0),
        dtype_(pick({DType::F32, DType::F32, DType::F32, DType::F32, DType::F64, DType::I32,
                     DType::I64})) {}

  std::unique_ptr<Graph> generate() {
    if (is_dynamic_) input({Sym::dim("m"), Sym::dim("n")});
    values_.push_back(input(shape(between(1, 4))));
    for (int steps = between(1, 7); steps > 0; --steps) {
      const Value x = one_in(4) ? pick(values_) : values_.back();
      const Value y = step(x);
      if (fits(y.shape())) values_.push_back(y);
    }
    graph_->add_output("y",
                       is_float(dtype_) && one_in(3) ? inexact(values_.back()) : values_.back());
    while (one_in(3))
      graph_->add_output(fmt::format("y{}", graph_->outputs().size()), pick(values_));
    return std::move(whole_);
  }

 private:
  int between(int low, int high) { return low + random_() % (high - low + 1); }
  bool one_in(int n) { return between(1, n) == 1; }
  template <typename T>
  T pick(const std::vector<T>& items) {
    return items[between(0, items.size() - 1)];
  }
  template <typename T>
  T pick(std::initializer_list<T> items) {
    return pick(std::vector<T>(items));
  }

  static bool fits(const Shape& shape) {
    return evaluate(product(shape), [](const Atom&) { return 12; }) <= kMostElements &&
           shape.size() <= 6;
  }

  Sym size() {
    if (is_dynamic_ && one_in(3)) return Sym::dim(pick({"m", "n"}));
    return one_in(60) ? 0 : pick({1, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 33, 70});
  }

  Shape shape(int rank) {
    const Shape result = transformed(sequence(0, rank), [&](int) { return size(); });
    return fits(result) ? result : shape(rank);
  }

  Value input(const Shape& shape) {
    return graph_->add_input(fmt::format("x{}", graph_->inputs().size()), {dtype_, shape});
  }

  /// A weight or an input of any shape.
  Value source(const Shape& shape) {
    if (std::ranges::all_of(shape, &Sym::is_constant) && !one_in(3)) {
      return constant(*graph_, random_tensor(random_, dtype_,
                                             transformed(shape, std::mem_fn(&Sym::constant_term))));
    }
    const auto is_input_size = [&](const Sym& x) {
      return x.is_constant() || x == Sym::dim("m") || x == Sym::dim("n");
    };
    if (depth_ == 0 && std::ranges::all_of(shape, is_input_size)) return input(shape);
    return cast(iota(*graph_, shape, [&](const Index& i) { return linearize(i, shape) % 7 - 3; }),
                dtype_);
  }

  /// Keeps numbers small, and so exact, without hiding a wrong one as clamping would.
  static Value wrap(Value x) {
    return is_float(x.dtype()) ? map(x, [](Expr e) { return e - floor(e * 0.0625) * 16 - 8; })
                               : x % 11;
  }

  Axes some_axes(int rank) {
    Axes axes = sequence(0, rank);
    std::erase_if(axes, [&](int) { return one_in(2); });
    return axes;
  }

  Value step(Value x) {
    if (x.rank() == 0) return broadcast_to(x, shape(between(1, 3)));
    switch (between(0, depth_ < 2 ? 16 : 14)) {
      case 12:
      case 13: return ordered(x);
      case 14: return sized_by_data(x);
      case 15: return branched(x);
      case 16: return looped(x);
      case 0:
      case 1: return elementwise(x);
      case 2:
      case 3:
      case 4: return movement(x);
      case 5: return indexing(x);
      case 6:
      case 7: return reduction(x);
      case 8:
      case 9: return multiplication(x);
      default: return x.rank() >= 3 && x.rank() <= 5 ? windowed(x) : multiplication(x);
    }
  }

  Value elementwise(Value x) {
    Shape other = part(x.shape(), between(0, x.rank()));
    for (Sym& size : other) size = one_in(4) ? 1 : size;
    // A size that is either 1 or the other operand's, which only the run tells.
    if (is_dynamic_ && !other.empty() && one_in(3)) {
      Sym& size = other[between(0, other.size() - 1)];
      size = 1 + (max(size, 1) - 1) * (Sym::dim("m") % 2);
    }
    Values same = values_;
    std::erase_if(same, [&](Value v) { return v.shape() != x.shape(); });
    const Value y = one_in(2) ? pick(same) : source(other);
    switch (between(0, 4)) {
      case 0: return x + y;
      case 1: return wrap(x * y);
      case 2: return maximum(x, y) - abs(y);
      case 3: return where(less(x, y), x, -y);
      default: return x - cast(iota(*graph_, x.shape(), between(0, x.rank() - 1)) % 5, dtype_);
    }
  }

  Value movement(Value x) {
    const int axis = between(0, x.rank() - 1);
    Shape shape = x.shape();
    switch (between(0, 7)) {
      case 0:
      case 1: return move_axis(x, axis, between(0, x.rank() - 1));
      case 2:
        return reshape(x, joined(part(shape, 0, axis), Shape{product(part(shape, axis, axis + 2))},
                                 part(shape, std::min(axis + 2, x.rank()))));
      case 3: {
        const int factor = pick({2, 3, 4, 8});
        if (shape[axis] % factor != 0) return unsqueeze(x, {axis});
        return reshape(x, joined(part(shape, 0, axis), Shape{shape[axis] / factor, factor},
                                 part(shape, axis + 1)));
      }
      case 4: {
        const int step = between(1, 3);
        const Sym count = ceil_div(max(shape[axis] - between(0, 2), 0), step);
        return one_in(2) ? slice(x, axis, 0, count, step)
                         : slice(x, axis, shape[axis] - 1, count, -step);
      }
      case 5: {
        const auto amounts = [&] {
          return transformed(shape, [&](const Sym&) { return Sym(pick({0, 0, 1, 2})); });
        };
        const Shape before = amounts();
        const Shape after = amounts();
        return pad(x, before, after, Scalar(dtype_, pick({0, 3})));
      }
      case 6:
        shape[axis] *= 2;
        return view(x, shape, [&](Index i) {
          i[axis] = i[axis] / 2;
          return i;
        });
      default: shape[axis] = size(); return concat({source(shape), x, one_in(2) ? x : -x}, axis);
    }
  }

  Value indexing(Value x) {
    const int axis = between(0, x.rank() - 1);
    const Value size = dim_value(*graph_, max(x.dim(axis), 1));
    graph_->require_le(x.dim(axis) == 0 ? 0 : 1, x.dim(axis), "there is nothing to take");
    if (x.dim(axis) == 0) return x;
    if (one_in(2)) return take(x, abs(cast(source(shape(between(0, 2))), DType::I64)) % size, axis);
    return gather(x, x.shape(), [&](const Index& i) {
      auto index = joined(std::vector<GatherIndex>(), i);
      index[axis] = abs(cast(x, DType::I64)) % size;
      return index;
    });
  }

  Value reduction(Value x) {
    const bool keep = one_in(2);
    if (one_in(5)) {
      const ScalarOp op = pick({ScalarOp::Min, ScalarOp::Max});
      const int axis = between(0, x.rank() - 1);
      return cast(arg_extreme(x, op, axis, one_in(2), keep) % 16, dtype_);
    }
    const Axes axes = one_in(2) ? Axes{-1} : some_axes(x.rank());
    const ScalarOp op = pick({ScalarOp::Add, ScalarOp::Min, ScalarOp::Max});
    const Value folded = reduce(x, op, axes, keep);
    // The extremes of nothing are infinite.
    const Value y = op == ScalarOp::Add ? wrap(folded) : minimum(maximum(folded, -99), 99);
    return keep && one_in(2) ? x - y : y;
  }

  Value multiplication(Value x) {
    const Shape batch = one_in(2) && x.rank() > 2 ? part(x.shape(), 0, x.rank() - 2) : Shape{};
    if (one_in(4) && x.rank() >= 2)
      return wrap(matmul(source(joined(batch, Shape{size(), x.dim(-2)})), x));
    if (one_in(5) && x.rank() >= 2) return wrap(matmul(x, move_axis(x, -1, -2)));
    return wrap(matmul(x, source(joined(batch, Shape{x.dim(-1), size()}))));
  }

  Value windowed(Value x) {
    const Window window = transformed(part(x.shape(), 2), [&](const Sym& size) {
      WindowAxis axis{pick({1, 2, 3, 3, 5}), pick({1, 1, 2}), pick({1, 1, 1, 2}), between(0, 2),
                      between(0, 2)};
      if (!provably_le(axis.span(), size + axis.pad_before + axis.pad_after + 1))
        axis.pad_before = axis.span();
      axis.pad_after += provably_lt(size + axis.pad_before + axis.pad_after, axis.span()) ? 1 : 0;
      return axis;
    });
    const Shape taps = transformed(window, std::mem_fn(&WindowAxis::size));
    if (one_in(3)) {
      return reduce(windows(x, window, Scalar(dtype_, -9)), ScalarOp::Max,
                    sequence(x.rank(), x.rank() + taps.size()));
    }
    const int64_t channels = x.dim(1).constant().value_or(0);
    const int64_t groups =
        channels > 0 && one_in(2) ? (channels % 2 == 0 && one_in(2) ? 2 : channels) : 1;
    const Sym outputs = groups == 1 ? size() : Sym(groups * pick({1, 1, 3}));
    return wrap(
        convolution(x, source(joined(Shape{outputs, x.dim(1) / groups}, taps)), window, groups));
  }

  Value ordered(Value x) {
    const int axis = between(0, x.rank() - 1);
    const Sym size = x.dim(axis);
    if (one_in(3)) return wrap(cumulative(x, pick({ScalarOp::Add, ScalarOp::Max}), axis));
    if (one_in(2)) {
      const Sym count = one_in(2) ? size : min(size, between(0, 5));
      return cast(argsort(x, axis, count, one_in(2)) % 16, dtype_);
    }
    Shape shape = x.shape();
    shape[axis] = min(size, 1) * this->size();
    if (!fits(shape)) return x;
    const Value updates = source(shape);
    const Value places =
        one_in(2) ? updates : source(joined(Shape{shape[axis]}, Shape(x.rank() - 1 - axis, 1)));
    const auto target = [&](const Index& i) {
      auto index = joined(std::vector<GatherIndex>(), i);
      index[axis] = abs(cast(places, DType::I64)) % dim_value(*graph_, max(size, 1));
      return index;
    };
    return wrap(
        scatter(x, updates, target, one_in(2) ? std::nullopt : std::optional(ScalarOp::Add)));
  }

  Value sized_by_data(Value x) {
    const int axis = between(0, x.rank() - 1);
    const Value sums = sum(x, other_axes({axis}, x.rank()));
    if (one_in(2)) return take(x, true_positions(greater(sums, 0)), axis);
    const Sym count = bind_dim(abs(cast(sum(sums, {0}), DType::I64)) % 9, "a count");
    return slice(x, axis, 0, min(count, x.dim(axis)));
  }

  /// A step or two inside a body. The result has the rank of `x`, and is small.
  Value within(Body& body, Value x) {
    const Values outer = std::exchange(values_, {x, body.capture(pick(values_))});
    Graph* const outer_graph = std::exchange(graph_, &body.graph());
    ++depth_;
    Value y = x;
    for (int steps = between(0, 2); steps > 0 && x.rank() > 0; --steps) {
      const Value next = step(y);
      if (next.rank() == x.rank() && fits(next.shape())) y = values_.emplace_back(wrap(next));
    }
    for (int axis = 0; axis < y.rank(); ++axis) {
      if (y.dim(axis) != x.dim(axis)) y = slice(y, axis, 0, min(y.dim(axis), 12));
    }
    --depth_;
    graph_ = outer_graph;
    values_ = outer;
    return y;
  }

  Value total(Value x) { return cast(sum(x, sequence(0, x.rank())), DType::I64); }

  Value branched(Value x) {
    Body first(*graph_);
    Body second(*graph_);
    const Value a = within(first, first.capture(x));
    const Value b = within(second, second.capture(x));
    return branch(equal(total(x) % 2, 0), first, {a}, second, {b})[0];
  }

  Value looped(Value x) {
    const bool is_counted = one_in(2);
    const unsigned seed = random_();
    // The body may be built again for other sizes, and must not draw anew.
    const auto build = [&](Body& body, const Sym& iteration, const Values& carried) {
      random_.seed(seed);
      const Value number = dim_value(body.graph(), iteration);
      const Value next = wrap(within(body, carried[1]) + cast(number, dtype_));
      return Values{less(number, abs(total(next)) % 3), next,
                    one_in(3) ? next : cast(total(next) % 9, dtype_)};
    };
    const Values initial{greater(total(x), -3), x};
    const Sym count = is_dynamic_ ? min(Sym::dim("n"), 3) : between(0, 3);
    const Values results =
        is_counted ? repeat(*graph_, count, initial, build) : repeat_while(initial, build);
    return results[between(1, 2)];
  }

  /// Only at the end, since nothing that rounds may feed a comparison.
  Value inexact(Value x) {
    if (x.rank() == 0) return tanh(x);
    switch (between(0, 3)) {
      case 0: return softmax(x, one_in(2) ? -1 : between(0, x.rank() - 1));
      case 1: return log_softmax(x, -1);
      case 2: {
        const Value normal = layer_norm(x, sequence(between(0, x.rank() - 1), x.rank()), 0.5);
        return normal * source({x.dim(-1)});
      }
      default: return x * erf(x * 0.125);
    }
  }

  std::mt19937 random_;
  bool is_dynamic_;
  DType dtype_;
  std::unique_ptr<Graph> whole_ = std::make_unique<Graph>();
  /// The whole graph, or a body in it.
  Graph* graph_ = whole_.get();
  int depth_ = 0;
  Values values_;
};

}  // namespace

std::unique_ptr<Graph> random_graph(unsigned seed) { return Generator(seed).generate(); }

Tensor random_tensor(std::mt19937& random, DType dtype, std::vector<int64_t> shape) {
  const Tensor tensor(dtype, std::move(shape));
  for (int64_t i = 0; i < tensor.size(); ++i)
    set_element(tensor, i, {dtype, static_cast<int>(random() % 9) - 4});
  return tensor;
}

Tensor trained_weights(std::mt19937& random, std::vector<int64_t> shape) {
  const Tensor tensor(DType::F32, std::move(shape));
  std::normal_distribution<float> draw(0, std::sqrt(1.0 * tensor.shape()[0] / tensor.size()));
  for (float& x : tensor.elements<float>()) x = draw(random);
  return tensor;
}

std::vector<Tensor> random_inputs(const Graph& graph, unsigned seed, DimValues dims) {
  std::mt19937 random(seed);
  const auto size_of_dim = [&](const Atom& dim) {
    constexpr int64_t kSizes[] = {0, 1, 1, 2, 3, 5, 7, 8, 11, 13, 16, 19};
    return dims.try_emplace(dim.name, kSizes[random() % std::size(kSizes)]).first->second;
  };
  return transformed(graph.inputs(), [&](const NamedValue& input) {
    return random_tensor(
        random, input.value.dtype(),
        transformed(input.value.shape(), [&](const Sym& x) { return evaluate(x, size_of_dim); }));
  });
}

unsigned seed_count(unsigned usual) {
  const char* asked = std::getenv("INGOT_TEST_SEEDS");
  return asked ? std::stoul(asked) : usual;
}

}  // namespace ingot::test
