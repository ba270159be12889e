#include "formats/safetensors.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "formats/file_kind.hpp"
#include "formats/npy.hpp"

namespace ingot {
namespace {

using nlohmann::json;

constexpr size_t kLengthBytes = 8;
/// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

constexpr auto kSafetensorsTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"BOOL", DType::Bool},
    {"I8", DType::I8},
    {"I16", DType::I16},
    {"I32", DType::I32},
    {"I64", DType::I64},
    {"U8", DType::U8},
    {"U16", DType::U16},
    {"U32", DType::U32},
    {"U64", DType::U64},
    {"F16", DType::F16},
    {"BF16", DType::BF16},
    {"F32", DType::F32},
    {"F64", DType::F64},
    {"F8_E4M3", DType::F8E4M3FN},
    {"F8_E5M2", DType::F8E5M2},
    {"F8_E8M0", DType::F8E8M0FNU},
});

/// A tensor, and where its bytes lie after the header.
struct Placed {
  std::string name;
  /// None if its type is unknown.
  std::optional<Tensor> tensor;
  std::pair<size_t, size_t> extent;
};

std::optional<DType> stored_type(const std::string& name, const json& entry,
                                 const OnUnknownType& on_unknown_type) {
  const auto field = entry.find("dtype");
  if (field == entry.end() || !field->is_string()) fail("it has no \"dtype\"");
  const auto& given = field->get_ref<const std::string&>();
  for (const auto& [known, type] : kSafetensorsTypes) {
    if (given == known) return type;
  }
  if (!on_unknown_type) fail("the type {} is not supported", quote(given));
  on_unknown_type(name, given);
  return std::nullopt;
}

std::vector<int64_t> whole_numbers(const json& entry, const char* key) {
  const auto field = entry.find(key);
  const auto is_whole = [](const json& x) {
    return x.is_number_unsigned() && x.get<uint64_t>() <= INT64_MAX;
  };
  if (field == entry.end() || !field->is_array() ||
      !std::all_of(field->begin(), field->end(), is_whole)) {
    fail("its \"{}\" must be a list of whole numbers", key);
  }
  return field->get<std::vector<int64_t>>();
}

Placed place_tensor(const std::string& name, const json& entry, std::span<const std::byte> data,
                    const std::shared_ptr<const MappedFile>& file,
                    const OnUnknownType& on_unknown_type) {
  const std::optional<DType> type = stored_type(name, entry, on_unknown_type);
  const std::vector<int64_t> shape = whole_numbers(entry, "shape");
  if (shape.size() > kMaxRank) fail("a rank of {} is past the limit of {}", shape.size(), kMaxRank);
  const std::vector<int64_t> offsets = whole_numbers(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    fail("its \"data_offsets\" must be a start and an end");
  }
  if (offsets[1] > data.size()) {
    fail("it ends at byte {}, and the file has {} bytes of data; it may be truncated", offsets[1],
         data.size());
  }
  const auto bytes = data.subspan(offsets[0], offsets[1] - offsets[0]);
  const std::pair<size_t, size_t> extent(offsets[0], offsets[1]);
  if (!type) return {name, std::nullopt, extent};
  const Tensor mapped(*type, shape, bytes.data(), file);
  const bool is_usable = mapped.byte_size() == bytes.size() && type != DType::Bool &&
                         reinterpret_cast<uintptr_t>(bytes.data()) % size_of(*type) == 0;
  return {name, is_usable ? mapped : decode_raw(*type, shape, bytes), extent};
}

void check_metadata(const json& metadata) {
  const auto is_text = [](const json& x) { return x.is_string(); };
  if (!metadata.is_null() &&
      !(metadata.is_object() && std::all_of(metadata.begin(), metadata.end(), is_text))) {
    fail("its \"__metadata__\" must map text to text");
  }
}

std::vector<NamedTensor> decode_safetensors(const std::shared_ptr<const MappedFile>& file,
                                            const OnUnknownType& on_unknown_type) {
  if (!looks_like_safetensors(file->bytes())) {
    const std::optional<FileKind> other = other_kind_of(file->text());
    fail("it is {}not a safetensors file", other ? fmt::format("{}, and ", other->what) : "");
  }
  uint64_t length = 0;
  std::memcpy(&length, file->bytes().data(), kLengthBytes);
  if (length > kMaxHeaderBytes) fail("its header of {} bytes is past the limit of 100 MB", length);
  if (length > file->bytes().size() - kLengthBytes) fail("it is truncated inside its header");
  const json header = json::parse(file->text().substr(kLengthBytes, length), nullptr, false);
  if (!header.is_object()) fail("it is damaged: its header is not JSON");

  const auto data = file->bytes().subspan(kLengthBytes + length);
  std::vector<Placed> tensors;
  for (const auto& item : header.items()) {
    if (item.key() == "__metadata__") {
      check_metadata(item.value());
      continue;
    }
    tensors.push_back(with_context(
        [&] { return "tensor " + quote(item.key()); },
        [&] { return place_tensor(item.key(), item.value(), data, file, on_unknown_type); }));
  }

  // The tensors must cover the data exactly. A name that occurs twice leaves a gap.
  std::ranges::stable_sort(tensors, {}, &Placed::extent);
  std::vector<NamedTensor> result;
  size_t covered = 0;
  for (const auto& [name, tensor, extent] : tensors) {
    if (extent.first < covered) fail("it is damaged: {} overlaps another tensor", quote(name));
    if (extent.first > covered) break;
    covered = extent.second;
    if (tensor) result.push_back({name, *tensor});
  }
  if (covered != data.size()) fail("it is damaged: no tensor has byte {} of its data", covered);
  return result;
}

}  // namespace

bool looks_like_safetensors(std::span<const std::byte> bytes) {
  return bytes.size() > kLengthBytes && bytes[kLengthBytes] == std::byte{'{'};
}

std::vector<NamedTensor> read_safetensors(const std::filesystem::path& path,
                                          const OnUnknownType& on_unknown_type) {
  const auto file = std::make_shared<const MappedFile>(path);
  return with_context([&] { return printable(path.string()); },
                      [&] { return decode_safetensors(file, on_unknown_type); });
}

}  // namespace ingot
