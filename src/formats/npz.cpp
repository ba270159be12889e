#include "formats/npz.hpp"

#include <zip.h>

#include <array>
#include <memory>
#include <set>
#include <string>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/mapped_pages.hpp"
#include "base/text.hpp"
#include "formats/npy.hpp"

namespace ingot {
namespace {

constexpr std::string_view kSuffix = ".npy";
/// The most bytes that Deflate makes of one.
constexpr uint64_t kBestCompression = 1032;

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Member = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

/// Borrows `bytes`. libzip works in memory, so that files are opened and replaced in one way.
Source memory_source(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

Archive open_archive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (!archive) fail("it is truncated or not a .npz file; numpy.savez writes one");
  zip_source_keep(source.get());  // The archive has taken the caller's reference.
  return archive;
}

Member open_member(zip_t* archive, const zip_stat_t& entry) {
  Member member(zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!member) fail("it can't be unpacked: {}", zip_strerror(archive));
  return member;
}

Tensor read_bytes(const Member& member, int64_t count, bool is_last) {
  const Tensor buffer(DType::U8, {count});
  // libzip compares the checksum on the read that finds the end.
  char beyond = 0;
  if (zip_fread(member.get(), buffer.data(), count) != count ||
      (is_last && zip_fread(member.get(), &beyond, 1) != 0)) {
    fail("it is damaged: its size or checksum is not what the archive records");
  }
  return buffer;
}

/// An archive, and its entries by the names of their arrays.
struct Npz {
  explicit Npz(const MappedFile& file) : archive(nullptr, zip_discard) {
    if (file.bytes().empty()) fail("it is empty");
    if (looks_like_npy(file.bytes())) {
      fail("it is a .npy file, which has no names; numpy.savez writes a .npz file");
    }
    archive = open_archive(memory_source(file.text()), ZIP_RDONLY);
    std::set<std::string> names;
    for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
      zip_stat_t entry;
      if (zip_stat_index(archive.get(), index, ZIP_FL_ENC_RAW, &entry) != 0) {
        fail("it is damaged: {}", zip_strerror(archive.get()));
      }
      if (entry.size / kBestCompression > file.bytes().size())
        fail("it is damaged: an array is said to have {} bytes", entry.size);
      std::string name = entry.name;
      if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
      if (!names.insert(name).second) fail("it has two arrays named {}", quote(name));
      entries.emplace_back(name, entry);
    }
  }

  Tensor read(const zip_stat_t& entry, const std::function<DType()>& type_of_bytes = {}) const {
    return decode_npy(read_bytes(open_member(archive.get(), entry), entry.size, true).bytes(),
                      type_of_bytes);
  }

  Archive archive;
  std::vector<std::pair<std::string, zip_stat_t>> entries;
};

std::vector<NamedTensor> decode_npz(const MappedFile& file, const TypeOfBytes& type_of_bytes) {
  const Npz npz(file);
  std::vector<NamedTensor> arrays;
  for (const auto& [name, entry] : npz.entries) {
    std::function<DType()> its_type;
    if (type_of_bytes) its_type = std::bind_front(type_of_bytes, name);
    arrays.push_back({name, with_context([&] { return "array " + quote(name); },
                                         [&] { return npz.read(entry, its_type); })});
  }
  return arrays;
}

class SliceReader {
 public:
  SliceReader(std::shared_ptr<const MappedFile> file, std::shared_ptr<const Npz> npz,
              const zip_stat_t& entry)
      : file_(std::move(file)),
        npz_(std::move(npz)),
        entry_(entry),
        member_(open_member(npz_->archive.get(), entry)) {
    const Tensor start = read_bytes(member_, std::min(entry.size, kLongestHeader), false);
    std::span<const std::byte> rest = start.bytes();
    slice_ = take_npy_header(rest);
    header_bytes_ = start.size() - rest.size();
    if (slice_.shape.empty()) fail("it has no axis to count the samples");
    count_ = next_ = slice_.shape[0];
    slice_.shape.erase(slice_.shape.begin());
    slice_bytes_ =
        Tensor(slice_.dtype.value_or(DType::U8), slice_.shape, nullptr, nullptr).byte_size();
    if (slice_bytes_ == 0) fail("its samples are empty");
    if ((entry.size - header_bytes_) / slice_bytes_ != count_)
      fail("its size is not what its header says");
    // There each slice is spread over all of the array.
    if (slice_.fortran_order) whole_ = npz_->read(entry);
  }

  int64_t count() const { return count_; }

  Tensor read(int64_t position) {
    if (whole_)
      return decode_raw(whole_->dtype(), slice_.shape,
                        whole_->bytes().subspan(position * slice_bytes_, slice_bytes_));
    if (position < next_) {
      member_ = open_member(npz_->archive.get(), entry_);
      read_bytes(member_, header_bytes_, false);
      next_ = 0;
    }
    Tensor bytes;
    for (; next_ <= position; ++next_) {
      bytes = read_bytes(member_, slice_bytes_, next_ + 1 == count_);
      release_pages(file_->bytes());
    }
    return decode_elements(slice_, bytes.bytes());
  }

 private:
  static constexpr uint64_t kLongestHeader = 1 << 16;

  std::shared_ptr<const MappedFile> file_;
  std::shared_ptr<const Npz> npz_;
  zip_stat_t entry_;
  Member member_;
  NpyHeader slice_;
  int64_t header_bytes_;
  int64_t slice_bytes_;
  int64_t count_;
  /// The slice that the member is at.
  int64_t next_;
  std::optional<Tensor> whole_;
};

void add_member(zip_t* archive, const std::string& file_name, std::string_view content) {
  const Source source = memory_source(content);
  const int64_t index = zip_file_add(archive, file_name.c_str(), source.get(), ZIP_FL_OVERWRITE);
  if (index < 0) bug(zip_strerror(archive));
  zip_source_keep(source.get());
  zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
  // A fixed date, the earliest that zip has, gives equal files for equal arrays.
  constexpr uint16_t kFirstOfJanuary1980 = 1 << 5 | 1;
  zip_file_set_dostime(archive, index, 0, kFirstOfJanuary1980, 0);
}

void copy_to(PendingFile& file, zip_source_t* source) {
  invariant(zip_source_open(source) == 0, "a finished archive can be read");
  std::array<char, 1 << 16> block;
  while (const int64_t count = zip_source_read(source, block.data(), block.size())) {
    invariant(count > 0, "a finished archive can be read");
    file.write(std::string_view(block.data(), count));
  }
}

}  // namespace

std::vector<NamedTensor> read_npz(const std::filesystem::path& path,
                                  const TypeOfBytes& type_of_bytes) {
  const MappedFile file(path);
  return with_context([&] { return printable(path.string()); },
                      [&] { return decode_npz(file, type_of_bytes); });
}

std::vector<NpzSlices> open_npz(const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  std::string file_name = printable(path.string());
  const auto npz =
      with_context([&] { return file_name; }, [&] { return std::make_shared<const Npz>(*file); });
  std::vector<NpzSlices> arrays;
  for (const auto& [name, entry] : npz->entries) {
    const auto context = [text = fmt::format("{}: array {}", file_name, quote(name))] {
      return text;
    };
    const auto reader =
        with_context(context, [&] { return std::make_shared<SliceReader>(file, npz, entry); });
    arrays.push_back({name, reader->count(), [=](int64_t position) {
                        return with_context(context, [&] { return reader->read(position); });
                      }});
  }
  return arrays;
}

void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> arrays) {
  if (arrays.empty()) fail("there are no arrays to write to {}", quote(path.string()));
  std::vector<std::pair<std::string, std::string>> members;
  for (const auto& [name, tensor] : arrays) {
    if (name.find('\0') != std::string::npos || name.size() + kSuffix.size() > UINT16_MAX) {
      fail("a .npz file can't hold the name {}", quote(name));
    }
    members.emplace_back(name + std::string(kSuffix), encode_npy(tensor));
  }
  write_zip(path, members);
}

std::optional<std::string> find_in_zip(std::string_view bytes,
                                       const std::function<bool(std::string_view)>& is_wanted) {
  if (!bytes.starts_with("PK\3\4")) return std::nullopt;
  const Source source = memory_source(bytes);
  const Archive archive(zip_open_from_source(source.get(), ZIP_RDONLY, nullptr), zip_discard);
  if (!archive) return std::nullopt;
  zip_source_keep(source.get());
  zip_stat_t entry;
  for (int64_t index = 0; zip_stat_index(archive.get(), index, 0, &entry) == 0; ++index) {
    if (!is_wanted(entry.name) || entry.size / kBestCompression > bytes.size()) continue;
    const Tensor content = read_bytes(open_member(archive.get(), entry), entry.size, true);
    return std::string(static_cast<const char*>(content.data()), content.byte_size());
  }
  return std::nullopt;
}

void write_zip(const std::filesystem::path& path,
               const std::vector<std::pair<std::string, std::string>>& members) {
  PendingFile file(path);
  const Source packed = memory_source({});
  Archive archive = open_archive(packed, ZIP_TRUNCATE);
  for (const auto& [name, content] : members) add_member(archive.get(), name, content);
  if (zip_close(archive.get()) != 0) {
    fail("can't write {}: {}", quote(path.string()), zip_strerror(archive.get()));
  }
  std::ignore = archive.release();  // Closing has freed it.
  copy_to(file, packed.get());
  file.commit();
}

}  // namespace ingot
