// A model that is compiled as its calls need it. docs/cache.md has the rules.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "driver/cache.hpp"
#include "driver/model_source.hpp"
#include "graph/not_static.hpp"
#include "import/onnx/declarations.hpp"
#include "ingot/compile.hpp"

namespace ingot {

struct SessionOptions {
  CompileOptions compile;
  ModuleOptions module;
  /// Called after the last stage of each compile, or of each load from the cache.
  std::function<void()> on_loaded;
};

/// Threads may call it at once.
class Session {
 public:
  /// Compiles the model with its sizes left open, unless it must wait for the inputs.
  Session(ModelSource source, SessionOptions options);

  const onnx::Declarations& declarations() const { return declarations_; }

  /// What a call must give. The outputs are there only if the model could be compiled at once.
  const FunctionInfo& signature() const { return signature_; }
  /// The inputs that have no shape in the signature, because they may have any.
  const std::set<std::string>& shapeless_inputs() const { return shapeless_; }

  struct Call {
    /// What served the call, and the inputs that it wasn't compiled for.
    std::shared_ptr<Module> module;
    std::vector<Tensor> arguments;
    /// In the order of the module's function.
    std::vector<Tensor> outputs;
  };

  /// Takes inputs by name, optional ones included. It keeps none of them.
  Call call(std::span<const NamedTensor> inputs);

 private:
  enum class Sizes : uint8_t {
    AsDeclared,
    /// Open, and not taken to be equal for having one name.
    Unrelated,
    Fixed,
  };

  /// What of a call's inputs goes into the compile.
  struct Specialization {
    Sizes sizes = Sizes::AsDeclared;
    std::set<std::string> constants;

    /// False if it had all that already.
    bool add(const NotStatic& need);
  };

  void read_signature();
  void check_inputs(std::span<const NamedTensor> inputs) const;
  bool names_disagree(std::span<const NamedTensor> inputs) const;
  Call call_specialized(std::span<const NamedTensor> inputs, Sizes sizes);
  CompileOptions options_for(std::span<const NamedTensor> inputs,
                             const Specialization& specialization) const;
  std::shared_ptr<Module> find_or_load(const CompileOptions& options);
  std::shared_ptr<Module> find(const emit::Digest& key);
  std::shared_ptr<Module> load(const CompileOptions& options) const;

  ModelSource source_;
  const SessionOptions options_;
  const Cache cache_;
  onnx::Declarations declarations_;
  FunctionInfo signature_;
  std::set<std::string> shapeless_;
  /// Null if every call needs a specialisation.
  std::shared_ptr<Module> general_;

  /// Held through a compile, so that threads that need the same one wait for it.
  std::mutex loading_;
  /// Guards the rest.
  std::mutex mutex_;
  /// What compiles have asked for so far.
  Specialization needed_;
  /// The most recently used comes first.
  std::list<std::pair<emit::Digest, std::shared_ptr<Module>>> specialized_;
};

}  // namespace ingot
