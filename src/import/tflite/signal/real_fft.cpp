// A real signal's even and odd samples are the two parts of a complex one of half the length. That
// is transformed by decimation in time, and each frequency is then combined with its mirror image.
//
// Integers are added in int32. A sum that leaves its type is wrapped only when it is stored or
// multiplied, as that gives the same bits.
#include "import/tflite/signal/real_fft.hpp"

#include <cmath>
#include <numbers>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "ops/fourier.hpp"

namespace ingot::tflite {
namespace {

struct Phasor {
  Value real;
  Value imaginary;

  Phasor operator+(const Phasor& x) const { return {real + x.real, imaginary + x.imaginary}; }
  Phasor operator-(const Phasor& x) const { return {real - x.real, imaginary - x.imaginary}; }
  Phasor times_i() const { return {-imaginary, real}; }
  Phasor conjugate() const { return {real, -imaginary}; }

  Phasor each(const std::function<Value(Value)>& change) const {
    const Value first = change(real);
    return {first, change(imaginary)};
  }
};

using Phasors = std::vector<Phasor>;

/// The radices, in the order of the steps. Their product is what they cover of `length`.
std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  for (const int radix : {4, 2, 3, 5}) {
    for (; length % radix == 0; length /= radix) radices.insert(radices.begin(), radix);
  }
  return radices;
}

/// Complex signals are [row, signal, 2, position] here, with the parts on the third axis.
class RealTransform {
 public:
  RealTransform(Value like, int64_t length, Direction direction)
      : graph_(like.graph()),
        type_(like.dtype()),
        is_fixed_(is_integer(type_)),
        size_(length / 2),
        sign_(static_cast<int>(direction)) {}

  /// From [row, size, 2, 1] to [row, 1, 2, size].
  Value of_complex(Value x) const {
    for (const int radix : radices_of(size_)) x = step(x, radix);
    return x;
  }

  /// From the transform of the complex signal to the real one's, which has one more frequency.
  Value separated(Value x) const {
    const Phasor first = divided(parts_of(slice(x, 3, 0, 1)), 2);
    const Value zero = full(graph_, first.real.shape(), {first.real.dtype(), 0});
    return concat(joined(Values{together({{first.real + first.imaginary, zero}})}, mirrored(x),
                         Values{together({{first.real - first.imaginary, zero}})}),
                  3);
  }

  /// The way back.
  Value merged(Value x) const {
    const Value first = parts_of(slice(x, 3, 0, 1)).real;
    const Value last = parts_of(slice(x, 3, size_, 1)).real;
    const Phasor ends = wrapped({first + last, first - last});
    return concat(joined(Values{together({divided(ends, 2)})}, mirrored(x)), 3);
  }

 private:
  int fraction_bits() const { return bit_width(type_) - 1; }
  int64_t one() const { return (int64_t{1} << fraction_bits()) - 1; }

  /// A cosine or a sine as the type holds it.
  double factor(double x) const { return is_fixed_ ? std::floor(0.5 + one() * x) : x; }

  /// Some factors lie near a tie, so the order of these operations matters.
  double angle(int64_t steps) const { return sign_ * (2 * std::numbers::pi * steps / size_); }

  /// [count, 2]
  Value roots(int64_t count, const std::function<double(int64_t)>& angle_at) const {
    const Tensor table(type_, {count, 2});
    for (int64_t i = 0; i < count; ++i) {
      set_element(table, 2 * i, {type_, factor(std::cos(angle_at(i)))});
      set_element(table, 2 * i + 1, {type_, factor(std::sin(angle_at(i)))});
    }
    return constant(graph_, table);
  }

  Value for_sums(Value x) const { return is_fixed_ ? cast(x, DType::I32) : x; }
  Expr for_products(Expr x) const {
    return type_ == DType::F32 ? x : cast(x, type_ == DType::I16 ? DType::I32 : DType::I64);
  }

  Expr rounded(Expr product) const {
    if (!is_fixed_) return product;
    return cast((product + (1 << (fraction_bits() - 1))) >> fraction_bits(), DType::I32);
  }

  Phasor wrapped(const Phasor& x) const {
    return x.each([&](Value part) { return for_sums(cast(part, type_)); });
  }

  Phasor scaled(const Phasor& x, double by) const {
    return x.each([&](Value part) {
      return map(part, [&](Expr e) { return rounded(for_products(e) * by); });
    });
  }

  /// Floats can't overflow, and are left as they are.
  Phasor divided(const Phasor& x, int radix) const {
    const int64_t reciprocal = one() / radix;
    return is_fixed_ ? scaled(x, reciprocal) : x;
  }

  Phasor halved(const Phasor& x) const {
    return x.each([&](Value part) { return is_fixed_ ? part >> 1 : part * 0.5; });
  }

  /// `x` times every `stride`th of `roots`, from the one at `first`.
  Phasor rotated(const Phasor& x, Value roots, int64_t first, int64_t stride) const {
    Values operands{x.real, x.imaginary};
    for (const int part : {0, 1}) {
      operands.push_back(view(roots, x.real.shape(), [&](const Index& i) {
        return Index{first + i.back() * stride, part};
      }));
    }
    const auto part = [&](ScalarOp op, int with_real, int with_imaginary) {
      return map(operands, [&](const Exprs& given) {
        const Exprs e = transformed(given, [&](Expr y) { return for_products(y); });
        const Expr product = e[0] * e[with_real];
        return rounded(compute(op, product, e[1] * e[with_imaginary]));
      });
    };
    return {part(ScalarOp::Sub, 2, 3), part(ScalarOp::Add, 3, 2)};
  }

  Phasor parts_of(Value x) const {
    return {for_sums(slice(x, 2, 0, 1)), for_sums(slice(x, 2, 1, 1))};
  }

  /// Joins signals end to end. They share their work, so one loop computes all.
  Value together(const Phasors& signals) const {
    Values rows;
    for (const auto part : {&Phasor::real, &Phasor::imaginary}) {
      for (const Phasor& x : signals) rows.push_back(cast(x.*part, type_));
    }
    const Value all(&graph_.add(prim::Concat{2, true}, rows), 0);
    return reshape(all, {all.dim(0), all.dim(1), 2, all.dim(3) * std::ssize(signals)});
  }

  Phasors butterfly_of_3(const Phasors& x) const {
    const Phasor sum = x[1] + x[2];
    const Phasor across = scaled(x[1] - x[2], factor(std::sin(angle(size_ / 3)))).times_i();
    const Phasor middle = x[0] - halved(sum);
    return {x[0] + sum, middle + across, middle - across};
  }

  Phasors butterfly_of_4(const Phasors& x) const {
    const Phasor even = x[0] + x[2];
    const Phasor odd = x[1] + x[3];
    const Phasor middle = x[0] - x[2];
    const Phasor across = (sign_ > 0 ? x[1] - x[3] : x[3] - x[1]).times_i();
    return {even + odd, middle + across, even - odd, middle - across};
  }

  Phasors butterfly_of_5(const Phasors& x) const {
    const Phasors sums{x[1] + x[4], x[2] + x[3]};
    const Phasors differences{x[1] - x[4], x[2] - x[3]};
    const std::array angles{angle(size_ / 5), angle(size_ / 5 * 2)};
    Phasors y(5, x[0] + sums[0] + sums[1]);
    for (const int k : {0, 1}) {
      const Phasor near = x[0] + scaled(sums[0], factor(std::cos(angles[k])));
      const Phasor middle = near + scaled(sums[1], factor(std::cos(angles[1 - k])));
      const Phasor a = scaled(differences[0], factor(std::sin(angles[k])));
      const Phasor b = scaled(differences[1], factor(std::sin(angles[1 - k])));
      const Phasor across = (k == 0 ? a + b : a - b).times_i();
      y[1 + k] = middle + across;
      y[4 - k] = middle - across;
    }
    return y;
  }

  /// Makes one transform of each `radix` shorter ones.
  Value step(Value x, int radix) const {
    const int64_t length = x.dim(3).constant_term();
    const int64_t count = size_ / length / radix;
    const int others = radix - 1;
    const Value twiddles = roots(
        length * others, [&](int64_t i) { return angle(i / others * (i % others + 1) * count); });
    const Phasors terms = transformed(sequence(0, radix), [&](int i) {
      const Phasor term = divided(parts_of(slice(x, 1, i * count, count)), radix);
      // The first root is just below 1, but leaves a number that has been divided as it is.
      return i == 0 || length == 1 ? term : rotated(term, twiddles, i - 1, others);
    });
    return together(radix == 2   ? Phasors{terms[0] + terms[1], terms[0] - terms[1]}
                    : radix == 3 ? butterfly_of_3(terms)
                    : radix == 4 ? butterfly_of_4(terms)
                                 : butterfly_of_5(terms));
  }

  /// The frequencies from 1 to size - 1, in two runs. One in the very middle counts as an upper
  /// one.
  Values mirrored(Value x) const {
    const int64_t count = size_ / 2;
    const Phasor lower = divided(parts_of(slice(x, 3, 1, count)), 2);
    const Phasor upper =
        divided(wrapped(parts_of(slice(x, 3, size_ - 1, count, -1)).conjugate()), 2);
    const Value twiddles = roots(
        count, [&](int64_t i) { return sign_ * std::numbers::pi * ((i + 1.0) / size_ + 0.5); });
    const Phasor even = lower + upper;
    const Phasor odd = wrapped(rotated(lower - upper, twiddles, 0, 1));
    Phasors both{even + odd, {even.real - odd.real, odd.imaginary - even.imaginary}};
    if (sign_ < 0) both = transformed(both, [&](const Phasor& y) { return halved(y); });
    const Value runs = reshape(together(both), {x.dim(0), 1, 2, 2, count});
    return {view(runs, {x.dim(0), 1, 2, size_ - 1 - count},
                 [](const Index& i) { return Index{i[0], 0, i[2], 0, i[3]}; }),
            view(runs, {x.dim(0), 1, 2, count},
                 [&](const Index& i) { return Index{i[0], 0, i[2], 1, count - 1 - i[3]}; })};
  }

  Graph& graph_;
  DType type_;
  bool is_fixed_;
  /// Of the complex signal.
  int64_t size_;
  int sign_;
};

}  // namespace

void check_fft_length(int64_t length) {
  int64_t covered = 2;
  for (const int radix : radices_of(std::max<int64_t>(length / 2, 1))) covered *= radix;
  if (length < 4 || covered != length)
    fail("its length is {}, and must be even, at least 4, and have no prime factor above 5",
         length);
}

Value real_fft(Value samples) {
  const Shape rows = part(samples.shape(), 0, samples.rank() - 1);
  const int64_t length = samples.dim(-1).constant_term();
  const RealTransform transform(samples, length, Direction::Forward);
  const Value packed = transform.of_complex(reshape(samples, {product(rows), length / 2, 2, 1}));
  return reshape(move_axis(transform.separated(packed), 2, 3),
                 joined(rows, Shape{length / 2 + 1, 2}));
}

Value inverse_real_fft(Value spectrum) {
  const Shape rows = part(spectrum.shape(), 0, spectrum.rank() - 2);
  const int64_t length = 2 * (spectrum.dim(-2).constant_term() - 1);
  const RealTransform transform(spectrum, length, Direction::Backward);
  const Value packed =
      transform.merged(move_axis(reshape(spectrum, {product(rows), 1, length / 2 + 1, 2}), 2, 3));
  const Value pairs = move_axis(transform.of_complex(transpose(packed, {0, 3, 2, 1})), 2, 3);
  const Value samples = reshape(pairs, joined(rows, Shape{length}));
  return is_float(samples.dtype()) ? samples / length : samples;
}

}  // namespace ingot::tflite
