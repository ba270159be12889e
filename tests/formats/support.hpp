#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/file.hpp"
#include "ingot/error.hpp"

namespace ingot {

inline auto is_refused(const std::string& cause) {
  return testing::ThrowsMessage<UserError>(testing::HasSubstr(cause));
}

/// Gives each test an empty folder.
class FolderTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string pattern = testing::TempDir() + "ingot-XXXXXX";
    ASSERT_NE(mkdtemp(pattern.data()), nullptr);
    folder_ = pattern;
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  /// Writes a file and returns its path.
  std::string save(std::string_view name, std::string_view content) const {
    write_file(folder_ / name, content);
    return folder_ / name;
  }

  std::filesystem::path folder_;
};

}  // namespace ingot
