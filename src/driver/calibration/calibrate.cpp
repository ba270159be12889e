// One compile for each type, with all layers in it, gives each layer's time. A *probe*, in which an
// input switches each layer's type, gives each one's error, and then the error of any choice
// without another compile. The last check runs the model as it will be, on all samples.
#include "driver/calibration/calibrate.hpp"

#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "base/vectors.hpp"
#include "driver/calibration/sample_set.hpp"
#include "driver/calibration/upgrades.hpp"
#include "graph/builder.hpp"
#include "graph/control.hpp"
#include "rewrite/precision/layers.hpp"

namespace ingot {
namespace {

/// So many samples rank the layers, and so many weigh a whole choice.
constexpr int64_t kSamplesToRank = 3;
constexpr int64_t kSamplesToChoose = 24;
constexpr int kTimedTurns = 3;
constexpr int kCallsInTurn = 2;
/// If all layers in one type make at most this share of the bound, it doesn't matter which make
/// most.
constexpr double kSafeShareOfBound = 0.3;
/// A smaller gain may be noise, and is not worth any error.
constexpr double kLeastSpeedup = 1.03;

/// For each layer, the position of its type among those that are tried.
using Choice = std::vector<int>;
constexpr int kFloat32 = -1;

/// From the most precise.
std::vector<NarrowType> narrow_types(const Core& core) {
  std::vector<NarrowType> types{{DType::I16}};
  if (core.multiplies_bfloat16) types.push_back({DType::BF16});
  if (core.dot_rhs == DType::I8) types.push_back({DType::I8, core.dot_lhs});
  return types;
}

/// A compiled choice, and its nanoseconds in all and by layer.
struct Trial {
  std::shared_ptr<Module> module;
  /// The same on one thread, with a profile.
  std::shared_ptr<Module> timed;
  std::vector<loops::Program::Step> steps;
  double time = 0;
  std::vector<double> layer_times;
};

class Calibrator {
 public:
  Calibrator(const Graph& graph, const Target& target, const CompileOptions& options)
      : graph_(graph),
        target_(target),
        options_(options),
        bound_(*options.max_error),
        samples_(graph, options.calibrate),
        choosing_(samples_.spread(kSamplesToChoose)),
        types_(narrow_types(target.core)),
        layers_(find_layers(graph)),
        all_float32_(layers_.size(), kFloat32) {}

  std::unique_ptr<Graph> run() {
    if (layers_.empty()) return finish(all_float32_, {});
    reference_ = try_out(all_float32_);
    for (const int64_t sample : choosing_) expected_[sample] = in_reference(sample);
    gather_statistics();

    std::vector<Upgrade> upgrades = order_upgrades(measure_effects());
    while (true) {
      upgrades.resize(most_within_bound(upgrades));
      if (upgrades.empty()) break;
      const Choice choice = after(upgrades);
      Trial trial = try_out(choice);
      time_beside_reference({&trial, 1});
      if (reference_.time < kLeastSpeedup * trial.time) break;
      ErrorSpread all;
      ErrorSpread held_back;
      for (int64_t sample = 0; sample < samples_.count(); ++sample) {
        const double error =
            relative_error(samples_.call(*trial.module, sample), in_reference(sample));
        all.add(error);
        if (SampleSet::is_held_back(sample)) held_back.add(error);
      }
      if (all.bound() <= bound_)
        return finish(
            choice, {{}, samples_.count() / 3, held_back.largest(), reference_.time / trial.time});
      aim_ *= 0.97 * bound_ / all.bound();
      upgrades.pop_back();
    }
    return finish(all_float32_, {});
  }

 private:
  std::vector<Tensor> in_reference(int64_t sample) const {
    std::vector<Tensor> outputs = samples_.call(*reference_.module, sample);
    check_measurable(outputs, sample);
    return outputs;
  }

  Values in_type(int layer, int type, Value input) const {
    if (type == kFloat32) return in_float32(layers_[layer], input);
    return in_narrow_type(layers_[layer], input,
                          {types_[type].weights, types_[type].activations, &statistics_[layer]});
  }

  std::unique_ptr<Graph> with(const Choice& choice) const {
    return replace_layers(graph_, layers_,
                          [&](int layer, Value x) { return in_type(layer, choice[layer], x); });
  }

  Choice after(std::span<const Upgrade> upgrades) const {
    Choice choice = all_float32_;
    for (const Upgrade& upgrade : upgrades) choice[upgrade.layer] = upgrade.type;
    return choice;
  }

  Executable build(const Graph& graph) const {
    return compile(graph, target_,
                   {.disabled_passes = options_.disabled_passes, .unpad = options_.unpad});
  }

  Trial try_out(const Choice& choice) const {
    const Executable executable = build(*with(choice));
    return {executable.load({}), executable.load({.threads = 1, .profile = true}),
            executable.state().variants[0].programs[0].steps};
  }

  /// They take turns, since a machine's speed may change by half within the time of a compile.
  void time_beside_reference(std::span<Trial> others) {
    std::vector<Trial*> trials{&reference_};
    for (Trial& trial : others) trials.push_back(&trial);
    // Each step's least time is the one that other work on the machine disturbed least.
    auto times = transformed(
        trials, [](const Trial* x) { return std::vector<double>(x->steps.size(), HUGE_VAL); });
    for (size_t call = 0; call < kTimedTurns * trials.size() * kCallsInTurn; ++call) {
      const size_t which = call / kCallsInTurn % trials.size();
      Module& timed = *trials[which]->timed;
      const std::vector<IngotStepProfile> before = timed.profile();
      samples_.call(timed, 0);
      for (size_t i = 0; const IngotStepProfile& now : timed.profile()) {
        times[which][i] = std::min<double>(
            times[which][i], now.nanoseconds - (before.empty() ? 0 : before[i].nanoseconds));
        ++i;
      }
    }
    for (size_t which = 0; Trial* trial : trials) share_among_layers(*trial, times[which++]);
  }

  void share_among_layers(Trial& trial, const std::vector<double>& step_times) const {
    trial.time = std::reduce(step_times.begin(), step_times.end());
    trial.layer_times.assign(layers_.size(), 0);
    for (size_t i = 0; i < step_times.size(); ++i) {
      const std::vector<int> own = layers_in(trial.steps[i]);
      for (const int layer : own) trial.layer_times[layer] += step_times[i] / own.size();
    }
  }

  /// Those that it multiplies for, or if it has no product, those that it prepares.
  std::vector<int> layers_in(const loops::Program::Step& step) const {
    const auto is_in_step = [&](const Node* x) {
      const auto has_name = [&](const auto& node) { return node.first == x->origin->name; };
      return !x->origin ||
             std::ranges::any_of(step.products.empty() ? step.nodes : step.products, has_name);
    };
    std::vector<int> found = sequence(0, layers_.size());
    std::erase_if(found,
                  [&](int i) { return std::ranges::none_of(layers_[i].products, is_in_step); });
    return found;
  }

  void gather_statistics() {
    Values means;
    const auto graph = replace_layers(graph_, layers_, [&](int layer, Value input) {
      const Value x = layers_[layer].channels_last(input);
      for (const Value& y : {x, x * x}) means.push_back(mean(y, sequence(0, x.rank() - 1)));
      return in_float32(layers_[layer], input);
    });
    for (size_t i = 0; i < means.size(); ++i)
      graph->add_output(fmt::format("ingot.mean.{}", i), means[i]);
    const std::shared_ptr<Module> module = build(*graph).load({});

    auto totals =
        transformed(means, [](Value x) { return std::vector<double>(x.dim(0).constant_term()); });
    const std::vector<int64_t> usable = samples_.spread(samples_.count());
    for (const int64_t sample : usable) {
      const std::vector<Tensor> outputs = samples_.call(*module, sample);
      for (size_t i = 0; const Tensor& own : part(outputs, graph_.outputs().size())) {
        std::ranges::transform(
            totals[i], own.elements<float>(), totals[i].begin(),
            [&](double sum, float x) { return sum + (std::isfinite(x) ? x / usable.size() : 0); });
        ++i;
      }
    }
    for (size_t i = 0; i < totals.size(); i += 2) statistics_.push_back({totals[i], totals[i + 1]});
  }

  std::vector<double> errors_of(Module& module, const std::vector<int64_t>& samples,
                                const std::vector<Tensor>& further = {}) const {
    return transformed(samples, [&](int64_t sample) {
      return relative_error(samples_.call(module, sample, further), expected_.at(sample));
    });
  }

  /// By layer and type.
  std::vector<std::vector<TypeEffect>> measure_effects() {
    std::vector<std::vector<TypeEffect>> effects(layers_.size());
    probe_ = build(*probe_graph()).load({});
    std::vector<Trial> trials = transformed(sequence(0, types_.size()), [&](int type) {
      return try_out(Choice(layers_.size(), type));
    });
    time_beside_reference(trials);
    for (int type = 0; type < types_.size(); ++type) {
      const Trial& trial = trials[type];
      const std::vector<double> errors = errors_of(*trial.module, choosing_);
      // The samples that suffer most decide whether a bound holds, so they rank the layers.
      std::vector<int> order = sequence(0, errors.size());
      std::ranges::sort(order, std::greater(), [&](int i) { return errors[i]; });
      const std::vector<int> worst = part(order, 0, kSamplesToRank);
      const bool is_safe = ErrorSpread(errors).bound() <= kSafeShareOfBound * bound_;
      for (int layer = 0; layer < layers_.size(); ++layer) {
        TypeEffect effect{reference_.layer_times[layer] - trial.layer_times[layer],
                          ErrorSpread(picked(errors, worst)).mean_square() / layers_.size()};
        const auto is_better = [&](const TypeEffect& x) {
          return x.saved_time >= effect.saved_time && x.squared_error <= effect.squared_error;
        };
        if (!is_safe && effect.saved_time > 0 && std::ranges::none_of(effects[layer], is_better))
          effect.squared_error =
              probe(after({{{layer, type}}}), picked(choosing_, worst)).mean_square();
        effects[layer].push_back(effect);
      }
    }
    return effects;
  }

  /// The layer in that type if the switch says so, and otherwise in one before it.
  Values switched(int layer, int type, Value input, Value own_switch) const {
    if (type == kFloat32) return in_type(layer, type, input);
    Body chosen(input.graph());
    Body other(input.graph());
    const Values if_chosen = in_type(layer, type, chosen.capture(input));
    const Value captured = other.capture(input);
    const Values otherwise = switched(layer, type - 1, captured, other.capture(own_switch));
    return branch(equal(own_switch, type), chosen, if_chosen, other, otherwise);
  }

  std::unique_ptr<Graph> probe_graph() const {
    Value switches;
    const auto declare = [&](Graph& target) {
      const Values inputs = transformed(graph_.inputs(), [&](const NamedValue& x) {
        return target.add_input(x.name, x.value.type());
      });
      switches = target.add_input("ingot.types", {DType::I32, {std::ssize(layers_)}});
      return inputs;
    };
    const auto compute = [&](int layer, Value input) {
      return switched(layer, types_.size() - 1, input, reshape(slice(switches, 0, layer, 1), {}));
    };
    return replace_layers(graph_, layers_, compute, declare);
  }

  ErrorSpread probe(const Choice& choice, const std::vector<int64_t>& samples) const {
    const Tensor switches(DType::I32, {std::ssize(choice)});
    std::ranges::copy(choice, switches.elements<int32_t>().begin());
    return ErrorSpread(errors_of(*probe_, samples, {switches}));
  }

  size_t most_within_bound(std::span<const Upgrade> upgrades) const {
    const auto is_within = [&](size_t count) {
      return probe(after(upgrades.first(count)), choosing_).bound() <= aim_;
    };
    if (is_within(upgrades.size())) return upgrades.size();
    const std::vector<int> counts = sequence(1, upgrades.size());
    return std::ranges::partition_point(counts, is_within) - counts.begin();
  }

  std::unique_ptr<Graph> finish(const Choice& choice, Calibration report) const {
    for (size_t i = 0; i < layers_.size(); ++i) {
      for (const Node* product : layers_[i].products) {
        report.layers.push_back({product->origin ? product->origin->str() : "a product",
                                 choice[i] == kFloat32 ? DType::F32 : types_[choice[i]].weights});
      }
    }
    if (options_.on_calibrated) {
      options_.on_calibrated(report);
    } else if (options_.on_note && choice == all_float32_) {
      options_.on_note(report.str());
    }
    return with(choice);
  }

  const Graph& graph_;
  const Target& target_;
  const CompileOptions& options_;
  const double bound_;
  /// What the probe must keep to. It falls each time that the last check fails.
  double aim_ = bound_;
  const SampleSet samples_;
  /// The few samples that choices are weighed on.
  const std::vector<int64_t> choosing_;
  const std::vector<NarrowType> types_;
  const std::vector<Layer> layers_;
  const Choice all_float32_;
  std::vector<ChannelStatistics> statistics_;
  Trial reference_;
  /// Their outputs in float32.
  std::map<int64_t, std::vector<Tensor>> expected_;
  std::shared_ptr<Module> probe_;
};

}  // namespace

void check_precision_options(const CompileOptions& options) {
  if (!contains(std::array{"", "fp32", "bf16"}, options.precision))
    fail("the precision can be fp32 or bf16, and not {}", quote(options.precision));
  if (!options.max_error) {
    if (!options.calibrate.empty() && options.quantize != "int8")
      fail("samples to calibrate with need a largest error, such as 0.02, or quantisation to int8");
    return;
  }
  if (!(*options.max_error >= 0 && *options.max_error < 1))
    fail("the largest error is {}, but must be from 0 to below 1; for 2%, give 0.02",
         *options.max_error);
  if (options.calibrate.empty()) fail("a largest error needs samples to calibrate with");
  if (!options.quantize.empty() || options.precision == "bf16")
    fail("with a largest error, calibration chooses the types; leave out {}",
         options.quantize.empty() ? "the precision" : "quantisation");
}

std::unique_ptr<Graph> calibrate(const Graph& graph, const Target& target,
                                 const CompileOptions& options) {
  if (target.core.processor != Processor::Cpu || target.machine.is_source() ||
      !runs_here(target.machine))
    fail("calibration times the model as machine code on this CPU, so it can't be for {}",
         quote(options.target));
  if (std::ranges::none_of(graph.outputs(),
                           [](const NamedValue& x) { return is_float(x.value.dtype()); }))
    fail(
        "the model gives only integers, and no sample shows how near they are to changing; to "
        "calibrate it, add its scores as an output");
  return Calibrator(graph, target, options).run();
}

}  // namespace ingot
