#include "driver/calibration/sample_set.hpp"

#include <cmath>
#include <set>

#include "base/check.hpp"
#include "base/compare.hpp"
#include "base/interrupt.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "formats/npz.hpp"

namespace ingot {
namespace {

constexpr int64_t kFewestSamples = 4;

void check_sample(const Tensor& tensor, const NamedValue& input, int64_t sample) {
  const Shape& shape = input.value.shape();
  const auto fits = [](int64_t size, const Sym& wanted) {
    return wanted.constant().value_or(size) == size;
  };
  if (tensor.dtype() != input.value.dtype() || !std::ranges::equal(tensor.shape(), shape, fits)) {
    fail("sample {} of {} is {}[{}], but the model takes {}{}", sample, quote(input.name),
         tensor.dtype(), fmt::join(tensor.shape(), ","), input.value.type(),
         tensor.shape().size() < shape.size()
             ? "; samples need one more leading axis than the input has"
             : "");
  }
  for (int64_t i = 0; is_float(tensor.dtype()) && i < tensor.size(); ++i) {
    if (std::isnan(get_element(tensor, i).to_double()))
      fail("sample {} of {} holds a NaN", sample, quote(input.name));
  }
}

double error_of_output(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return HUGE_VAL;
  double error = 0;
  double size = 0;
  const auto add = [&](double difference, double x) {
    error += difference * difference;
    if (std::isfinite(x)) size += x * x;
  };
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (expected.dtype() == DType::F32 && std::isfinite(expected.elements<float>()[i])) {
      add(actual.elements<float>()[i] - expected.elements<float>()[i],
          expected.elements<float>()[i]);
    } else {
      add(distance(get_element(actual, i), get_element(expected, i)),
          get_element(expected, i).to_double());
    }
  }
  return error == 0 ? 0 : std::isnan(error) ? HUGE_VAL : std::sqrt(error / size);
}

}  // namespace

std::map<std::string, Samples> open_samples(const std::filesystem::path& path) {
  std::map<std::string, Samples> samples;
  for (NpzSlices& array : open_npz(path))
    samples[array.name] = {array.count, std::move(array.read)};
  if (samples.empty()) fail("{} holds no samples", quote(path.string()));
  return samples;
}

SampleSet::SampleSet(const Graph& graph, const std::map<std::string, Samples>& samples) {
  if (graph.state_count() > 0 || !graph.updated().empty())
    fail("a model that keeps a state or changes its inputs can't be calibrated");
  const std::vector<NamedValue>& inputs = graph.inputs();
  const auto listed = [](const auto& items, auto name) {
    return fmt::to_string(
        fmt::join(transformed(items, [&](auto& x) { return quote(std::invoke(name, x)); }), ", "));
  };
  for (const NamedValue& input : inputs) {
    if (!samples.contains(input.name)) {
      fail("the samples lack the input {}; they have {}", quote(input.name),
           listed(samples, [](auto& x) { return x.first; }));
    }
    inputs_.push_back(&samples.at(input.name));
    dtypes_.push_back(input.value.dtype());
    if (inputs_.back()->count != count()) {
      fail("there are {} samples of {}, but {} of {}", count(), quote(inputs[0].name),
           inputs_.back()->count, quote(input.name));
    }
  }
  for (const auto& [name, unused] : samples) {
    if (std::ranges::count(inputs, name, &NamedValue::name) == 0)
      fail("the samples have {}, but the model's inputs are {}", quote(name),
           listed(inputs, &NamedValue::name));
  }
  std::set<size_t> different;
  for (int64_t sample = 0; sample < count(); ++sample) {
    size_t hash = 0;
    for (size_t i = 0; const Tensor& tensor : read(sample)) {
      check_sample(tensor, inputs[i++], sample);
      hash = hash * 31 + std::hash<std::string_view>()(
                             {static_cast<const char*>(tensor.data()), tensor.byte_size()});
    }
    if (different.size() < kFewestSamples) different.insert(hash);
  }
  if (different.size() < kFewestSamples)
    fail("too few samples to check a bound: {}{}, where at least {} are needed and 32 are better",
         different.size(), different.size() < count() ? " that differ from one another" : "",
         kFewestSamples);
}

std::vector<int64_t> SampleSet::spread(int64_t most) const {
  const int64_t usable = count() - count() / 3;
  const int64_t taken = std::min(most, usable);
  return transformed(sequence(0, taken), [&](int64_t i) {
    const int64_t nth = i * usable / taken;
    return nth + nth / 2;
  });
}

std::vector<Tensor> SampleSet::read(int64_t sample) const {
  check_for_interrupt();
  return transformed(sequence(0, inputs_.size()), [&](int i) {
    Tensor given = inputs_[i]->read(sample);
    if (given.dtype() != DType::F64 || dtypes_[i] != DType::F32) return given;
    // That is NumPy's default, which arithmetic on samples readily gives.
    Tensor rounded(DType::F32, given.shape());
    std::ranges::copy(given.elements<double>(), rounded.elements<float>().begin());
    return rounded;
  });
}

std::vector<Tensor> SampleSet::call(Module& module, int64_t sample,
                                    const std::vector<Tensor>& further) const {
  const std::vector<Tensor> inputs = joined(read(sample), further);
  // Each call draws the same random numbers, so that those add nothing to an error.
  module.set_seed(0);
  return with_context([&] { return fmt::format("sample {}", sample); },
                      [&] { return module.call(inputs); });
}

void check_measurable(const std::vector<Tensor>& outputs, int64_t sample) {
  for (const Tensor& output : outputs) {
    for (int64_t i = 0; is_float(output.dtype()) && i < output.size(); ++i) {
      const double x = get_element(output, i).to_double();
      // Models mark what they rule out with the lowest number.
      if (std::isnan(x) || x == HUGE_VAL)
        fail("sample {} gives an output of {} even in float32, so no error can be measured", sample,
             x);
    }
  }
}

double relative_error(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  double largest = 0;
  for (size_t i = 0; i < expected.size(); ++i)
    largest = std::max(largest, error_of_output(actual[i], expected[i]));
  return largest;
}

ErrorSpread::ErrorSpread(const std::vector<double>& errors) {
  for (const double error : errors) add(error);
}

void ErrorSpread::add(double error) {
  ++count_;
  sum_ += error;
  squares_ += error * error;
  largest_ = std::max(largest_, error);
}

double ErrorSpread::bound() const {
  if (!std::isfinite(largest_)) return HUGE_VAL;
  const double mean = sum_ / count_;
  const double deviation =
      std::sqrt(std::max(squares_ - sum_ * mean, 0.0) / std::max<int64_t>(count_ - 1, 1));
  // This is near the 99.5th percentile of Student's t.
  const double deviations = 2.6 + 8.0 / count_;
  // Errors have a long tail. Other photographs give ViT 1.7 times the largest error of 32 samples.
  constexpr double kOverLargest = 2;
  return std::max(mean + deviations * deviation, kOverLargest * largest_);
}

}  // namespace ingot
