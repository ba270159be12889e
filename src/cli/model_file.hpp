// The file on the command line: a model to compile, or an artifact.
#pragma once

#include <filesystem>
#include <functional>

#include "cli/commands.hpp"
#include "formats/input_shapes.hpp"
#include "import/interface/declarations.hpp"
#include "ingot/compile.hpp"

namespace ingot::cli {

/// Told from the content.
bool is_artifact(const ModelFlags& flags);

/// The inputs and outputs of a model's "main".
Declarations declared_in(const std::string& file);

/// For an artifact, which these would not change. `--input-shapes` is left to the caller.
void refuse_compile_flags(const ModelFlags& flags);

InputShapes input_shapes(const ModelFlags& flags);
/// With the target that `--device` stands for, unless they name one.
ModelFlags for_device(ModelFlags flags, const std::string& device);
/// Refuses code for another device than the one that was asked for.
void check_device(DeviceKind kind, const std::string& device, std::string_view what);

ModuleOptions module_options(const CallFlags& flags);
CompileOptions compile_options(const ModelFlags& flags);

/// Compiles the model, and counts what `use` does with it as part of the compile.
void compile_model(const ModelFlags& flags, const std::function<void(const Executable&)>& use);

/// Fails now, and not after a long compile, if `path` can't be written or is the model itself.
void check_output_path(const std::filesystem::path& path, const ModelFlags& flags);

}  // namespace ingot::cli
