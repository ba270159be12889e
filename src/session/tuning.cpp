// A trial gives another answer to every question of one topic at once, and the time of each step
// tells which of them helped. So the count of compiles doesn't grow with the model.
#include "session/tuning.hpp"

#include <array>
#include <chrono>
#include <nlohmann/json.hpp>
#include <random>

#include "base/vectors.hpp"
#include "driver/compile.hpp"
#include "session/cache.hpp"
#include "session/cache_key.hpp"

namespace ingot {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr Seconds kRaceTime{0.5};
constexpr size_t kFewestLaps = 5;
/// Smaller gains are taken for noise.
constexpr double kLeastGainOfLayer = 0.03;
constexpr double kLeastGainOfModel = 0.005;
/// What a size that is chosen at run time is taken to be, unless it is an input's first.
constexpr int64_t kTunedSize = 128;

/// Integers are 1, which is valid as an index and as a mask.
std::vector<Tensor> made_up_inputs(const FunctionInfo& function) {
  std::map<std::string, int64_t> sizes;
  std::mt19937 random;
  return transformed(function.inputs, [&](const TensorInfo& input) {
    std::vector<int64_t> shape = input.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] < 0)
        shape[axis] =
            sizes.try_emplace(input.dim_names[axis], axis == 0 ? 1 : kTunedSize).first->second;
    }
    const Tensor tensor(input.dtype, shape);
    for (int64_t i = 0; i < tensor.size(); ++i)
      set_element(
          tensor, i,
          {input.dtype, is_float(input.dtype) ? std::generate_canonical<double, 32>(random) : 1});
    return tensor;
  });
}

struct Contestant {
  Chooser chooser;
  std::vector<loops::Program::Step> steps;
  std::shared_ptr<Module> module;
  /// For each lap of the last race, the nanoseconds of each step.
  std::vector<std::vector<int64_t>> laps;

  void run_lap(const std::vector<Tensor>& inputs) {
    const std::vector<IngotStepProfile> before = module->profile();
    with_context([] { return "tuning on made-up inputs, whose sizes --input-shapes can fix"; },
                 [&] { module->call(inputs); });
    laps.emplace_back();
    for (size_t i = 0; const IngotStepProfile& after : module->profile())
      laps.back().push_back(after.nanoseconds - (before.empty() ? 0 : before[i++].nanoseconds));
  }

  /// The median time of the steps that the question concerns.
  double time_of(const Chooser::Question& question) const {
    std::vector<int> concerned = sequence(0, steps.size());
    std::erase_if(concerned, [&](int step) {
      return !question.nodes.empty() && std::ranges::none_of(steps[step].nodes, [&](const auto& x) {
        return question.nodes.contains(x);
      });
    });
    std::vector<double> times = transformed(laps, [&](const std::vector<int64_t>& lap) {
      return std::accumulate(concerned.begin(), concerned.end(), 0.0,
                             [&](double sum, int step) { return sum + lap[step]; });
    });
    std::ranges::sort(times);
    return times[times.size() / 2];
  }
};

class Tuner {
 public:
  Tuner(const ModelSource& source, const CompileOptions& options, const Choices& start)
      : options_(options),
        target_(find_target(options)),
        graph_(source.import(options)[0].graph),
        best_(build(start)),
        inputs_(made_up_inputs(best_.module->function())) {}

  Choices run() {
    using enum Chooser::Topic;
    for (const Chooser::Topic topic : {Winograd, PanelWidth, CacheShare}) {
      const Choices promising = try_alternatives(topic);
      if (promising == best_.chooser.choices) continue;
      Contestant together = build(promising);
      race(together);
      if (together.time_of({}) < best_.time_of({}) * (1 - kLeastGainOfModel))
        best_ = std::move(together);
    }
    return best_.chooser.choices;
  }

 private:
  Choices try_alternatives(Chooser::Topic topic) {
    Choices promising = best_.chooser.choices;
    std::map<std::string, double> best_ratios;
    for (size_t round = 0; Seconds(Clock::now() - start_).count() < options_.tune_seconds;
         ++round) {
      Choices changed = best_.chooser.choices;
      std::vector<std::string> texts;
      for (const auto& [text, question] : best_.chooser.asked) {
        if (question.topic != topic || round >= question.alternatives.size()) continue;
        changed[text] = question.alternatives[round];
        texts.push_back(text);
      }
      if (texts.empty()) break;
      Contestant trial = build(changed);
      race(trial);
      for (const std::string& text : texts) {
        const Chooser::Question& question = best_.chooser.asked[text];
        const double ratio = trial.time_of(question) / best_.time_of(question);
        double& best_ratio =
            best_ratios
                .try_emplace(text,
                             1 - (question.nodes.empty() ? kLeastGainOfModel : kLeastGainOfLayer))
                .first->second;
        if (ratio < best_ratio) {
          best_ratio = ratio;
          promising[text] = changed[text];
        }
      }
    }
    return promising;
  }

  Contestant build(const Choices& choices) const {
    Contestant contestant{{choices}};
    Pipeline pipeline = standard_pipeline(target_, &contestant.chooser);
    pipeline.lower = [&, lower = pipeline.lower](const Graph& graph) {
      loops::Program program = lower(graph);
      contestant.steps = program.steps;
      return program;
    };
    if (options_.on_stage) options_.on_stage("tune");
    // A trial is the user's own compile, less its reports.
    CompileOptions quiet = options_;
    quiet.dump_to.clear();
    quiet.on_stage = nullptr;
    quiet.on_quantized = nullptr;
    quiet.on_note = nullptr;
    quiet.on_calibrated = nullptr;
    // Each trial would calibrate anew, and might choose other types.
    if (quiet.max_error) quiet.calibrate.clear();
    quiet.max_error.reset();
    contestant.module = compile(*graph_, pipeline, quiet).load({.profile = true, .seed = 0});
    return contestant;
  }

  /// In turns, so that a drift in the machine's speed hits both alike.
  void race(Contestant& challenger) {
    const std::array both{&best_, &challenger};
    for (Contestant* x : both) x->laps.clear();
    for (const auto start = Clock::now();
         best_.laps.size() < kFewestLaps || Clock::now() - start < kRaceTime;) {
      for (Contestant* x : both) {
        // The first call refills the caches, and outlasts the other's spinning threads.
        x->run_lap(inputs_);
        x->laps.pop_back();
        x->run_lap(inputs_);
      }
    }
  }

  Clock::time_point start_ = Clock::now();
  const CompileOptions& options_;
  Target target_;
  std::shared_ptr<const Graph> graph_;
  Contestant best_;
  std::vector<Tensor> inputs_;
};

}  // namespace

std::string text_of(const Choices& choices) { return nlohmann::json(choices).dump(); }

emit::Digest key_of_choices(const ModelSource& source, const CompileOptions& options) {
  return emit::Hasher().add(cache_key(source.digest(), options)).add("choices").digest();
}

Choices tuned_choices(const ModelSource& source, const CompileOptions& options) {
  if (!(options.tune_seconds >= 0))
    fail("the time to tune for is {}, but must be 0 or more seconds", options.tune_seconds);
  const Cache cache;
  const emit::Digest key = key_of_choices(source, options);
  Choices choices = nlohmann::json::parse(cache.read(key).value_or("{}"));
  if (options.tune_seconds == 0) return choices;
  if (find_target(options).core.is_gpu()) fail("the schedules for GPUs have nothing to tune");
  if (!runs_here(find_target(options).machine))
    fail("tuning runs the model, and this CPU can't run {}; tune on one that can",
         quote(options.target));
  choices = Tuner(source, options, choices).run();
  cache.store(key, text_of(choices));
  return choices;
}

}  // namespace ingot
