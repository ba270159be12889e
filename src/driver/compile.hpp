// Runs pipelines over imported functions, and makes their machine code.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "driver/pipeline.hpp"
#include "import/interface/import.hpp"
#include "kernels/definition.hpp"

namespace ingot {

/// An artifact's functions as they are compiled for one machine.
struct Variant {
  loops::Programs programs;
  Machine machine;
  /// None for C, which is written when its symbol is known.
  std::vector<emit::Object> objects;
  /// Of the kernels for a GPU, in the order in which its driver is offered them.
  std::vector<std::string> images;
};

struct Executable::State {
  /// The model's file, if it has one.
  std::filesystem::path source;
  std::vector<ParameterFile> parameters;
  /// The best first.
  std::vector<Variant> variants;
  /// In their place, a library that is linked already.
  std::string linked;

  /// Loading the executable replaces the tensors of its weights; see `move_to_file`.
  std::mutex weights_mutex;
  std::mutex jit_mutex;
  std::shared_ptr<Module> jitted;
};

/// Everything after the import. Each pipeline gives a variant.
Executable compile(const ImportedFunctions& functions, const std::vector<Pipeline>& pipelines,
                   const CompileOptions& options, const std::filesystem::path& source);
Executable compile(const Graph& graph, const Pipeline& pipeline, const CompileOptions& options = {},
                   const std::filesystem::path& source = {});
Executable compile(const Graph& graph, const Target& target, const CompileOptions& options = {},
                   const std::filesystem::path& source = {});

/// Users' kernels, each as a function of its name.
Executable compile(const std::vector<kernels::Definition>& definitions,
                   const CompileOptions& options);

}  // namespace ingot
