// Writes an ELF object by hand: a few sections of bytes, and a symbol at the start of each.
#include <elf.h>

#include <cstring>

#include "emit/llvm/emit.hpp"
#include "loops/memory_plan.hpp"
#include "runtime/artifact_file.hpp"

namespace ingot::emit {
namespace {

class ElfWriter {
 public:
  void add_data(std::string_view section, std::string_view symbol, std::string_view bytes) {
    add_symbol(symbol, bytes.size());
    bytes.copy(
        add_section({.sh_name = add_name(section), .sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC},
                    bytes.size()),
        bytes.size());
  }

  /// Adds a section that takes addresses, but no room in the file.
  void reserve(std::string_view section, std::string_view symbol, size_t size) {
    add_symbol(symbol, size);
    add_section({.sh_name = add_name(section), .sh_type = SHT_NOBITS, .sh_flags = SHF_ALLOC}, 0);
    sections_.back().sh_size = size;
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

  /// For the whole of the next section.
  void add_symbol(std::string_view name, size_t size) {
    symbols_.push_back({.st_name = add_name(name),
                        .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                        .st_other = STV_HIDDEN,
                        .st_shndx = static_cast<Elf64_Section>(sections_.size()),
                        .st_size = size});
  }

  /// Returns its bytes, which the caller fills before the next call.
  char* add_section(Elf64_Shdr section, size_t size) {
    section.sh_offset = file_.size();
    section.sh_size = size;
    section.sh_addralign = loops::kBufferAlignment;
    sections_.push_back(section);
    file_.resize(*loops::aligned_size(file_.size() + size).constant());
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

int64_t room_for_weights(const loops::Programs& programs) {
  return std::max<int64_t>(weight_offset(programs, programs.size()), loops::kBufferAlignment);
}

Object data_object(const loops::Programs& programs, const Machine& machine,
                   std::string_view description, const std::vector<std::string>& images,
                   std::optional<int64_t> external_offset) {
  ElfWriter writer;
  writer.add_data(kDescriptionSection, machine.symbol("embedded_description"),
                  std::string(description) + '\0');
  if (!images.empty()) writer.add_data(".ingot.device", "embedded_images", as_list(images));
  const std::string weights = machine.symbol("embedded_weights");
  if (external_offset) {
    writer.add_data(kWeightsSection, weights,
                    {reinterpret_cast<const char*>(&*external_offset), sizeof(int64_t)});
  } else {
    writer.reserve(kWeightsSection, weights, room_for_weights(programs));
  }
  return writer.finish(machine);
}

Object expected_weights_object(std::string_view bytes, const Machine& machine) {
  ElfWriter writer;
  writer.add_data(".rodata", "embedded_expected_weights", bytes);
  return writer.finish(machine);
}

}  // namespace ingot::emit
