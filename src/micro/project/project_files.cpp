#include "micro/project/project_files.hpp"

#include <algorithm>
#include <random>
#include <ranges>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "micro/device/frames.hpp"

namespace ingot::micro {
namespace {

namespace fs = std::filesystem;

/// A link that leads nowhere counts too.
bool is_taken(const fs::path& path) {
  std::error_code ignored;
  return exists(fs::symlink_status(path, ignored));
}

/// Renames files, and unless it is committed, takes all of that back.
class Renames {
 public:
  explicit Renames(const fs::path& near)
      : scratch_(near / fmt::format(".ingot-{:08x}.tmp", std::random_device()())) {}
  Renames(const Renames&) = delete;
  Renames& operator=(const Renames&) = delete;
  ~Renames() {
    std::error_code error;
    bool is_restored = true;
    for (const auto& [from, to] : std::views::reverse(done_)) {
      fs::rename(to, from, error);
      is_restored &= !error;
    }
    if (is_restored) fs::remove_all(scratch_, error);
    for (const fs::path& folder : std::views::reverse(new_folders_)) fs::remove(folder, error);
  }

  const fs::path& scratch() const { return scratch_; }

  void add_folder(const fs::path& folder) {
    if (is_taken(folder)) return;
    add_folder(folder.parent_path());
    make_folder(folder);
    new_folders_.push_back(folder);
  }

  void move(const fs::path& from, const fs::path& to) {
    add_folder(to.parent_path());
    std::error_code error;
    fs::rename(from, to, error);
    if (error)
      fail("can't write {}: {}", quote((to.parent_path() == scratch_ ? from : to).string()),
           error.message());
    done_.emplace_back(from, to);
  }

  void discard(const fs::path& file) { move(file, scratch_ / std::to_string(done_.size())); }

  void commit() {
    done_.clear();
    new_folders_.clear();
  }

 private:
  fs::path scratch_;
  std::vector<std::pair<fs::path, fs::path>> done_;
  std::vector<fs::path> new_folders_;
};

std::string name_aside(const fs::path& folder, const std::string& name) {
  std::string aside = name + ".old";
  for (int i = 2; is_taken(folder / aside); ++i) aside = fmt::format("{}.old{}", name, i);
  return aside;
}

}  // namespace

uint32_t checksum_of_text(std::string_view text) {
  std::string plain(text);
  std::erase(plain, '\r');
  return checksum(plain);
}

void update_folder(const fs::path& folder, const FolderUpdate& update, const Notice& notice) {
  const bool is_new = !is_taken(folder);
  Renames renames(is_new ? folder.parent_path() : folder);
  const fs::path staged = renames.scratch() / "new";
  renames.add_folder(renames.scratch().parent_path());
  write_files(staged, update.files);
  if (is_new) {
    renames.move(staged, folder);
    return renames.commit();
  }

  std::set<std::string> names = update.disposable;
  for (const auto& [name, text] : update.files) names.insert(name);
  for (const auto& [name, sum] : update.earlier) names.insert(name);
  std::vector<std::string> notes;
  for (const std::string& name : names) {
    const fs::path path = folder / name;
    const bool is_wanted = update.files.contains(name);
    if (is_taken(path)) {
      const MappedFile present(path);
      if (is_wanted && present.text() == update.files.at(name)) continue;
      if (update.disposable.contains(name) ||
          (update.earlier.contains(name) &&
           update.earlier.at(name) == checksum_of_text(present.text()))) {
        renames.discard(path);
      } else if (update.editable.contains(name)) {
        notes.push_back(fmt::format("your {} stays as it is", quote(name)));
        continue;
      } else {
        const std::string aside = name_aside(folder, name);
        renames.move(path, folder / aside);
        notes.push_back(fmt::format("{} may have your changes, so it is kept as {}", quote(name),
                                    quote(aside)));
      }
    }
    if (is_wanted) renames.move(staged / name, path);
  }
  renames.commit();
  std::ranges::for_each(notes, notice);
}

}  // namespace ingot::micro
