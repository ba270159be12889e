// What `verify` needs of a model's file, whatever its format.
#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include "base/file.hpp"
#include "import/interface/declarations.hpp"
#include "import/interface/excerpt.hpp"
#include "import/interface/import.hpp"

namespace ingot::verify {

using Names = std::vector<std::string_view>;

/// A node of the main graph. With its subgraphs, if it has any, it counts as one.
struct ModelNode {
  Origin origin;
  Names reads;
  Names writes;
  /// It is, or holds, a random operator. A Model finds that out.
  bool draws = false;
};

class ModelFile {
 public:
  static std::unique_ptr<ModelFile> open(const std::filesystem::path& path);
  virtual ~ModelFile() = default;

  virtual Declarations declarations() const = 0;
  /// Each after those that it reads from, and otherwise in the file's order.
  virtual std::vector<ModelNode> nodes() const = 0;
  /// The model's first call. The names that `on_tensor` gets last as long as this.
  virtual std::shared_ptr<const Graph> import(ImportOptions options) const = 0;
  /// The bytes of a model in the same format.
  virtual std::string encode(const Excerpt& excerpt) const = 0;
  virtual bool can_name_sizes() const = 0;
  virtual std::string_view extension() const = 0;

  /// A model, its inputs, and the outputs that it should give.
  std::array<std::string, 3> reproducer_files() const {
    return {"model" + std::string(extension()), "inputs.npz", "expected.npz"};
  }
};

std::unique_ptr<ModelFile> open_onnx(std::shared_ptr<const MappedFile> file,
                                     std::filesystem::path folder);
std::unique_ptr<ModelFile> open_tflite(std::shared_ptr<const MappedFile> file);
std::unique_ptr<ModelFile> open_mlir(std::shared_ptr<const MappedFile> file);

}  // namespace ingot::verify
