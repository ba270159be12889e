#include "verify/activations.hpp"

#include "base/vectors.hpp"
#include "formats/npy.hpp"
#include "formats/npz.hpp"
#include "formats/safetensors.hpp"
#include "verify/closeness.hpp"
#include "verify/part.hpp"
#include "verify/reference.hpp"

namespace ingot::verify {
namespace {

/// Tensors are compared in batches of about this many elements, each in runs of its own.
constexpr int64_t kBatchElements = int64_t{1} << 25;
constexpr size_t kExampleNames = 3;

std::string examples(const Names& names) {
  if (names.empty()) return "none";
  return fmt::format("{}{}", fmt::join(transformed(part(names, 0, kExampleNames), quote), ", "),
                     names.size() > kExampleNames ? "..." : "");
}

/// Another system draws other numbers, so its own draws take the place of the interpreter's.
struct TheirDraws {
  TheirDraws(const Model& model, const Activations& activations) {
    for (const ModelNode& node : model.nodes()) {
      const bool is_cut_off =
          std::ranges::any_of(node.reads, [&](auto name) { return unknown.contains(name); });
      if (!node.draws && !is_cut_off) continue;
      for (const std::string_view name : node.writes) {
        const auto found = activations.find(name);
        found != activations.end() && model.find(name) ? void(known.emplace(name, found->second))
                                                       : void(unknown.insert(name));
      }
    }
  }

  Part::Given known;
  std::set<std::string_view> unknown;
};

void compare_batch(const Model& model, const Names& names, const Activations& activations,
                   const TheirDraws& draws, ActivationReport& report) {
  const auto [graph, inputs] = Part(model, names, draws.known).import();
  Reference reference(*graph, inputs);
  for (int k = 0; k < names.size(); ++k) {
    const Tensor& theirs = activations.find(names[k])->second;
    const TensorType own = type_of(reference.outputs()[k]);
    if (type_of(theirs) != own)
      report.mismatches.push_back({std::string(names[k]), type_of(theirs), own});
    if (report.first) continue;
    report.first = reference.compare(k, theirs, Source::OtherSystem);
    report.first ? void(report.first->node = model.origin(names[k])) : void(++report.agreeing);
  }
}

}  // namespace

Activations read_activations(const std::filesystem::path& path) {
  const MappedFile file(path);
  const bool is_numpy = file.text().starts_with("PK\3\4") || file.text().starts_with("PK\5\6") ||
                        looks_like_npy(file.bytes());
  if (!is_numpy && !looks_like_safetensors(file.bytes())) {
    fail("{} is neither a .npz nor a safetensors file", quote(path.string()));
  }
  Activations activations;
  // An empty tensor stands for one that can't be read, and is a mismatch if the model has its name.
  const auto unread = [&](const std::string& name, const std::string& /*type*/) {
    activations.emplace(name, Tensor(DType::U8, {0}));
  };
  for (auto& [name, tensor] : is_numpy ? read_npz(path) : read_safetensors(path, unread)) {
    activations.emplace(std::move(name), std::move(tensor));
  }
  return activations;
}

void check_activation_names(const ModelFile& file, const Activations& activations) {
  Names computed;
  for (const ModelNode& node : file.nodes()) computed = joined(std::move(computed), node.writes);
  if (std::ranges::any_of(computed, [&](auto name) { return activations.contains(name); })) return;
  fail(
      "none of the activations is a tensor that the model computes; key them by the names of its "
      "nodes' outputs, which are {}, and not {}",
      examples(computed),
      examples(transformed(activations, [](const auto& x) { return std::string_view(x.first); })));
}

ActivationReport compare_activations(const Model& model, const Activations& activations) {
  ActivationReport report;
  for (const auto& [name, tensor] : activations) {
    if (!model.find(name)) report.unmatched.push_back(name);
  }
  const TheirDraws draws(model, activations);
  Names batch;
  int64_t elements = 0;
  for (const ModelTensor& tensor : model.tensors()) {
    const auto found = activations.find(tensor.name);
    if (found == activations.end()) continue;
    ++report.matched;
    if (draws.known.contains(tensor.name)) {
      report.drawn.emplace_back(tensor.name);
      continue;
    }
    if (elements > kBatchElements) {
      compare_batch(model, std::exchange(batch, {}), activations, draws, report);
      elements = 0;
    }
    batch.push_back(tensor.name);
    elements += found->second.size();
  }
  if (!batch.empty()) compare_batch(model, batch, activations, draws, report);
  return report;
}

}  // namespace ingot::verify
