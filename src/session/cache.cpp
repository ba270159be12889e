#include "session/cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/mapped_pages.hpp"
#include "base/text.hpp"
#include "runtime/load.hpp"
#include "session/byte_count.hpp"

namespace ingot {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// Another layout takes another name, so that versions of Ingot can share a cache.
constexpr const char* kLayoutFolder = "compiled-v1";
constexpr const char* kEntryExtension = ".entry";
constexpr uint64_t kDefaultCapacity = 5'000'000'000;
/// Copying a larger entry would be most of the time to open it.
constexpr size_t kLargestCopy = 16 << 20;
/// Each store lists the folder.
constexpr size_t kMaxEntries = 4096;
/// A process that was stopped while it held the lock must not hang the others.
constexpr auto kLongestWait = 5s;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

fs::path folder_from_environment(const char* name = kLayoutFolder) {
  const fs::path chosen = variable("INGOT_CACHE_DIR");
  const fs::path caches = variable("XDG_CACHE_HOME");
  const fs::path home = variable("HOME");
  std::error_code no_working_folder;
  if (!chosen.empty()) return fs::absolute(chosen / name, no_working_folder);
  if (caches.is_absolute()) return caches / "ingot" / name;
  return home.is_absolute() ? home / ".cache" / "ingot" / name : "";
}

uint64_t capacity_from_environment() {
  const std::string_view text = variable("INGOT_CACHE_SIZE");
  if (text.empty()) return kDefaultCapacity;
  return with_context([] { return "INGOT_CACHE_SIZE"; }, [&] { return parse_byte_count(text); });
}

void make_private_folders(const fs::path& path) {
  fs::path folder;
  for (const fs::path& name : path) mkdir((folder /= name).c_str(), S_IRWXU);
}

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags)
      : number_(open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR)) {
    if (number_ < 0) fail("can't open the cache");
    path_ = has_descriptor_paths() ? path_of_descriptor(number_) : path;
  }
  ~Descriptor() { close(number_); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number() const { return number_; }
  /// With /proc, it leads to the same file whatever happens to its name.
  const fs::path& path() const { return path_; }

  /// Its mode, if this user owns it.
  std::optional<mode_t> own_mode() const {
    struct stat status{};
    const bool is_own = fstat(number_, &status) == 0 && status.st_uid == geteuid();
    return is_own ? std::optional(status.st_mode) : std::nullopt;
  }

 private:
  int number_;
  fs::path path_;
};

/// An entry is code, so only this user may be able to write it. The folder is reached through a
/// descriptor, as its parent may be shared and someone else could take over its name.
class PrivateFolder {
 public:
  explicit PrivateFolder(const fs::path& path) : descriptor_(path, O_RDONLY | O_DIRECTORY) {
    const std::optional<mode_t> mode = descriptor_.own_mode();
    if (!mode || (*mode & (S_IWGRP | S_IWOTH)) != 0) fail("the cache is not private");
    // Restoring a backup often lets others read it.
    if ((*mode & (S_IRWXG | S_IRWXO)) != 0) fchmod(descriptor_.number(), *mode & S_IRWXU);
  }

  fs::path path() const { return descriptor_.path(); }
  fs::path entry(const emit::Digest& key) const {
    return path() / fmt::format("{:02x}{}", fmt::join(key, ""), kEntryExtension);
  }

 private:
  Descriptor descriptor_;
};

/// Writers take turns; readers need no lock. The system frees that of a process that dies.
class WriterLock {
 public:
  explicit WriterLock(const PrivateFolder& folder)
      : file_(folder.path() / "lock", O_RDWR | O_CREAT) {
    const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
    while (flock(file_.number(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline) {
        fail("can't lock the cache");
      }
      std::this_thread::sleep_for(2ms);
    }
  }
  // Closing alone would leave the lock with a child that was forked meanwhile.
  ~WriterLock() { flock(file_.number(), LOCK_UN); }

 private:
  Descriptor file_;
};

/// Ends an entry, after its content and its reports.
struct Trailer {
  uint64_t report_bytes;
  emit::Digest seal;
};

/// It covers the key too, so that an entry is sound only under its own name.
emit::Digest seal_of(const emit::Digest& key, std::span<const std::byte> content,
                     std::string_view reports) {
  emit::Hasher hasher;
  hasher.add(key).add(reports);
  read_in_pieces(content, [&](auto piece) { hasher.add(std::to_string(emit::checksum(piece))); });
  return hasher.digest();
}

void mark_as_used(const fs::path& entry) {
  std::error_code read_only;
  last_write_time(entry, fs::file_time_type::clock::now(), read_only);
}

/// Leaves the most recently used entries, at most `bytes` of them. Under the lock, any pending
/// file is one that a killed writer left.
void make_room(const PrivateFolder& folder, uint64_t bytes) {
  struct Entry {
    fs::file_time_type last_use;
    uint64_t size;
    fs::path path;
  };
  std::vector<Entry> entries;
  for (const fs::directory_entry& file : fs::directory_iterator(folder.path())) {
    if (!file.is_regular_file()) continue;
    if (file.path().extension() == ".tmp") fs::remove(file);
    if (file.path().extension() == kEntryExtension) {
      entries.push_back({file.last_write_time(), file.file_size(), file.path()});
    }
  }
  std::ranges::sort(entries, std::greater(), &Entry::last_use);
  uint64_t total = 0;
  for (size_t count = 0; const Entry& entry : entries) {
    total += entry.size;
    if (++count >= kMaxEntries || total > bytes) fs::remove(entry.path);
  }
}

/// Gives false if the cache is unfit for the action.
bool attempt(const auto& action) {
  try {
    action();
    return true;
  } catch (const UserError&) {
    return false;
  } catch (const fs::filesystem_error&) {
    return false;
  }
}

/// An entry's file, and its content if that is sound.
struct OpenEntry {
  OpenEntry(const fs::path& folder_path, const emit::Digest& key) {
    const bool is_found = attempt([&] {
      const PrivateFolder folder(folder_path);
      file.emplace(folder.entry(key), O_RDONLY | O_NONBLOCK);
      // Without /proc, another folder may have taken the name since it was checked.
      if (!file->own_mode()) fail("the entry is someone else's");
      mapping.emplace(file->number(), file->path());
      mark_as_used(folder.entry(key));
    });
    if (!is_found || mapping->bytes().size() < sizeof(Trailer)) return;
    Trailer trailer{};
    const size_t end = mapping->bytes().size() - sizeof trailer;
    std::memcpy(&trailer, mapping->bytes().data() + end, sizeof trailer);
    if (trailer.report_bytes > end) return;
    const auto bytes = mapping->bytes().first(end - trailer.report_bytes);
    reports = mapping->text().substr(bytes.size(), trailer.report_bytes);
    if (seal_of(key, bytes, reports) == trailer.seal) content = bytes;
  }

  std::optional<Descriptor> file;
  std::optional<MappedFile> mapping;
  std::optional<std::span<const std::byte>> content;
  std::string reports;
};

}  // namespace

fs::path private_folder_in_cache(const char* name) {
  const fs::path folder = folder_from_environment(name);
  make_private_folders(folder);
  if (!attempt([&] { const PrivateFolder checked(folder); })) {
    fail("there is no private folder {} to build in; set INGOT_CACHE_DIR, or name a folder",
         quote(folder.string()));
  }
  return folder;
}

Cache::Cache() : folder_(folder_from_environment()), capacity_(capacity_from_environment()) {}

std::optional<Cache::Compiled> Cache::load(const emit::Digest& key,
                                           const ModuleOptions& options) const {
  if (!is_on()) return std::nullopt;
  const OpenEntry entry(folder_, key);
  if (!entry.content) return std::nullopt;
  const std::span<const std::byte> library = *entry.content;
  // Ingot never writes into an entry. A copy is safe from other programs too, and also loads from a
  // file system that is mounted noexec.
  std::shared_ptr<Module> module;
  if (library.size() > kLargestCopy && has_descriptor_paths())
    attempt([&] { module = load_module(entry.file->path(), options); });
  return Compiled{module ? module : load_module(library, options), entry.reports};
}

std::optional<std::string> Cache::read(const emit::Digest& key) const {
  if (!is_on()) return std::nullopt;
  const OpenEntry entry(folder_, key);
  if (!entry.content) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(entry.content->data()), entry.content->size());
}

void Cache::store(const emit::Digest& key, const Compiled& compiled) const {
  const std::span<const std::byte> library = compiled.module->library();
  store_parts(key, {reinterpret_cast<const char*>(library.data()), library.size()},
              compiled.reports);
}

void Cache::store(const emit::Digest& key, std::string_view content) const {
  store_parts(key, content, "");
}

void Cache::store_parts(const emit::Digest& key, std::string_view content,
                        std::string_view reports) const {
  const uint64_t size = content.size() + reports.size() + sizeof(Trailer);
  if (!is_on() || size > capacity_) return;
  const Trailer trailer{reports.size(), seal_of(key, std::as_bytes(std::span(content)), reports)};
  make_private_folders(folder_);
  attempt([&] {
    const PrivateFolder folder(folder_);
    const WriterLock lock(folder);
    const fs::path entry = folder.entry(key);
    fs::remove(entry);
    make_room(folder, capacity_ - size);
    PendingFile file(entry);
    file.write(content);
    file.write(reports);
    file.write(std::as_bytes(std::span(&trailer, 1)));
    file.commit();
    mark_as_used(entry);
  });
}

}  // namespace ingot
