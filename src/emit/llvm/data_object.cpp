// Writes an ELF object by hand: a few sections of bytes, and a symbol at the start of each.
#include <elf.h>

#include <cstring>

#include "base/interrupt.hpp"
#include "emit/llvm/emit.hpp"
#include "emit/llvm/hasher.hpp"
#include "loops/memory_plan.hpp"
#include "runtime/artifact_file.hpp"
#include "runtime/embedded/weights.hpp"

namespace ingot::emit {
namespace {

void pad_with_zeros(std::string& file, size_t size) {
  file.reserve(size);
  while (file.size() < size) {
    check_for_interrupt();
    file.resize(std::min(size, file.size() + kBytesBetweenChecks));
  }
}

class ElfWriter {
 public:
  explicit ElfWriter(size_t expected_bytes) { file_.reserve(expected_bytes); }

  /// Adds a section of zeros, which the caller fills before the next call.
  char* add_data(std::string_view section, std::string_view symbol, size_t size) {
    symbols_.push_back({.st_name = add_name(symbol),
                        .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                        .st_other = STV_HIDDEN,
                        .st_shndx = static_cast<Elf64_Section>(sections_.size()),
                        .st_size = size});
    return add_section(
        {.sh_name = add_name(section), .sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC}, size);
  }

  Object finish(const Machine& machine) {
    const Elf64_Word symbols_name = add_name(".symtab");
    const Elf64_Word names_name = add_name(".strtab");
    const Elf64_Half names_section = sections_.size();
    names_.copy(add_section({.sh_name = names_name, .sh_type = SHT_STRTAB}, names_.size()),
                names_.size());
    const size_t symbol_bytes = symbols_.size() * sizeof(Elf64_Sym);
    std::memcpy(add_section({.sh_name = symbols_name,
                             .sh_type = SHT_SYMTAB,
                             .sh_link = names_section,
                             .sh_info = 1,
                             .sh_entsize = sizeof(Elf64_Sym)},
                            symbol_bytes),
                symbols_.data(), symbol_bytes);

    const Elf64_Ehdr header{
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_REL,
        .e_machine = static_cast<Elf64_Half>(
            machine.architecture == Architecture::Aarch64 ? EM_AARCH64 : EM_X86_64),
        .e_version = EV_CURRENT,
        .e_shoff = file_.size(),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = static_cast<Elf64_Half>(sections_.size()),
        .e_shstrndx = names_section};
    std::memcpy(file_.data(), &header, sizeof header);
    file_.append(reinterpret_cast<const char*>(sections_.data()),
                 sections_.size() * sizeof(Elf64_Shdr));
    return std::move(file_);
  }

 private:
  Elf64_Word add_name(std::string_view name) {
    const size_t offset = names_.size();
    names_.append(name).push_back('\0');
    return offset;
  }

  char* add_section(Elf64_Shdr section, size_t size) {
    section.sh_offset = file_.size();
    section.sh_size = size;
    section.sh_addralign = loops::kBufferAlignment;
    sections_.push_back(section);
    pad_with_zeros(file_, *loops::aligned_size(file_.size() + size).constant());
    return file_.data() + section.sh_offset;
  }

  // The first name, section and symbol are null, as ELF requires.
  std::string file_ = std::string(sizeof(Elf64_Ehdr), '\0');
  std::string names_ = std::string(1, '\0');
  std::vector<Elf64_Shdr> sections_{{}};
  std::vector<Elf64_Sym> symbols_{{}};
};

/// As DeviceCode::images.
std::string as_list(const std::vector<std::string>& images) {
  std::string bytes;
  for (const std::string& image : images) {
    const uint64_t words = image.size() / sizeof words + 1;
    bytes.append(reinterpret_cast<const char*>(&words), sizeof words).append(image);
    bytes.append(words * sizeof words - image.size(), '\0');
  }
  return bytes.append(sizeof(uint64_t), '\0');
}

}  // namespace

Object data_object(const loops::Programs& programs, const Machine& machine,
                   std::string_view description, const std::vector<std::string>& images,
                   std::string* weights_file) {
  constexpr size_t kRoomForHeaders = 4096;
  const int64_t weight_bytes = weight_offset(programs, programs.size());
  ElfWriter writer((weights_file ? 0 : weight_bytes) + description.size() + kRoomForHeaders);
  description.copy(writer.add_data(kDescriptionSection, machine.symbol("embedded_description"),
                                   description.size() + 1),
                   description.size());
  if (!images.empty()) {
    const std::string bytes = as_list(images);
    bytes.copy(writer.add_data(".ingot.device", "embedded_images", bytes.size()), bytes.size());
  }
  char* weights = writer.add_data(".ingot.weights", machine.symbol("embedded_weights"),
                                  weights_file ? sizeof(int64_t) : weight_bytes);
  if (weights_file) {
    const int64_t offset =
        *loops::aligned_size(std::max(weights_file->size(), sizeof(embedded::WeightsHeader)))
             .constant();
    std::memcpy(weights, &offset, sizeof offset);
    pad_with_zeros(*weights_file, offset + weight_bytes);
    weights = weights_file->data() + offset;
  }
  for (const loops::Program& program : programs) {
    for (const auto& [offset, tensor] : program.weights) {
      check_for_interrupt();
      std::ranges::copy(tensor.bytes(), reinterpret_cast<std::byte*>(weights + offset));
    }
    weights += program.weight_bytes;
  }
  return writer.finish(machine);
}

Object seal_weights(std::string& weights_file, const Machine& machine) {
  embedded::WeightsHeader header{.file_bytes = weights_file.size()};
  std::ranges::copy(Hasher().add(std::string_view(weights_file).substr(sizeof header)).digest(),
                    header.digest);
  std::memcpy(weights_file.data(), &header, sizeof header);
  ElfWriter writer(0);
  std::memcpy(writer.add_data(".rodata", "embedded_weights_header", sizeof header), &header,
              sizeof header);
  return writer.finish(machine);
}

}  // namespace ingot::emit
