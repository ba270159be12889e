#include "session/model_source.hpp"

#include <vector>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "driver/compile.hpp"
#include "import/mlir/import.hpp"
#include "import/onnx/external_data.hpp"
#include "session/cache_key.hpp"

namespace ingot {
namespace {

[[noreturn]] void fail_changed_on_disk() {
  fail("the model has changed on disk since it was opened; open it again");
}

}  // namespace

ModelSource::ModelSource(const std::filesystem::path& path) : name_(printable(path.string())) {
  const auto file = std::make_shared<MappedFile>(path);
  bytes_ = file->bytes();
  owner_ = file;
  path_ = std::filesystem::absolute(path);
  stat(path_.c_str(), &status_.emplace());
  digest_ = naming_the_file([&] { return compute_digest(); });
}

ModelSource::ModelSource(std::span<const std::byte> bytes, FilesInMemory files)
    : files_(std::move(files)) {
  copy(bytes);
  digest_ = compute_digest();
}

ModelSource::ModelSource(ImportedFunction function)
    : imported_{std::move(function)}, digest_(digest_of(imported_[0])) {}

void ModelSource::copy(std::span<const std::byte> bytes) {
  const auto held = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  bytes_ = *held;
  owner_ = held;
}

void ModelSource::detach() {
  if (std::exchange(status_, std::nullopt)) copy(bytes_);
}

std::optional<std::filesystem::path> ModelSource::folder() const {
  return path_.empty() ? std::nullopt : std::optional(path_.parent_path());
}

emit::Digest ModelSource::compute_digest() const {
  if (bytes_.size() > kMaxModelBytes)
    fail("it has {} bytes, and a model's file may have {} GiB", bytes_.size(),
         kMaxModelBytes >> 30);
  const auto locations = format_of(bytes_).external_locations(bytes_);
  emit::Hasher hasher;
  hasher.add(bytes_);
  onnx::ExternalData external(folder(), files_);
  for (const std::string_view location : locations) {
    try {
      hasher.add(external.file_at(location).bytes);
    } catch (const UserError&) {
      // The import will say which tensor needs the file.
      hasher.add("");
    }
  }
  return hasher.digest();
}

bool ModelSource::is_resized() const {
  struct stat now{};
  return status_ && stat(path_.c_str(), &now) == 0 && now.st_dev == status_->st_dev &&
         now.st_ino == status_->st_ino && now.st_size != status_->st_size;
}

ImportedFunctions ModelSource::import(const CompileOptions& options) const {
  if (options.on_stage) options.on_stage("import");
  if (!options.parameters.empty() && (!imported_.empty() || !mlir::looks_like_model(bytes_)))
    fail("files of parameters are for MLIR, and this model holds its own weights");
  if (!imported_.empty()) return imported_;
  // Reading the mapping past a shortened file's end would crash.
  if (is_resized()) fail_changed_on_disk();
  return format_of(bytes_).import(bytes_, owner_,
                                  {.input_shapes = options.input_shapes,
                                   .constants = options.constants,
                                   .folder = folder(),
                                   .operators = options.operators,
                                   .widens_halves = !find_target(options).core.is_gpu(),
                                   .wrong_guesses = options.wrong_guesses,
                                   .files = files_,
                                   .parameters = options.parameters});
}

Executable ModelSource::compile(const CompileOptions& options, const Choices& choices) const {
  const Target own = find_target(options);
  Chooser chooser{choices};
  const auto pipelines = transformed(find_targets(options), [&](const Target& x) {
    return standard_pipeline(
        x, x.machine.required_features == own.machine.required_features ? &chooser : nullptr);
  });
  return ingot::compile(import(options), pipelines, options, path_);
}

std::shared_ptr<Module> ModelSource::load(const CompileOptions& options, const Choices& choices,
                                          const ModuleOptions& module_options) const {
  Chooser chooser{choices};
  const Pipeline pipeline = standard_pipeline(find_target(options), &chooser);
  const Executable executable = ingot::compile(import(options), {pipeline}, options, path_);
  if (options.on_stage) options.on_stage("link");
  std::shared_ptr<Module> module = executable.load(module_options);
  // Weights are read from the files to the last, and the result will be filed under the digest.
  if (imported_.empty() && (is_resized() || compute_digest() != digest_)) fail_changed_on_disk();
  return module;
}

}  // namespace ingot
