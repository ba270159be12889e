#include "verify/part.hpp"

#include <random>

#include "base/vectors.hpp"
#include "driver/formats.hpp"
#include "formats/npz.hpp"
#include "verify/closeness.hpp"

namespace ingot::verify {
namespace {

namespace fs = std::filesystem;

/// Neither Protocol Buffers nor FlatBuffers allow a larger file.
constexpr size_t kMaxModelBytes = INT32_MAX;
/// A zip archive with no members.
constexpr std::array<char, 22> kEmptyNpz{'P', 'K', 5, 6};

/// A hidden folder whose files move up into its parent on `commit`. Otherwise it leaves no trace.
class PendingFolder {
 public:
  explicit PendingFolder(const fs::path& parent)
      : path_(parent / fmt::format(".ingot-{:08x}.tmp", std::random_device()())),
        first_new_(path_) {
    std::error_code ignored;
    for (fs::path up = parent;
         !up.empty() && fs::symlink_status(up, ignored).type() == fs::file_type::not_found;
         up = up.parent_path()) {
      first_new_ = up;
    }
  }
  ~PendingFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
    // Only empty folders go.
    for (fs::path up = path_; up != first_new_ && up.has_parent_path();)
      fs::remove(up = up.parent_path(), ignored);
  }
  PendingFolder(const PendingFolder&) = delete;
  PendingFolder& operator=(const PendingFolder&) = delete;

  const fs::path& path() const { return path_; }

  void commit(std::span<const std::string> names) {
    for (const std::string& name : names) {
      std::error_code error;
      const fs::path target = path_.parent_path() / name;
      fs::rename(path_ / name, target, error);
      if (error) fail("can't write {}: {}", quote(target.string()), error.message());
    }
  }

 private:
  fs::path path_;
  fs::path first_new_;
};

void write_named(const fs::path& path, const std::vector<NamedValue>& ports,
                 const Tensors& tensors) {
  std::vector<NamedTensor> named;
  for (const Tensor& tensor : tensors) named.push_back({ports[named.size()].name, tensor});
  named.empty() ? write_file(path, {kEmptyNpz.data(), kEmptyNpz.size()}) : write_npz(path, named);
}

}  // namespace

Part::Part(const Model& model, const Names& outputs, const Given& known)
    : model_(&model), fixed_sizes_(!model.file().can_name_sizes()) {
  const std::vector<int> all = sequence(0, model.nodes().size());
  NodeSet available(all.begin(), all.end());
  for (const auto& [name, tensor] : known) available.erase(model.writer(name));
  for (const std::string_view name : select(available, outputs)) {
    const Node& source = model.find(name)->value.node();
    const auto* input = source.as<prim::Input>();
    given_[name] = known.contains(name) ? known.at(name)
                   : input              ? model.inputs()[input->position]
                                        : source.as<prim::Constant>()->tensor;
  }
}

Names Part::select(const NodeSet& available, const Names& outputs) {
  outputs_ = outputs;
  std::ranges::sort(outputs_, {}, [&](std::string_view name) { return model_->find(name); });
  nodes_.clear();
  std::set<std::string_view> read;
  for (Names pending = outputs; !pending.empty();) {
    const std::string_view name = pending.back();
    pending.pop_back();
    const int writer = model_->writer(name);
    // Only a tensor can be given.
    if (!available.contains(writer) && model_->find(name)) {
      read.insert(name);
    } else if (nodes_.insert(writer).second) {
      pending = joined(std::move(pending), model_->nodes()[writer].reads);
    }
  }
  Names given(read.begin(), read.end());
  std::erase_if(given,
                [&](std::string_view name) { return nodes_.contains(model_->writer(name)); });
  return given;
}

bool Part::is_input(std::string_view name) const {
  return model_->find(name)->kind == ModelTensor::Kind::FromData;
}

bool Part::has_open_sizes() const {
  return !fixed_sizes_ && std::ranges::any_of(given_, [&](const auto& x) {
    return is_input(x.first) && model_->find(x.first)->value.type() != type_of(x.second);
  });
}

NodeSet Part::ancestors(NodeSet seeds, int steps) const {
  for (NodeSet front = seeds; steps > 0 && !front.empty(); --steps) {
    for (const int node : std::exchange(front, {})) {
      for (const std::string_view name : model_->nodes()[node].reads) {
        const int writer = model_->writer(name);
        if (nodes_.contains(writer) && seeds.insert(writer).second) front.insert(writer);
      }
    }
  }
  return seeds;
}

NodeSet Part::with_sizes(NodeSet nodes) const {
  // Writers come earlier, so going backwards meets those that are added on the way.
  for (auto node = nodes.end(); node != nodes.begin();) {
    for (const std::string_view name : model_->nodes()[*--node].reads) {
      const ModelTensor* tensor = model_->find(name);
      const int writer = model_->writer(name);
      if (tensor && tensor->kind == ModelTensor::Kind::FromSizes && nodes_.contains(writer))
        nodes.insert(writer);
    }
  }
  return nodes;
}

Names Part::leaving(const NodeSet& nodes) const {
  std::set<std::string_view> wanted(outputs_.begin(), outputs_.end());
  for (const int node : nodes_) {
    const Names& reads = model_->nodes()[node].reads;
    if (!nodes.contains(node)) wanted.insert(reads.begin(), reads.end());
  }
  Names names;
  for (const std::string_view name : wanted) {
    if (model_->find(name) && nodes.contains(model_->writer(name))) names.push_back(name);
  }
  return names;
}

Part Part::cut(const NodeSet& nodes, const Names& outputs) const {
  Names written = outputs;
  std::erase_if(written,
                [&](std::string_view name) { return !nodes.contains(model_->writer(name)); });
  Part smaller = *this;
  smaller.given_.clear();
  Names unknown;
  for (const std::string_view name : smaller.select(nodes, written)) {
    const auto known = given_.find(name);
    known == given_.end() ? unknown.push_back(name) : void(smaller.given_.insert(*known));
  }
  if (unknown.empty()) return smaller;

  Part before = *this;
  const Names read = before.select(nodes_, unknown);
  std::erase_if(before.given_,
                [&](const auto& x) { return !std::ranges::binary_search(read, x.first); });
  const Imported imported = before.import();
  for (size_t k = 0; const Tensor& tensor : interpret(*imported.graph, imported.inputs)) {
    smaller.given_[before.outputs_[k++]] = tensor;
  }
  return smaller;
}

Part Part::with_fixed_sizes() const {
  Part fixed = *this;
  fixed.fixed_sizes_ = true;
  return fixed;
}

std::string Part::encode(bool embed_constants) const {
  Excerpt excerpt{{nodes_.begin(), nodes_.end()}};
  for (const auto& [name, tensor] : given_) {
    if (!is_input(name) && embed_constants) {
      excerpt.initializers.push_back({std::string(name), tensor});
    } else {
      const bool is_open = is_input(name) && !fixed_sizes_;
      excerpt.inputs.push_back(
          {name, is_open ? model_->find(name)->value.type() : type_of(tensor)});
    }
  }
  for (const std::string_view name : outputs_)
    excerpt.outputs.push_back({name, model_->find(name)->value.type()});
  return model_->file().encode(excerpt);
}

Part::Imported Part::import() const {
  ImportOptions options{.operators = model_->operators(),
                        .forgets_state = true,
                        .added_seed = model_->seed(),
                        .widens_halves = model_->widens_halves(),
                        .parameters = model_->parameters()};
  for (const auto& [name, tensor] : given_) {
    if (!is_input(name)) options.constants.emplace(name, tensor);
  }
  const auto bytes = std::make_shared<const std::string>(encode(false));
  const auto view = std::as_bytes(std::span(*bytes));
  Imported imported{format_of(view).import(view, bytes, options)[0].graph};
  for (const NamedValue& input : imported.graph->inputs())
    imported.inputs.push_back(given_.at(input.name));
  return imported;
}

void Part::write(const fs::path& folder) const {
  size_t constant_bytes = 0;
  for (const auto& [name, tensor] : given_)
    constant_bytes += is_input(name) ? 0 : tensor.byte_size();
  if (constant_bytes > kMaxModelBytes)
    fail("the reproducer's constants are past the format's limit of 2 GiB");
  const auto [graph, inputs] = import();

  PendingFolder pending(folder);
  make_folder(pending.path());
  const auto names = model_->file().reproducer_files();
  const auto& [model_name, inputs_name, expected_name] = names;
  write_file(pending.path() / model_name, encode(true));
  write_named(pending.path() / inputs_name, graph->inputs(), inputs);
  write_named(pending.path() / expected_name, graph->outputs(), interpret(*graph, inputs));
  pending.commit(names);
}

}  // namespace ingot::verify
