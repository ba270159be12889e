// For tests that work with files.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <iterator>
#include <string>
#include <string_view>

#include "base/file.hpp"

namespace ingot {

inline auto entries_in(const std::filesystem::path& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

/// Gives each test an empty folder.
class FolderTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "ingot-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }
  void TearDown() override { remove_all(folder_); }

  /// Writes a file, and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view content) const {
    std::filesystem::path path = folder_ / name;
    create_directories(path.parent_path());
    write_file(path, content);
    return path;
  }

  std::filesystem::path folder_;
};

}  // namespace ingot
