// Makes lld's relocatable output into an object or an archive that any linker takes.
#include "base/check.hpp"
#include "emit/llvm/elf_tables.hpp"
#include "emit/llvm/emit.hpp"
#include "loops/memory_plan.hpp"
#include "runtime/artifact_file.hpp"

namespace ingot::emit {
namespace {

/// SHF_X86_64_LARGE. Linkers put such a section last, so it may pass the 2 GB that code can reach.
constexpr Elf64_Xword kLargeSection = 0x10000000;
/// An archive has ten digits for it.
constexpr int64_t kLargestMember = 9'999'999'999;

class Relocatable {
 public:
  explicit Relocatable(std::string file)
      : file_(std::move(file)),
        header_(read_elf_table<Elf64_Ehdr>(file_, 0, 1)[0]),
        sections_(read_elf_table<Elf64_Shdr>(file_, header_.e_shoff, header_.e_shnum)) {}

  /// Each model has its own runtime, so all that it defines gets a name that no other model has.
  void export_only(const std::string& symbol) {
    const Elf64_Shdr& table = *std::ranges::find(sections_, SHT_SYMTAB, &Elf64_Shdr::sh_type);
    auto symbols =
        read_elf_table<Elf64_Sym>(file_, table.sh_offset, table.sh_size / sizeof(Elf64_Sym));
    std::string names = content_of(sections_[table.sh_link]);
    for (Elf64_Sym& x : symbols) {
      if (ELF64_ST_BIND(x.st_info) == STB_LOCAL || x.st_shndx == SHN_UNDEF) continue;
      const std::string name = &names[x.st_name];
      const bool is_entry = name == kEntrySymbol;
      x.st_name = add_name(names, is_entry ? symbol : fmt::format("{}.{}", symbol, name));
      x.st_other = is_entry ? STV_DEFAULT : STV_HIDDEN;
    }
    write_elf_table(file_, table.sh_offset, symbols);
    replace_content(sections_[table.sh_link], names);
  }

  /// The weights go after everything else.
  Frame frame_weights() && {
    std::string names = content_of(sections_[header_.e_shstrndx]);
    Elf64_Shdr& weights = *std::ranges::find_if(
        sections_, [&](const Elf64_Shdr& x) { return &names[x.sh_name] == kWeightsSection; });
    if (header_.e_machine == EM_X86_64) {
      weights.sh_name = add_name(names, fmt::format(".lrodata{}", kWeightsSection));
      weights.sh_flags |= kLargeSection;
      replace_content(sections_[header_.e_shstrndx], names);
    }
    file_.resize(loops::aligned_size(file_.size()).constant_term());
    weights.sh_type = SHT_PROGBITS;
    weights.sh_offset = file_.size();
    write_elf_table(file_, header_.e_shoff, sections_);
    return {std::move(file_), static_cast<int64_t>(weights.sh_size)};
  }

 private:
  static Elf64_Word add_name(std::string& names, const std::string& name) {
    const size_t offset = names.size();
    names.append(name).push_back('\0');
    return offset;
  }

  std::string content_of(const Elf64_Shdr& section) const {
    return file_.substr(section.sh_offset, section.sh_size);
  }

  void replace_content(Elf64_Shdr& section, const std::string& content) {
    section.sh_offset = file_.size();
    section.sh_size = content.size();
    file_ += content;
  }

  std::string file_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Shdr> sections_;
};

}  // namespace

std::string archive_member_header(std::string_view name, int64_t bytes) {
  return fmt::format("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", name, 0, 0, 0, 644, bytes);
}

Frame frame_object(std::string relocatable, const std::string& symbol) {
  Relocatable object(std::move(relocatable));
  object.export_only(symbol);
  return std::move(object).frame_weights();
}

Frame in_archive(Frame object, const std::string& symbol) {
  const int64_t bytes = std::ssize(object.before) + object.weight_bytes;
  if (bytes > kLargestMember) fail("an archive holds less than 10 GB; end the name in .o or .so");
  const auto big_endian = [](size_t x) {
    return std::string{static_cast<char>(x >> 24), static_cast<char>(x >> 16),
                       static_cast<char>(x >> 8), static_cast<char>(x)};
  };
  // The index has a count of symbols, where the member of each starts, and their names.
  const std::string names = symbol + std::string(2 - symbol.size() % 2, '\0');
  const size_t index_bytes = 2 * sizeof(uint32_t) + names.size();
  const std::string start = std::string(kArchiveMagic) + archive_member_header("/", index_bytes);
  object.before.insert(0, start + big_endian(1) + big_endian(start.size() + index_bytes) + names +
                              archive_member_header("model.o/", bytes));
  return object;
}

}  // namespace ingot::emit
