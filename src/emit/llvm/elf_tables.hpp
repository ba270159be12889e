// The headers and tables of an ELF file that Ingot's own linker has written.
#pragma once

#include <elf.h>

#include <cstring>
#include <string>
#include <vector>

namespace ingot::emit {

template <typename Entry>
std::vector<Entry> read_elf_table(const std::string& file, size_t offset, size_t count) {
  std::vector<Entry> table(count);
  std::memcpy(table.data(), &file[offset], count * sizeof(Entry));
  return table;
}

template <typename Entry>
void write_elf_table(std::string& file, size_t offset, const std::vector<Entry>& table) {
  std::memcpy(&file[offset], table.data(), table.size() * sizeof(Entry));
}

}  // namespace ingot::emit
