#include "formats/parameters.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "formats/file_kind.hpp"
#include "formats/irpa.hpp"
#include "formats/safetensors.hpp"

namespace ingot {
namespace {

std::string type_text(const Tensor& x) {
  return fmt::format("{}{}{}", fmt::join(x.shape(), "x"), x.shape().empty() ? "" : "x", x.dtype());
}

std::string full_name(const std::string& scope, const std::string& name) {
  return scope.empty() ? quote(name) : fmt::format("{} of the scope {}", quote(name), quote(scope));
}

/// IREE packs integers of a few bits into bytes, from the low end, but gives a boolean a whole one.
int stored_bits(DType type) { return type == DType::Bool ? 8 : std::min(bit_width(type), 8); }

/// `bytes` repeat as often as it takes.
Tensor unpacked(std::span<const std::byte> bytes, DType type, const std::vector<int64_t>& shape) {
  const Tensor result(type, shape);
  const int bits = stored_bits(type);
  const std::span<uint8_t> own = result.elements<uint8_t>();
  for (size_t i = 0; i < own.size(); ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i * bits / 8 % bytes.size()]);
    own[i] = type == DType::Bool ? byte != 0 : byte >> (i * bits % 8) & ((1 << bits) - 1);
  }
  return result;
}

}  // namespace

ParameterStore::ParameterStore(const std::vector<ParameterFile>& files) {
  for (const auto& [scope, path] : files) add(path, scopes_[scope]);
}

void ParameterStore::add(const std::filesystem::path& path, Scope& scope) {
  const auto file = std::make_shared<const MappedFile>(path);
  if (looks_like_irpa(file->bytes())) {
    for (const auto& [name, entry] : with_context([&] { return printable(path.string()); },
                                                  [&] { return read_irpa(file->bytes()); })) {
      const Tensor bytes(DType::U8, {std::ssize(entry.bytes)}, entry.bytes.data(), file);
      scope.emplace(name, Stored{bytes, false, entry.length});
    }
    return;
  }
  if (!looks_like_safetensors(file->bytes())) {
    const std::optional<FileKind> other = other_kind_of(file->text());
    fail("{} is {}neither an .irpa nor a safetensors file", quote(path.string()),
         other ? fmt::format("{}, and ", other->what) : "");
  }
  const auto note_unknown = [&](const std::string& name, const std::string& type) {
    scope.emplace(name, Stored{{}, true, 0, type});
  };
  for (const auto& [name, tensor] : read_safetensors(path, note_unknown))
    scope.emplace(name, Stored{tensor, true, tensor.byte_size()});
}

Tensor ParameterStore::convert(const Stored& stored, const Tensor& outline) {
  const DType type = outline.dtype();
  const Tensor& given = stored.tensor;
  if (!stored.unknown_type.empty())
    fail("its type {} is not supported", quote(stored.unknown_type));
  const int bits = stored_bits(type);
  // MLIR's integers have no sign, and safetensors has packed ones as bytes.
  const bool is_same_kind =
      given.dtype() == type || (is_integer(given.dtype()) && is_integer(type));
  if (stored.is_typed && bits == 8 && !(is_same_kind && given.shape() == outline.shape()))
    fail("the module declares it as {}, and the file has {}", type_text(outline), type_text(given));
  const uint64_t wanted = bits == 8 ? outline.byte_size() : (outline.size() * bits + 7) / 8;
  if (stored.length != wanted)
    fail("the module declares it as {}, which takes {} bytes, and the file has {}",
         type_text(outline), wanted, stored.length);

  const std::span<const std::byte> bytes = given.bytes();
  if (bytes.size() != wanted) {
    const Tensor period = unpacked(bytes, type, {std::ssize(bytes) * 8 / bits});
    const std::span<const std::byte> all = period.bytes();
    const bool is_uniform = std::equal(all.begin() + size_of(type), all.end(), all.begin());
    return unpacked(bytes, type, is_uniform ? std::vector<int64_t>() : outline.shape());
  }
  const bool is_usable =
      bit_width(type) >= 8 && reinterpret_cast<uintptr_t>(bytes.data()) % size_of(type) == 0;
  return is_usable ? Tensor(type, outline.shape(), bytes.data(), given.owner())
                   : unpacked(bytes, type, outline.shape());
}

void ParameterStore::fail_missing(const std::string& scope, const std::string& name) const {
  const std::string flag =
      fmt::format("--parameters={}{}FILE", printable(scope), scope.empty() ? "" : "=");
  for (const auto& [other, names] : scopes_) {
    if (names.contains(name))
      fail("the parameter {} is missing; a file has it, but is given {}, so give that as {}",
           full_name(scope, name), other.empty() ? "no scope" : "the scope " + quote(other), flag);
  }
  if (scopes_.contains(scope))
    fail("the parameter {} is in none of the files that are given", full_name(scope, name));
  fail("the parameter {} is missing; give its file with {}, or `parameters=` in Python",
       full_name(scope, name), flag);
}

Tensor ParameterStore::find(const std::string& scope, const std::string& name, DType type,
                            const std::vector<int64_t>& shape) const {
  if (!scopes_.contains(scope) || !scopes_.at(scope).contains(name)) fail_missing(scope, name);
  return with_context(
      [&] { return "the parameter " + full_name(scope, name); },
      [&] { return convert(scopes_.at(scope).at(name), Tensor(type, shape, nullptr, nullptr)); });
}

}  // namespace ingot
