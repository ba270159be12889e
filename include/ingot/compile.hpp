#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ingot/module.hpp"
#include "ingot/tensor.hpp"

namespace ingot {

/// A fixed size, or the name of one that is chosen at run time. Equal names are equal sizes.
using DimSpec = std::variant<int64_t, std::string>;

class CustomOperator;
using CustomOperators = std::vector<std::shared_ptr<const CustomOperator>>;

/// Loads a library that `ingot op build` wrote. It stays loaded while any of its operators lives.
CustomOperators load_operators(const std::filesystem::path& library);

/// What quantisation did to one weight.
struct QuantizedWeight {
  /// The node that uses it.
  std::string node;
  int64_t old_bytes;
  int64_t new_bytes;
  /// The norm of its error over its own. NaN if weights are bound later.
  double error;
};

/// Real values of one input, for calibration. They are read one at a time, and several times over.
struct Samples {
  int64_t count = 0;
  std::function<Tensor(int64_t sample)> read;
};

/// The arrays of a .npz file by name, each with a first axis that counts the samples.
std::map<std::string, Samples> open_samples(const std::filesystem::path& path);

/// What calibration chose. Errors are relative L2 errors, of the output where that is largest.
struct Calibration {
  struct Layer {
    std::string node;
    /// Of its weights.
    DType type;
  };

  std::vector<Layer> layers;
  /// So many samples had no part in the choice, and this is the largest error among them.
  int64_t held_back = 0;
  double error = 0;
  /// Over the model in float32, on one thread.
  double speedup = 1;
  /// All layers were to be in int8, with fixed scales. The model was then not timed.
  bool is_static = false;

  /// All that in a few sentences.
  std::string str() const;
};

/// The processes that share a model's work, and which of them the code is for.
struct Mesh {
  /// Those that Open MPI's mpirun started, or else this one alone. One of several processes that
  /// another launcher started gets a UserError.
  static Mesh world();

  int size = 1;
  int rank = 0;
};

/// An .irpa or a safetensors file, with weights that a module of MLIR names.
struct ParameterFile {
  /// It may be empty.
  std::string scope;
  std::filesystem::path path;
};

struct CompileOptions {
  /// "host" (or "llvm"), "x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64", "c", "cuda", "opencl" or
  /// "auto"; docs/targets.md has all. Several, with commas between, give one artifact that picks
  /// the best when it is loaded.
  std::string target = "host";
  /// Replaces the shapes that the model declares for these inputs.
  std::map<std::string, std::vector<DimSpec>> input_shapes;
  /// Turns these inputs into constants.
  std::map<std::string, Tensor> constants;
  /// Optional rewrites to leave out, by name.
  std::vector<std::string> disabled_passes;
  /// If not empty, a folder that receives the program's text after each stage.
  std::filesystem::path dump_to;
  /// Called on the compiling thread as each stage starts. It may throw to stop the compile.
  std::function<void(std::string_view stage)> on_stage;
  /// If positive, about so long is spent on timing other schedules. The best are kept in the cache,
  /// for this and later compiles of the model.
  double tune_seconds = 0;
  /// A node that is no standard operator binds to the one of these that has its name.
  CustomOperators operators;
  /// "int8" or "int4" stores large weights in about so many bits, with a scale for each 32. What
  /// they are multiplied by is then rounded to int8 in the same way. With `calibrate`, "int8" gives
  /// weights and activations fixed scales instead, and the layers pass bytes to one another.
  std::string quantize;
  std::function<void(const QuantizedWeight&)> on_quantized;
  /// Gets what the user should know, such as that an operator stays on the host.
  std::function<void(const std::string&)> on_note;
  /// What a traced function shards is split among these.
  Mesh mesh;
  /// A session fills this in, with the numbers of the guesses about ranks and sizes that failed.
  std::set<int> wrong_guesses;
  /// The name of a mask [sequences, positions]. Positions where that input is 0 are not computed,
  /// and are zeros in the outputs.
  std::string unpad;
  /// With "bf16", products with constant weights take bfloat16 operands where that is faster.
  std::string precision;
  /// With samples of each input, layers take the fastest types that keep the outputs' relative L2
  /// error within `max_error`.
  std::map<std::string, Samples> calibrate;
  std::optional<double> max_error;
  std::function<void(const Calibration&)> on_calibrated;
  /// Results then have the same bits on each target that takes this, and in any batch.
  bool reproducible = false;
  std::vector<ParameterFile> parameters;
};

struct ExportOptions {
  /// The artifact exports the C function `ingot_<name>`. By default it is the file's stem, with
  /// an underscore for each byte that C doesn't allow in a name.
  std::string name;
  /// If not empty, a folder that keeps the object files, or the C source.
  std::filesystem::path workspace_dir;
  /// The weights go into a file beside the library, which has its stem and ends in .weights.
  bool external_weights = false;
};

/// A compiled model. Copies share it, and threads may use it at once.
class Executable {
 public:
  struct State;
  explicit Executable(std::shared_ptr<State> state) : state_(std::move(state)) {}

  /// Loads the model into this process. Each call gives the same module, until `force_recompile`.
  std::shared_ptr<Module> jit(bool force_recompile = false) const;

  using Function = std::function<std::vector<Tensor>(const std::vector<Tensor>& arguments)>;
  /// A function of the module that `jit` gives now. It keeps that module loaded.
  Function operator[](const std::string& name) const;

  /// Loads the model into this process as a new module.
  std::shared_ptr<Module> load(const ModuleOptions& options) const;

  /// Writes the shared library, and its C header beside it. A failure leaves both as they were.
  /// For the target "c", a name that ends in .c gets the source instead.
  void export_library(const std::filesystem::path& path, const ExportOptions& options = {}) const;

  /// The bytes of the shared library, which exports `ingot_model`.
  std::string library() const;

  /// From such bytes, as another process made them. They are code: take only those you trust.
  static Executable from_library(std::string bytes);

  /// The JSON that the artifact carries.
  std::string description() const;

  /// Opaque, but to Ingot's own tools.
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

/// Compiles the model in a file. Its format is told from its content.
Executable compile(const std::filesystem::path& model, const CompileOptions& options = {});

/// Compiles a model held in memory. It can't refer to external data.
Executable compile(std::span<const std::byte> model, const CompileOptions& options = {});

}  // namespace ingot
