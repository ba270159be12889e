#include "runtime/artifact_file.hpp"

#include <elf.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "base/check.hpp"
#include "ingot/abi.h"

namespace ingot {
namespace {

using Bytes = std::span<const std::byte>;

#ifdef __x86_64__
constexpr int kNativeMachine = EM_X86_64;
#else
constexpr int kNativeMachine = EM_AARCH64;
#endif

[[noreturn]] void fail_foreign(std::string_view reason) {
  fail("not an Ingot artifact: {}; make one with `ingot compile`", reason);
}

[[noreturn]] void fail_damaged(std::string_view reason) {
  fail("the artifact is truncated or damaged: {}; copy or compile it again", reason);
}

Bytes slice(Bytes bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    fail_damaged("it refers to data past its end");
  }
  return bytes.subspan(offset, size);
}

template <typename Entry>
Entry table_entry(Bytes file, uint64_t table_offset, size_t index) {
  Entry entry;
  const Bytes table = slice(file, table_offset, (index + 1) * sizeof(Entry));
  std::memcpy(&entry, table.last(sizeof(Entry)).data(), sizeof(Entry));
  return entry;
}

std::string_view string_in(Bytes file, const Elf64_Shdr& section, size_t offset) {
  const Bytes bytes = slice(file, section.sh_offset, section.sh_size);
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const size_t end = text.find('\0', offset);
  if (end == std::string_view::npos) fail_damaged("a string in it has no end");
  return text.substr(offset, end - offset);
}

/// The dynamic loader maps segments unchecked, and touching one past the end is a SIGBUS.
void check_segments(Bytes file, const Elf64_Ehdr& header) {
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = table_entry<Elf64_Phdr>(file, header.e_phoff, i);
    slice(file, segment.p_offset, segment.p_filesz);
  }
}

std::optional<Elf64_Shdr> section_named(Bytes file, const Elf64_Ehdr& header,
                                        std::string_view name) {
  // The table comes last, so this notices a file that lacks even one byte.
  slice(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const auto names = table_entry<Elf64_Shdr>(file, header.e_shoff, header.e_shstrndx);
    const auto section = table_entry<Elf64_Shdr>(file, header.e_shoff, i);
    if (string_in(file, names, section.sh_name) == name) return section;
  }
  return std::nullopt;
}

Elf64_Ehdr checked_header(Bytes bytes) {
  if (bytes.empty()) fail_foreign("it is empty");
  if (!looks_like_artifact(bytes)) fail_foreign("it is not a shared library");
  const auto header = table_entry<Elf64_Ehdr>(bytes, 0, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
      header.e_type != ET_DYN) {
    fail_foreign("it is not a 64-bit little-endian shared library");
  }
  check_segments(bytes, header);
  return header;
}

void check_version(const nlohmann::json& description, const char* key, int newest) {
  const auto version = description.find(key);
  if (version == description.end() || !version->is_number_unsigned()) {
    fail_damaged(fmt::format("its description has no {}", key));
  }
  if (version->get<uint64_t>() > static_cast<uint64_t>(newest)) {
    fail(
        "the artifact's {} is {}, and this Ingot reads up to {}; upgrade Ingot, or compile the "
        "model again with this one",
        key, version->get<uint64_t>(), newest);
  }
}

std::string text_field(const nlohmann::json& description, const char* key) {
  const auto field = description.find(key);
  if (field == description.end() || !field->is_string()) {
    fail_damaged(fmt::format("its description has no {}", key));
  }
  return *field;
}

}  // namespace

bool looks_like_artifact(Bytes bytes) {
  return bytes.size() >= SELFMAG && std::memcmp(bytes.data(), ELFMAG, SELFMAG) == 0;
}

std::optional<std::string_view> find_section(Bytes bytes, std::string_view name) {
  const std::optional<Elf64_Shdr> section = section_named(bytes, checked_header(bytes), name);
  if (!section) return std::nullopt;
  return std::string_view(
      reinterpret_cast<const char*>(slice(bytes, section->sh_offset, section->sh_size).data()),
      section->sh_size);
}

ArtifactFile read_artifact_file(Bytes bytes) {
  const Elf64_Ehdr header = checked_header(bytes);
  const std::optional<Elf64_Shdr> section = section_named(bytes, header, kDescriptionSection);
  if (!section) fail_foreign(fmt::format("it has no {} section", kDescriptionSection));
  const std::string_view text = string_in(bytes, *section, 0);
  const auto description = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!description.is_object()) fail_damaged("its description is not a JSON object");
  check_version(description, "format_version", kArtifactFormatVersion);
  check_version(description, "abi_version", INGOT_ABI_VERSION);
  // Weights fill whole blocks of 64 bytes. In the place of external ones, there is their offset.
  const std::optional<Elf64_Shdr> weights = section_named(bytes, header, kWeightsSection);
  return {.description = std::string(text),
          .symbol = text_field(description, "symbol"),
          .target = text_field(description, "target"),
          .native = header.e_machine == kNativeMachine,
          .has_external_weights = weights && weights->sh_size % 64 == sizeof(int64_t)};
}

}  // namespace ingot
