// Each file in findings/READER once broke that reader.
#include <gtest/gtest.h>

#include "base/file.hpp"
#include "fuzz/readers.hpp"

namespace ingot::test {
namespace {

TEST(Fuzz, FindingsStayMended) {
  for (const auto& folder : std::filesystem::directory_iterator(FINDINGS)) {
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      const Reader reader = all_readers().at(folder.path().filename());
      EXPECT_NO_THROW(is_read(reader, MappedFile(file).text())) << file;
    }
  }
}

TEST(Fuzz, TheReadersTakeSoundInput) {
  EXPECT_TRUE(is_read(all_readers().at("values"), "2x2xf32=[1 2][3 -inf]"));
  EXPECT_TRUE(is_read(all_readers().at("frames"), "\xc0\xdb\xdc noise \xdb"));
  EXPECT_TRUE(is_read(all_readers().at("boards"),
                      R"({"format_version": 1, "name": "own", "based_on": "rpi_pico"})"));
  EXPECT_FALSE(is_read(all_readers().at("onnx"), "noise"));
}

}  // namespace
}  // namespace ingot::test
