// What the runtime's tests share.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>

namespace ingot {

inline auto entries_in(const std::filesystem::path& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

/// Gives each test an empty folder.
class FolderTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "ingot-runtime-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }
  void TearDown() override { remove_all(folder_); }

  /// Replaces the file, as the compiler does, by renaming a new one.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const {
    std::filesystem::path path = folder_ / name;
    create_directories(path.parent_path());
    std::ofstream(folder_ / "new", std::ios::binary) << content;
    std::filesystem::rename(folder_ / "new", path);
    return path;
  }

  std::filesystem::path folder_;
};

}  // namespace ingot
