#include "formats/irpa.hpp"

#include <bit>
#include <cstring>

#include "base/check.hpp"
#include "base/text.hpp"

namespace ingot {
namespace {

using Bytes = std::span<const std::byte>;
using Entries = std::map<std::string_view, ArchiveEntry>;

constexpr std::string_view kArchiveMagic = "IRPA";
constexpr uint64_t kArchiveHeaderBytes = 88;
constexpr uint64_t kEntryAlignment = 16;
constexpr uint64_t kLongestPattern = 16;
constexpr uint64_t kLongestName = 1 << 12;

enum class EntryType : uint8_t { Erased, Splat, Data, External };

Bytes part_of(Bytes whole, uint64_t offset, uint64_t length, std::string_view what) {
  if (length == 0) return {};
  if (offset > whole.size() || length > whole.size() - offset)
    fail("it is truncated or damaged: {} is out of bounds", what);
  return whole.subspan(offset, length);
}

/// Reads the little-endian fields of a packed record, in order.
class Fields {
 public:
  Fields(Bytes bytes, std::string_view what) : rest_(bytes), what_(what) {}

  Bytes take(uint64_t count) {
    const Bytes taken = part_of(rest_, 0, count, what_);
    rest_ = rest_.subspan(count);
    return taken;
  }

  uint64_t number(size_t size = sizeof(uint64_t)) {
    uint64_t value = 0;
    std::memcpy(&value, take(size).data(), size);
    return value;
  }

  /// An offset and a length.
  Bytes range_in(Bytes whole, std::string_view what) {
    const uint64_t offset = number();
    return part_of(whole, offset, number(), what);
  }

 private:
  Bytes rest_;
  std::string_view what_;
};

ArchiveEntry read_splat(Fields& entry, std::string_view name) {
  const uint64_t length = entry.number();
  const Bytes pattern = entry.take(kLongestPattern);
  const uint64_t used = entry.number(1);
  if (!std::has_single_bit(used) || used > kLongestPattern || length % used != 0)
    fail("it is damaged: {} repeats a pattern of {} bytes to fill {}", quote(name), used, length);
  return {pattern.first(used), length};
}

void read_entry(Bytes record, Bytes metadata, Bytes storage, Entries& entries) {
  Fields entry(record, "an entry");
  entry.number();  // Its size.
  const uint64_t type = entry.number(4);
  entry.number();  // Its flags.
  const Bytes spelled = entry.range_in(metadata, "an entry's name");
  entry.range_in(metadata, "an entry's metadata");
  entry.number();  // Its alignment.
  if (spelled.size() > kLongestName) fail("a name is past the limit of {} bytes", kLongestName);
  const std::string_view name(reinterpret_cast<const char*>(spelled.data()), spelled.size());
  if (type > static_cast<uint64_t>(EntryType::External))
    fail("the entry {} has the unknown type {}", quote(name), type);
  switch (static_cast<EntryType>(type)) {
    case EntryType::Erased: break;
    case EntryType::Splat: entries.emplace(name, read_splat(entry, name)); break;
    case EntryType::Data: {
      const Bytes data = entry.range_in(storage, "the data of " + quote(name));
      entries.emplace(name, ArchiveEntry{data, data.size()});
      break;
    }
    case EntryType::External:
      fail("the entry {} lies in another file, which is not supported", quote(name));
  }
}

/// Returns how far on the next archive starts, or 0. Archives may share a table, so `unread` bounds
/// the bytes of all their tables together.
uint64_t read_archive(Bytes archive, Entries& entries, uint64_t& unread) {
  if (!looks_like_irpa(archive)) fail("it is damaged: an archive's header is missing");
  Fields header(archive.subspan(kArchiveMagic.size()), "the header");
  const uint64_t major = header.number(2);
  const uint64_t minor = header.number(2);
  if (major != 0 || minor != 0)
    fail("it is an archive of version {}.{}, and Ingot reads 0.0", major, minor);
  if (header.number() != kArchiveHeaderBytes) fail("it is damaged: its header has the wrong size");
  const uint64_t next = header.number();
  header.number();  // Its flags.
  const uint64_t count = header.number();
  Bytes table = header.range_in(archive, "the table of entries");
  const Bytes metadata = header.range_in(archive, "the segment of names");
  const Bytes storage = header.range_in(archive, "the segment of data");
  if (table.size() > unread) fail("it is damaged: its tables of entries overlap");
  unread -= table.size();
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t size = Fields(table, "an entry").number();
    read_entry(part_of(table, 0, size, "an entry"), metadata, storage, entries);
    table = table.subspan(
        std::min((size + kEntryAlignment - 1) / kEntryAlignment * kEntryAlignment, table.size()));
  }
  return next;
}

}  // namespace

bool looks_like_irpa(Bytes bytes) {
  return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())
      .starts_with(kArchiveMagic);
}

Entries read_irpa(Bytes file) {
  Entries entries;
  uint64_t unread = file.size();
  while (const uint64_t next = read_archive(file, entries, unread))
    file = file.subspan(std::min(next, file.size()));
  return entries;
}

}  // namespace ingot
