#include "ingot/nn/weights.hpp"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/confined_path.hpp"
#include "base/file.hpp"
#include "formats/gguf.hpp"
#include "formats/npz.hpp"
#include "formats/safetensors.hpp"
#include "graph/eval/interpreter.hpp"
#include "nn/tracing.hpp"
#include "ops/quantized/gguf_blocks.hpp"

namespace ingot::nn {

struct WeightStore::Entry {
  Tensor stored;
  /// If that is bytes, the blocks that they make.
  const GgufType* blocks = nullptr;
  /// One of a type that Ingot lacks has only this.
  std::string unknown_type;
};

namespace {

namespace fs = std::filesystem;
using Tensors = std::map<std::string, WeightStore::Entry>;

/// The files that an index names, each with the tensors that it should hold.
std::map<std::string, std::vector<std::string>> read_index(const fs::path& path) {
  const auto index = nlohmann::json::parse(MappedFile(path).text(), nullptr, false);
  if (!index.contains("weight_map") || !index.at("weight_map").is_object())
    fail("{} is not JSON with a \"weight_map\"", quote(path.string()));
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto& entry : index.at("weight_map").items()) {
    const std::string file = entry.value().is_string() ? entry.value() : "";
    if (file.empty() || fs::path(file).filename() != file)
      fail("{} must name a file beside it for {}", quote(path.string()), quote(entry.key()));
    shards[file].push_back(entry.key());
  }
  return shards;
}

fs::path file_in(const fs::path& folder) {
  std::vector<fs::path> indexes;
  std::vector<fs::path> files;
  std::error_code unreadable;
  for (const fs::path& path : fs::directory_iterator(folder, unreadable)) {
    if (path.string().ends_with(".safetensors.index.json")) indexes.push_back(path);
    if (path.extension() == ".safetensors") files.push_back(path);
  }
  if (contains(files, folder / "model.safetensors")) return folder / "model.safetensors";
  const std::vector<fs::path>& found = indexes.empty() ? files : indexes;
  if (found.empty()) fail("{} has no safetensors files", quote(folder.string()));
  if (found.size() != 1)
    fail("{} has {} safetensors files, and no index; name a file", quote(folder.string()),
         files.size());
  return found[0];
}

Tensors mapped_tensors(const fs::path& path) {
  Tensors tensors;
  const auto note = [&](const std::string& name, const std::string& type) {
    tensors[name].unknown_type = type;
  };
  for (const auto& [name, tensor] : read_safetensors(path, note)) tensors[name].stored = tensor;
  return tensors;
}

fs::path shard_beside(const fs::path& index, const std::string& name) {
  std::error_code missing;
  const fs::path folder = fs::canonical(fs::absolute(index).parent_path(), missing);
  const fs::path file = fs::canonical(folder / name, missing);
  if (!missing && !belongs_to_model(file, folder))
    fail("the shard {} is a link to {}, outside the folder of {}; copy the file there", quote(name),
         quote(file.string()), quote(index.string()));
  return index.parent_path() / name;
}

Tensors tensors_of(const Gguf& file) {
  Tensors tensors;
  for (const auto& [name, x] : file.tensors) {
    const GgufType& type = *x.type;
    tensors[name] = {x.stored, type.plain ? nullptr : &type,
                     std::string(type.plain || can_dequantize(type) ? "" : type.name)};
  }
  return tensors;
}

Tensors read_tensors(const fs::path& path) {
  if (is_gguf_file(path)) return tensors_of(read_gguf(path));
  std::error_code missing;
  if (fs::is_directory(path, missing)) return read_tensors(file_in(path));
  Tensors tensors;
  if (path.extension() == ".npz") {
    for (const auto& [name, tensor] : read_npz(path)) tensors[name].stored = tensor;
    return tensors;
  }
  if (path.extension() != ".json") return mapped_tensors(path);
  for (const auto& [file, names] : read_index(path)) {
    Tensors shard = mapped_tensors(shard_beside(path, file));
    for (const std::string& name : names) {
      if (!shard.contains(name))
        fail("{} puts {} in {}, which lacks it", quote(path.string()), quote(name), quote(file));
      tensors[name] = shard[name];
    }
  }
  return tensors;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<int> row = sequence(0, b.size() + 1);
  for (const char letter : a) {
    int diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j)
      diagonal = std::exchange(
          row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])}));
  }
  return row.back();
}

std::string suggest(const Tensors& tensors, std::string_view name) {
  constexpr size_t kLongestCompared = 256;
  constexpr size_t kSuggestions = 3;
  std::set<std::pair<size_t, std::string>> nearest;
  for (const auto& [other, tensor] : tensors) {
    // A prefix that is left out, or one too many, is the most common slip.
    const bool differs_by_prefix =
        other.ends_with(fmt::format(".{}", name)) || name.ends_with("." + other);
    nearest.emplace(differs_by_prefix ? 0
                                      : edit_distance(name.substr(0, kLongestCompared),
                                                      other.substr(0, kLongestCompared)),
                    quote(other));
    if (nearest.size() > kSuggestions) nearest.erase(std::prev(nearest.end()));
  }
  return nearest.empty()
             ? "the store is empty"
             : fmt::format(
                   "the nearest names are {}",
                   fmt::join(transformed(nearest, [](const auto& x) { return x.second; }), ", "));
}

}  // namespace

WeightStore::WeightStore(std::map<std::string, Tensor> tensors) {
  Tensors entries;
  for (auto& [name, tensor] : tensors) entries[name].stored = std::move(tensor);
  tensors_ = std::make_shared<const Tensors>(std::move(entries));
}
WeightStore::WeightStore(const Gguf& file)
    : tensors_(std::make_shared<const Tensors>(tensors_of(file))) {}
WeightStore::WeightStore(const fs::path& path)
    : tensors_(std::make_shared<const Tensors>(read_tensors(path))) {}

WeightStore WeightStore::operator[](const std::string& name) const {
  WeightStore inner = *this;
  if (!name.empty()) inner.prefix_ += name + ".";
  return inner;
}

bool WeightStore::contains(const std::string& name) const {
  const std::string inner = prefix_ + name + ".";
  const auto next = tensors_->lower_bound(inner);
  return tensors_->contains(prefix_ + name) ||
         (next != tensors_->end() && next->first.starts_with(inner));
}

int WeightStore::count() const {
  int count = 0;
  while (contains(std::to_string(count))) ++count;
  return count;
}

std::vector<std::string> WeightStore::names() const {
  std::vector<std::string> names;
  for (auto x = tensors_->lower_bound(prefix_);
       x != tensors_->end() && x->first.starts_with(prefix_); ++x)
    names.push_back(x->first.substr(prefix_.size()));
  return names;
}

const WeightStore::Entry& WeightStore::find(const std::string& full_name) const {
  if (!tensors_->contains(full_name))
    fail("there is no tensor {}; {}", quote(full_name), suggest(*tensors_, full_name));
  const Entry& found = tensors_->at(full_name);
  if (!found.unknown_type.empty())
    fail("the tensor {} has the type {}, which is not supported", quote(full_name),
         quote(found.unknown_type));
  return found;
}

std::string WeightStore::stored_type(const std::string& name) const {
  const auto found = tensors_->find(prefix_ + name);
  if (found != tensors_->end() && !found->second.unknown_type.empty())
    return found->second.unknown_type;
  const auto& [stored, blocks, unknown_type] = find(prefix_ + name);
  return fmt::format("{}[{}]{}{}", short_name(stored.dtype()), fmt::join(stored.shape(), ","),
                     blocks ? " of " : "", blocks ? blocks->name : "");
}

Tensor WeightStore::tensor(const std::string& name) const {
  const Entry& entry = find(prefix_ + name);
  if (!entry.blocks) return entry.stored;
  Graph graph;
  const Value bytes = graph.add_input("bytes", {DType::U8, sizes_of(Shape(entry.stored).dims())});
  graph.add_output("reals", dequantize_gguf(bytes, *entry.blocks));
  return interpret(graph, std::array{entry.stored})[0];
}

Tensor WeightStore::tensor_for(const std::string& full_name, const Shape& shape) const {
  Tensor found = find(full_name).stored;
  if (Shape(found) != shape.tagged(Tags(shape.rank())))
    fail("the weight {} is {}, but the model takes {}", quote(full_name), Shape(found), shape);
  return found;
}

Array WeightStore::weight(const std::string& name, const Tags& tags) const {
  const Entry& entry = find(prefix_ + name);
  const Array stored =
      nn::weight(prefix_ + name, with_context([&] { return "the weight " + quote(prefix_ + name); },
                                              [&] { return Shape(entry.stored).tagged(tags); }));
  return entry.blocks ? in_blocks(stored, *entry.blocks) : stored;
}

}  // namespace ingot::nn
