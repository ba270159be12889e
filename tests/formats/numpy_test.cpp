#include <random>

#include "base/scalar.hpp"
#include "formats/literal.hpp"
#include "formats/npy.hpp"
#include "formats/npz.hpp"
#include "support/folder.hpp"
#include "support/tensors.hpp"

namespace ingot {
namespace {

using test::is_refused;

using namespace std::string_literals;

std::string npy(const std::string& header, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + data;
}

std::string header(const std::string& descr, const std::string& shape,
                   const std::string& fortran_order = "False") {
  return "{'descr': " + descr + ", 'fortran_order': " + fortran_order + ", 'shape': " + shape + "}";
}

std::string decoded(const std::string& file) {
  return format_literal(decode_npy(std::as_bytes(std::span(file))));
}

TEST(Npy, WritesWhatNumPyWrites) {
  std::string text = "{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }";
  text.resize(117, ' ');
  EXPECT_EQ(encode_npy(parse_literal("2xi16=1 -1")), npy(text + "\n", "\1\0\xff\xff"s));
}

TEST(Npy, ReadsEachVersionAndLayout) {
  for (const char version : {1, 2, 3}) {
    EXPECT_EQ(decoded(npy(header("'|u1'", "()"), "\7", version)), "ui8=7");
  }
  EXPECT_EQ(decoded(npy(header("'>i2'", "(2,)"), "\1\0\0\1"s)), "2xi16=256 1");
  EXPECT_EQ(decoded(npy(header("'>f4'", "(1L,)"), "\x3f\xc0\0\0"s)), "1xf32=1.5");
  EXPECT_EQ(decoded(npy(header("'<V2'", "(1,)"), "\xc0\x3f")), "1xbf16=1.5");
  EXPECT_EQ(decoded(npy(header("'<f1'", "(1,)"), "\x3e")), "1xf8E5M2=1.5");
  EXPECT_EQ(decoded(npy(header("'int4'", "(2,)"), "\x0f\xff")), "2xi4=-1 -1");
  EXPECT_EQ(decoded(npy(header("'|i1'", "(2, 1, 3)", "True"), "\1\4\2\5\3\6")),
            "2x1x3xi8=[[1 2 3]][[4 5 6]]");
  EXPECT_EQ(decoded(npy(header("'<f8'", "(0, 3)", "True"), "")), "0x3xf64=");
  EXPECT_EQ(decoded(npy(R"({"shape":(1,),"fortran_order":False,"descr":"u1",})", "\7")), "1xui8=7");
}

TEST(Npy, BooleansBecomeZeroOrOne) {
  const std::string file = npy(header("'|b1'", "(3,)"), "\0\1\xff"s);
  const Tensor tensor = decode_npy(std::as_bytes(std::span(file)));
  EXPECT_THAT(std::string(static_cast<char*>(tensor.data()), 3), "\0\1\1"s);
}

TEST(Npy, RefusesWhatItCannotRead) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "it is empty"},
      {"1,2,3\n", "not a .npy file"},
      {"\x93NUMPY\1", "truncated"},
      {npy(header("'|u1'", "()"), "\7", 4), "version 4.0"},
      {npy(header("'<f4'", "(2,)"), "1234"), "4 bytes of data, and f32[2] takes 8"},
      {npy(header("'<f4'", "()"), "12345"), "5 bytes of data"},
      {npy(header("'<f4'", "(1000000, 1000000)"), ""), "0 bytes of data"},
      {npy(header("'<f4'", "(4294967296, 4294967296)"), ""), "more than 2^40 elements"},
      {npy(header("'<f4'", "(-1,)"), ""), "header is damaged"},
      {npy(header("'<f4'", "()", "1"), "1234"), "header is damaged"},
      {npy("{'descr': '<f4', 'shape': ()}", "1234"), "header is damaged"},
      {npy(header("'<m8'", "()"), "12345678"), "the NumPy type '<m8'"},
      {npy(header("'|O'", "()"), ""), "the NumPy type '|O'"},
      {npy(header("[('a', '<f4')]", "()"), "1234"), "holds records"},
  };
  for (const auto& item : cases) {
    EXPECT_THAT([&] { decoded(item.first); }, is_refused(item.second));
  }
}

class Npz : public FolderTest {
 protected:
  static std::string listing(std::span<const NamedTensor> arrays) {
    std::string text;
    for (const auto& [name, tensor] : arrays) text += name + ": " + format_literal(tensor) + "\n";
    return text;
  }

  std::string encoded(std::span<const NamedTensor> arrays) const {
    write_npz(folder_ / "encoded.npz", arrays);
    return std::string(MappedFile(folder_ / "encoded.npz").text());
  }
};

TEST_F(Npz, KeepsOrderNamesAndTypes) {
  std::vector<NamedTensor> arrays;
  for (const char* name : {"z", "../a/b:0", "x.npy", "", "größe", "\xff\n"}) {
    arrays.push_back({name, parse_literal("2x0xf32=")});
  }
  for (const DType type : all_dtypes()) {
    const std::string name(short_name(type));
    const Tensor tensor = parse_literal("2x2x" + name + "=1");
    set_element(tensor, 1, Scalar::lowest(type));
    arrays.push_back({name, tensor});
  }
  EXPECT_EQ(listing(read_npz(write("a.npz", encoded(arrays)))), listing(arrays));
}

TEST_F(Npz, ARepeatedNameIsWrittenOnce) {
  const NamedTensor arrays[] = {{"y", parse_literal("i8=1")}, {"y", parse_literal("i8=2")}};
  EXPECT_EQ(listing(read_npz(write("a.npz", encoded(arrays)))), "y: i8=2\n");
}

TEST_F(Npz, AFailedWriteLeavesTheEarlierFile) {
  const std::string path = write("a.npz", "earlier");
  for (const std::string& name : {"a\0b"s, std::string(70'000, 'a')}) {
    const NamedTensor arrays[] = {{"fine", Tensor()}, {name, Tensor()}};
    EXPECT_THAT([&] { write_npz(path, arrays); }, is_refused("can't hold the name"));
  }
  EXPECT_EQ(MappedFile(path).text(), "earlier");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1);
}

TEST_F(Npz, RefusesOtherFiles) {
  EXPECT_THAT([&] { read_npz(write("a.npz", "")); }, is_refused("a.npz: it is empty"));
  EXPECT_THAT([&] { read_npz(write("a.npz", "x,y\n")); }, is_refused("not a .npz file"));
  EXPECT_THAT([&] { read_npz(write("a.npz", encode_npy({}))); }, is_refused("is a .npy file"));
}

TEST_F(Npz, DamageIsRefusedOrChangesNoValue) {
  const NamedTensor arrays[] = {{"x", parse_literal("2x2xf32=1 2 3 4")}};
  const std::string whole = encoded(arrays);
  std::mt19937 random(1);
  int refused = 0;
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THROW(read_npz(write("a.npz", whole.substr(0, at))), UserError);
    std::string damaged = whole;
    damaged[at] ^= 1 << random() % 8;
    try {
      for (const NamedTensor& array : read_npz(write("a.npz", damaged))) {
        EXPECT_EQ(format_literal(array.tensor), "2x2xf32=[1 2][3 4]") << at;
      }
    } catch (const UserError&) {
      ++refused;
    }
  }
  EXPECT_GE(refused, encode_npy(arrays[0].tensor).size());
}

}  // namespace
}  // namespace ingot
