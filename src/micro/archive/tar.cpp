#include "micro/archive/tar.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <memory>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"

namespace ingot::micro {

std::string write_tar(const Files& files) {
  std::string bytes;
  const std::unique_ptr<archive, int (*)(archive*)> tar(archive_write_new(), archive_write_free);
  const auto append = [](archive*, void* to, const void* block, size_t size) -> la_ssize_t {
    static_cast<std::string*>(to)->append(static_cast<const char*>(block), size);
    return size;
  };
  archive_write_set_format_gnutar(tar.get());
  archive_write_open(tar.get(), &bytes, nullptr, append, nullptr);
  for (const auto& [path, content] : files) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), ("./" + path).c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), std::ssize(content));
    invariant(archive_write_header(tar.get(), entry.get()) == ARCHIVE_OK, "a tar takes any file");
    archive_write_data(tar.get(), content.data(), content.size());
  }
  archive_write_close(tar.get());
  return bytes;
}

Files read_tar(std::string_view bytes) {
  const std::unique_ptr<archive, int (*)(archive*)> tar(archive_read_new(), archive_read_free);
  archive_read_support_format_tar(tar.get());
  Files files;
  archive_entry* entry = nullptr;
  int status = archive_read_open_memory(tar.get(), bytes.data(), bytes.size());
  if (status != ARCHIVE_OK)
    fail("this is not an uncompressed tar; `ingot compile --output-format mlf` writes one");
  for (size_t total = 0; (status = archive_read_next_header(tar.get(), &entry)) == ARCHIVE_OK ||
                         status == ARCHIVE_WARN;) {
    const char* name = archive_entry_pathname(entry);
    const std::filesystem::path path = name ? name : "";
    if (path.empty() || path.is_absolute() || contains(path, ".."))
      fail("the path {} leaves the archive's folder", quote(path.string()));
    if (archive_entry_filetype(entry) == AE_IFDIR) continue;
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
      fail("{} in the archive is a link or a device, and must be a plain file",
           quote(path.string()));
    const auto size = static_cast<size_t>(archive_entry_size(entry));
    if (size > bytes.size() - total) break;
    total += size;
    std::string& content = files[path.lexically_normal()] = std::string(size, '\0');
    if (archive_read_data(tar.get(), content.data(), size) != size) break;
  }
  if (status != ARCHIVE_EOF) fail("the archive is truncated or damaged");
  return files;
}

void write_files(const std::filesystem::path& folder, const Files& files) {
  for (const auto& [path, content] : files) {
    make_folder((folder / path).parent_path());
    write_file(folder / path, content);
  }
}

}  // namespace ingot::micro
