#include "driver/external_weights.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/artifact_file.hpp"
#include "runtime/embedded/weights.hpp"

namespace ingot {
namespace {

using embedded::WeightsHeader;

std::string bytes_of_record(const auto& record) {
  return {reinterpret_cast<const char*>(&record), sizeof record};
}

/// The piece lies at `offset` in the file, after all that have been sampled.
void take_samples(embedded::ExpectedWeights& expected, uint64_t offset, std::string_view piece) {
  const uint64_t stretch = expected.header.file_bytes / std::size(expected.samples) + 1;
  while (!piece.empty()) {
    const std::string_view inside = piece.substr(0, stretch - offset % stretch);
    if (const size_t last = inside.find_last_not_of('\0'); last != std::string_view::npos) {
      embedded::WeightsSample& sample = expected.samples[offset / stretch];
      const size_t size = std::min(last + 1, sizeof sample.bytes);
      sample = {.offset = offset + last + 1 - size, .size = size};
      inside.copy(sample.bytes, size, last + 1 - size);
    }
    offset += inside.size();
    piece.remove_prefix(inside.size());
  }
}

}  // namespace

ExternalWeights frame_external_weights(Executable::State& state) {
  int64_t bytes = 0;
  for (const Variant& variant : state.variants) bytes += emit::room_for_weights(variant.programs);
  embedded::ExpectedWeights expected{.header = {.file_bytes = sizeof(WeightsHeader) + bytes}};
  emit::Hasher hasher;
  uint64_t offset = sizeof(WeightsHeader);
  stream_weights(state, [&](std::string_view piece) {
    take_samples(expected, offset, piece);
    hasher.extend(std::as_bytes(std::span(piece)));
    offset += piece.size();
  });
  std::ranges::copy(hasher.digest(), expected.header.digest);
  return {{bytes_of_record(expected.header), bytes}, bytes_of_record(expected)};
}

std::optional<IntactWeights> check_external_weights(const std::filesystem::path& artifact) {
  const MappedFile library(artifact);
  if (!with_context([&] { return printable(artifact.string()); },
                    [&] { return read_artifact_file(library.bytes()).has_external_weights; }))
    return std::nullopt;
  std::error_code unnamed;
  const auto path = canonical(artifact, unnamed).replace_extension(embedded::kWeightsSuffix);
  const std::string name = quote(path.string());
  const MappedFile file(path);
  WeightsHeader header{};
  const std::string_view start = file.text().substr(0, sizeof header);
  if (start.size() < sizeof header || !start.starts_with(header.magic) ||
      library.text().find(start) == std::string_view::npos)
    fail("{} is not the file that was written with {}", name, quote(artifact.string()));
  std::memcpy(&header, start.data(), sizeof header);
  if (header.version != WeightsHeader().version) {
    fail("{} has version {}, whose hash this Ingot can't check; compile the model again", name,
         header.version);
  }
  const emit::Digest digest = emit::Hasher().extend(file.bytes().subspan(sizeof header)).digest();
  if (!std::ranges::equal(digest, header.digest))
    fail("{} is damaged or only partly copied: its hash has changed; copy it again", name);
  return IntactWeights{path, digest};
}

}  // namespace ingot
