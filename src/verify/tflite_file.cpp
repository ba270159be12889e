#include "base/vectors.hpp"
#include "import/tflite/excerpt.hpp"
#include "import/tflite/import.hpp"
#include "import/tflite/scope.hpp"
#include "verify/model_file.hpp"

namespace ingot::verify {
namespace {

class TfliteFile : public ModelFile {
 public:
  explicit TfliteFile(std::shared_ptr<const MappedFile> file)
      : file_(std::move(file)), model_(tflite::read_model(file_->bytes())) {
    for (const tflite::OperatorEntry& op : main().operators) {
      state_names_.push_back(fmt::format("\nstate after {}", state_names_.size()));
      has_resources_ |= op.name == "VAR_HANDLE" || op.name == "CALL_ONCE";
    }
  }

  Declarations declarations() const override { return tflite::read_declarations(model_); }

  /// An operator that may touch the model's resources reads the state that the last one left.
  std::vector<ModelNode> nodes() const override {
    constexpr auto kStateful =
        std::to_array<std::string_view>({"CALL_ONCE", "ASSIGN_VARIABLE", "IF", "WHILE"});
    std::vector<ModelNode> nodes;
    Names state;
    for (const tflite::OperatorEntry& op : main().operators) {
      ModelNode node{tflite::origin_of(op, main()), names_of(op.inputs), names_of(op.outputs)};
      const bool writes = has_resources_ && contains(kStateful, op.name);
      if (writes || op.name == "READ_VARIABLE") node.reads = joined(node.reads, state);
      if (writes) node.writes = joined(node.writes, state = {state_names_[nodes.size()]});
      nodes.push_back(node);
    }
    return nodes;
  }

  std::shared_ptr<const Graph> import(ImportOptions options) const override {
    options.forgets_state = true;
    return tflite::import_model(model_, file_, options)[0].graph;
  }

  std::string encode(const Excerpt& excerpt) const override {
    return write_excerpt(excerpt, model_);
  }
  bool can_name_sizes() const override { return false; }
  std::string_view extension() const override { return ".tflite"; }

 private:
  const tflite::Subgraph& main() const { return model_.subgraphs[0]; }

  Names names_of(const std::vector<int32_t>& tensors) const {
    Names names;
    for (const int index : tensors) {
      if (index >= 0) names.push_back(main().tensors[index].name);
    }
    return names;
  }

  std::shared_ptr<const MappedFile> file_;
  tflite::Model model_;
  /// One for each operator.
  std::vector<std::string> state_names_;
  bool has_resources_ = false;
};

}  // namespace

std::unique_ptr<ModelFile> open_tflite(std::shared_ptr<const MappedFile> file) {
  return std::make_unique<TfliteFile>(std::move(file));
}

}  // namespace ingot::verify
