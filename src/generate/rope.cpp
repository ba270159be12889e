#include "generate/rope.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/attention/rotary.hpp"

namespace ingot::generate {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

std::string rope_type(const Config& settings) {
  const auto type =
      settings.get<std::string>("rope_type", settings.get<std::string>("type", "default"));
  const bool is_longrope = type == "su" || (type == "yarn" && settings.has("long_factor"));
  return is_longrope ? "longrope" : type;
}

int64_t original_context(const Config& settings) {
  return settings.count("original_max_position_embeddings",
                        settings.count("max_position_embeddings"));
}

double stretch(const Config& settings) {
  return settings.positive(
      "factor", 1.0 * settings.count("max_position_embeddings") / original_context(settings));
}

void divide_frequencies(Rope& rope, const Config& settings, const std::string& key) {
  const auto divisors = settings.get<std::vector<float>>(key);
  if (divisors.size() != rope.frequencies.size())
    fail("in its configuration, {} must have {} numbers", quote(key), rope.frequencies.size());
  for (size_t i = 0; i < divisors.size(); ++i) rope.frequencies[i] /= divisors[i];
}

/// Slows each frequency by the stretch, but for the share of it that is `kept`.
void interpolate(Rope& rope, const Config& settings, const std::function<double(int pair)>& kept) {
  for (int i = 0; i < std::ssize(rope.frequencies); ++i) {
    const double share = std::clamp(kept(i), 0.0, 1.0);
    rope.frequencies[i] *= share + (1 - share) / stretch(settings);
  }
}

void apply_llama3(Rope& rope, const Config& settings) {
  const double low = settings.positive("low_freq_factor");
  const double high = settings.positive("high_freq_factor");
  interpolate(rope, settings, [&](int i) {
    const double turns = original_context(settings) * rope.frequencies[i] / kTurn;
    return high > low ? (turns - low) / (high - low) : 1.0 * (turns > low);
  });
}

void apply_yarn(Rope& rope, const Config& settings, double base) {
  const double pairs = rope.frequencies.size();
  const bool truncates = settings.get<bool>("truncate", true);
  const auto pair_with = [&](double turns) {
    return pairs * std::log(original_context(settings) / (turns * kTurn)) / std::log(base);
  };
  double low = pair_with(settings.positive("beta_fast", 32));
  double high = pair_with(settings.positive("beta_slow", 1));
  low = std::max(truncates ? std::floor(low) : low, 0.0);
  high = std::min(truncates ? std::ceil(high) : high, 2 * pairs - 1);
  interpolate(rope, settings,
              [&](int i) { return 1 - (i - low) / (high == low ? 0.001 : high - low); });

  const auto gain = [&](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(stretch(settings), 1.0));
  };
  const double own = settings.get<double>("mscale", 0);
  const double of_all = settings.get<double>("mscale_all_dim", 0);
  rope.scale = settings.positive("attention_factor",
                                 own != 0 && of_all != 0 ? gain(own) / gain(of_all) : gain(1));
}

void apply_longrope(Rope& rope, const Config& settings, int64_t context) {
  const int64_t original = original_context(settings);
  divide_frequencies(rope, settings, context > original ? "long_factor" : "short_factor");
  rope.scale = settings.positive(
      "attention_factor",
      std::sqrt(1 + std::log(std::max(stretch(settings), 1.0)) / std::log(original)));
}

}  // namespace

Rope make_rope(const Config& settings, int64_t head_size, int64_t context) {
  const double share = std::min(settings.positive("partial_rotary_factor", 1), 2.0);
  const int64_t size = settings.count("rotary_dim", head_size * share);
  if (size > head_size || size % 2 != 0)
    fail("its rotary embedding can't turn {} elements of a head of {}", size, head_size);
  const float base = settings.positive("rope_theta");
  Rope rope;
  rope.frequencies = frequencies_of_pairs(size, base);
  if (settings.has("divisors")) divide_frequencies(rope, settings, "divisors");

  const std::string type = rope_type(settings);
  if (type == "linear") {
    interpolate(rope, settings, [](int) { return 0; });
  } else if (type == "llama3") {
    apply_llama3(rope, settings);
  } else if (type == "yarn") {
    apply_yarn(rope, settings, base);
  } else if (type == "longrope") {
    apply_longrope(rope, settings, context);
  } else if (type != "default" && type != "dynamic") {
    // The dynamic kind changes only past the longest context.
    fail("its rope scaling {} is not supported", quote(type));
  }
  return rope;
}

int64_t longest_context(const Config& settings) {
  const double stretched =
      rope_type(settings) == "yarn" ? original_context(settings) * stretch(settings) : 0;
  return std::clamp<double>(stretched, settings.count("max_position_embeddings"), INT32_MAX);
}

int64_t usual_context(const Config& settings) {
  return rope_type(settings) == "longrope" ? original_context(settings) : longest_context(settings);
}

}  // namespace ingot::generate
