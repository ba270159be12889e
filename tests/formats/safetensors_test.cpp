#include "formats/safetensors.hpp"

#include <fmt/format.h>

#include "support/folder.hpp"
#include "support/tensors.hpp"

namespace ingot {
namespace {

class Safetensors : public FolderTest {
 protected:
  static std::string with_length(uint64_t length, const std::string& rest) {
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + rest;
  }
  static std::string entry(const std::string& name, const std::string& type,
                           const std::string& shape, const std::string& offsets) {
    return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, type,
                       shape, offsets);
  }
  std::vector<NamedTensor> read(const std::string& entries, const std::string& data) const {
    const std::string header = "{" + entries + "}";
    return read_safetensors(write("file", with_length(header.size(), header + data)));
  }
};

TEST_F(Safetensors, ReadsTensorsInTheOrderOfTheirBytesAtAnyAlignment) {
  const std::string entries = entry("a", "I16", "2,1", "2,6") + "," +
                              entry("b", "BOOL", "2", "0,2") + "," +
                              entry("empty", "F32", "0,3", "2,2") + "," +
                              entry("c", "F16", "", "6,8") + R"(,"__metadata__":{"format":"pt"})";
  for (const std::string padding : {"", " "}) {
    const auto tensors = read(entries + padding, {"\0\7\1\0\xff\xff\0\x3c", 8});
    ASSERT_EQ(tensors.size(), 4);
    EXPECT_EQ(tensors[0].name + tensors[1].name + tensors[2].name + tensors[3].name, "bemptyac");
    EXPECT_EQ(tensors[0].tensor.elements<uint8_t>()[1], 1);
    EXPECT_TRUE(test::agree(
        {tensors[2].tensor, tensors[3].tensor},
        {test::tensor_of(DType::I16, {2, 1}, {1, -1}), test::tensor_of(DType::F16, {}, {1})}));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tensors[2].tensor.data()) % 2, 0);
  }
}

TEST_F(Safetensors, PointsIntoTheFile) {
  const auto tensors =
      read(entry("a", "U8", "3", "0,3") + "," + entry("b", "U8", "1", "3,4"), "wxyz");
  EXPECT_EQ(tensors[1].tensor.bytes().data(), tensors[0].tensor.bytes().data() + 3);
}

TEST_F(Safetensors, RefusesBadEntries) {
  const std::string whole = entry("a", "U8", "4", "0,4");
  const std::pair<std::string, std::string> cases[] = {
      {entry("a", "F32", "2", "0,8"), "truncated"},
      {entry("a", "F32", "2", "0,4"), "takes 8"},
      {entry("a", "C64", "1", "0,4"), "'C64' is not supported"},
      {entry("a", "U8", "-4", "0,4"), "whole numbers"},
      {entry("a", "U8", "4.0", "0,4"), "whole numbers"},
      {entry("a", "U8", "4", "0,18446744073709551615"), "whole numbers"},
      {entry("a", "U8", "4294967296,4294967296", "0,0"), "2^40"},
      {entry("a", "U8", "4", "4,0"), "a start and an end"},
      {entry("a", "U8", "4", "4"), "a start and an end"},
      {entry("a", "U8", "3", "0,3"), "no tensor has byte 3"},
      {entry("a", "U8", "2", "0,2") + "," + entry("a", "U8", "2", "2,4"), "no tensor has byte 0"},
      {whole + "," + entry("b", "U8", "2", "2,4"), "'b' overlaps"},
      {whole + R"(,"__metadata__":{"n":1})", "text to text"},
      {R"("a":[])", "dtype"},
      {R"("a":)", "not JSON"},
      {R"("a":)" + std::string(100000, '[') + std::string(100000, ']'), "dtype"},
  };
  for (const auto& bad : cases)
    EXPECT_THAT([&] { read(bad.first, "wxyz"); }, test::is_refused(bad.second));
}

TEST_F(Safetensors, RefusesBadHeaders) {
  const auto reading = [&](const std::string& bytes) {
    return [=, this] { read_safetensors(write("file", bytes)); };
  };
  EXPECT_THAT(reading(""), test::is_refused("not a safetensors file"));
  EXPECT_THAT(reading(with_length(3, "{}")), test::is_refused("truncated"));
  EXPECT_THAT(reading(with_length(UINT64_MAX, "{}")), test::is_refused("limit"));
}

}  // namespace
}  // namespace ingot
