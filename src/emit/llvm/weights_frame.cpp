// lld has given the weights their addresses and a segment, as it does for .bss, but no room in the
// file. This changes the headers to those of a library in which the weights were linked as data.
#include "base/check.hpp"
#include "emit/llvm/elf_tables.hpp"
#include "emit/llvm/emit.hpp"
#include "runtime/artifact_file.hpp"

namespace ingot::emit {

Frame frame_weights(std::string library) {
  Elf64_Ehdr header = read_elf_table<Elf64_Ehdr>(library, 0, 1)[0];
  auto segments = read_elf_table<Elf64_Phdr>(library, header.e_phoff, header.e_phnum);
  auto sections = read_elf_table<Elf64_Shdr>(library, header.e_shoff, header.e_shnum);
  const char* names = &library[sections[header.e_shstrndx].sh_offset];
  const auto weights = std::ranges::find_if(
      sections, [&](const Elf64_Shdr& x) { return names + x.sh_name == kWeightsSection; });
  invariant(weights != sections.end(), "an artifact has a section for its weights");
  if (weights->sh_type != SHT_NOBITS) return {std::move(library)};

  const auto segment = std::ranges::find_if(segments, [&](const Elf64_Phdr& x) {
    return x.p_type == PT_LOAD && x.p_vaddr == weights->sh_addr && x.p_memsz == weights->sh_size;
  });
  const size_t gap = weights->sh_offset;
  const auto ends_before = [&](const Elf64_Phdr& x) { return x.p_offset + x.p_filesz <= gap; };
  invariant(segment != segments.end() && segment->p_offset == gap &&
                std::ranges::all_of(segments, ends_before),
            "the weights are the last segment");
  segment->p_filesz = weights->sh_size;
  weights->sh_type = SHT_PROGBITS;
  for (auto later = weights + 1; later != sections.end(); ++later)
    later->sh_offset += weights->sh_size;
  write_elf_table(library, header.e_phoff, segments);
  write_elf_table(library, header.e_shoff, sections);
  header.e_shoff += weights->sh_size;
  write_elf_table(library, 0, std::vector{header});
  return {library.substr(0, gap), static_cast<int64_t>(weights->sh_size), library.substr(gap)};
}

}  // namespace ingot::emit
