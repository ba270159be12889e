// From a function of arrays to a model that runs.
#pragma once

#include <functional>
#include <type_traits>
#include <utility>

#include "ingot/nn/array.hpp"
#include "ingot/nn/weights.hpp"

namespace ingot::nn {

/// Anything that takes some arrays, or a vector of them, and gives one or a vector.
class Function {
 public:
  using Call = std::function<Arrays(const Arrays&)>;

  /// It takes from `fewest` to `most` arrays.
  Function(Call call, size_t fewest, size_t most)
      : call(std::move(call)), fewest(fewest), most(most) {}

  template <typename Callable>
    requires(!std::same_as<Callable, Function>)
  Function(Callable callable)
      : Function(adapt(std::move(callable), std::make_index_sequence<0>())) {}

  Call call;
  size_t fewest;
  size_t most;

 private:
  template <typename Callable, size_t... I>
  static Function adapt(Callable callable, std::index_sequence<I...> /*positions*/) {
    if constexpr (std::is_invocable_v<const Callable&, decltype(I, Array())...>) {
      return {[callable](const Arrays& x) { return Arrays{callable(x[I]...)}; }, sizeof...(I),
              sizeof...(I)};
    } else if constexpr (sizeof...(I) < 12) {
      return adapt(std::move(callable), std::make_index_sequence<sizeof...(I) + 1>());
    } else {
      return {[callable](const Arrays& x) { return Arrays{callable(x)}; }, 0, SIZE_MAX};
    }
  }
};

struct Argument {
  Argument(Shape shape) : shape(std::move(shape)) {}
  Argument(std::string name, Shape shape) : name(std::move(name)), shape(std::move(shape)) {}

  /// By default input0, input1 and so on.
  std::string name;
  Shape shape;
};

/// What a function does to arguments of some shapes.
class Trace {
 public:
  struct State;

  Trace(const Function& function, const std::vector<Argument>& arguments);

  const std::vector<Shape>& outputs() const;
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

/// From shapes alone. If it has weights, the artifact has a function "bind" besides "main", and a
/// Model puts the two together.
Executable compile(const Trace& trace, const CompileOptions& options = {});
/// With the weights baked in.
Executable compile(const Trace& trace, const WeightStore& weights,
                   const CompileOptions& options = {});

/// A module and its weights, which are packed once. Threads may call it at once.
class Model {
 public:
  Model(std::shared_ptr<Module> module, const WeightStore& weights);

  /// Takes the traced function's arguments. Those that it assigns to are changed in place.
  std::vector<Tensor> operator()(std::vector<Tensor> arguments) const;

  /// Without those for the weights.
  std::span<const TensorInfo> inputs() const;
  /// Of the weights that it holds, packed or mapped.
  size_t weight_bytes() const;
  Module& module() const { return *module_; }

 private:
  std::shared_ptr<Module> module_;
  std::vector<Tensor> weights_;
};

/// Where models run, and how they are compiled for that.
struct Platform {
  /// "cpu", "cuda" or "opencl". With the target "auto", it is the best that is present.
  std::string device() const;

  /// Compiles from shapes alone, unless the compile cache has the result.
  std::shared_ptr<Module> compile(const Trace& trace) const;
  Model load(const Trace& trace, const WeightStore& weights = {}) const {
    return {compile(trace), weights};
  }

  CompileOptions options{.target = "auto"};
  ModuleOptions module;
};

}  // namespace ingot::nn
