#include "formats/literal.hpp"

#include <cmath>
#include <random>

#include "base/scalar.hpp"
#include "formats/npy.hpp"
#include "support/folder.hpp"
#include "support/tensors.hpp"

namespace ingot {
namespace {

using test::is_refused;

using namespace std::string_literals;
using Case = std::pair<std::string, std::string>;

TEST(Literal, ReadsEachSpelling) {
  const Case cases[] = {
      {"2x2xf32=1 2 3 4", "2x2xf32=[1 2][3 4]"},
      {"2x2xi32=[[1 2][3 4]]", "2x2xi32=[1 2][3 4]"},
      {"2x2xi32=[1 2][3 4]", "2x2xi32=[1 2][3 4]"},
      {"2x2xi32=[1 2 3 4]", "2x2xi32=[1 2][3 4]"},
      {"2x2xf32=[[1,2],[3,4]]", "2x2xf32=[1 2][3 4]"},
      {"2x2xf32= [[1., 2.],\n [3., 4.]] ", "2x2xf32=[1 2][3 4]"},
      {"2x1x2xi8=1,2,3,4", "2x1x2xi8=[[1 2]][[3 4]]"},
      {"1x3xf32=[1 2 3]", "1x3xf32=[1 2 3]"},
      {"1x3xf32=0", "1x3xf32=[0 0 0]"},
      {"f32=-2", "f32=-2"},
      {"2xf32=1.5,2.5", "2xf32=1.5 2.5"},
      {"2xf32=1, 5", "2xf32=1 5"},
      {"2xi32=1,5", "2xi32=1 5"},
      {"5xfloat32=nan INF -inf +1e3 -0", "5xf32=nan inf -inf 1000 -0"},
      {"f32=1e-60", "f32=0"},
      {"f32=1.00000005960464477540", "f32=1.0000001"},
      {"f16=65504", "f16=65504"},
      {"bf16=1.003", "bf16=1"},
      {"4xi1=1 0 true false", "4xi1=1 0 1 0"},
      {"2xsi8=-128 127", "2xi8=-128 127"},
      {"ui8=255", "ui8=255"},
      {"i64=-9223372036854775808", "i64=-9223372036854775808"},
      {"ui64=18446744073709551615", "ui64=18446744073709551615"},
      {"0x3xf32=", "0x3xf32="},
      {"2x0xf32=[[][]]", "2x0xf32="},
  };
  for (const auto& [text, expected] : cases) {
    EXPECT_EQ(format_literal(parse_literal(text)), expected) << text;
  }
}

TEST(Literal, RefusesWhatItCouldMisread) {
  const Case cases[] = {
      {"", "is not a value"},
      {"input.npy", "@file.npy"},
      {"2x2=1", "'2' is not a size or an element type"},
      {"2x2xf33=1", "'f33' is not a size or an element type"},
      {"-1xf32=1", "is not a size"},
      {"sint8x=1", "is not a size"},
      {"99999999999999999999xf32=1", "is not a size"},
      {"4294967296x4294967296xf32=1", "more than 2^40 elements"},
      {"2x2xf32=1 2 3", "has 4 elements, and the value gives 3"},
      {"2x2xf32=[1]", "has 4 elements, and the value gives 1"},
      {"f32=1 2", "the value gives 2"},
      {"f32=", "the value gives 0"},
      {"i8=128", "from -128 to 127"},
      {"i8=-129", "from -128 to 127"},
      {"ui8=-1", "from 0 to 255"},
      {"i1=2", "from 0 to 1"},
      {"i64=9223372036854775808", "not a whole number"},
      {"ui64=18446744073709551616", "not a whole number"},
      {"i32=1.5", "not a whole number"},
      {"i32=1e3", "not a whole number"},
      {"i32=0x10", "not a whole number"},
      {"i32=nan", "not a whole number"},
      {"f32=1e39", "too large for f32"},
      {"f16=70000", "too large for f16"},
      {"f8E4M3FN=-470", "too large for f8E4M3FN"},
      {"f4E2M1FN=8", "too large for f4E2M1FN"},
      {"f8E4M3FN=inf", "not a number that f8E4M3FN holds"},
      {"f4E2M1FN=nan", "not a number that f4E2M1FN holds"},
      {"f8E8M0FNU=0", "not a number that f8E8M0FNU holds"},
      {"i4=8", "from -8 to 7"},
      {"ui2=-1", "from 0 to 3"},
      {"f64=1e999", "not a number that f64 holds"},
      {"f32=1.5f", "not a number"},
      {"f32=+-1", "not a number"},
      {"2xf32=1;2", "not a number"},
      {"2x2xf32=[[1 2 3][4]]", "has 3 items, and another has 1"},
      {"2x2xf32=[[1 2] 3 4]", "same count of brackets"},
      {"2x3xf32=[[1 2][3 4][5 6]]", "brackets have the shape 3x2"},
      {"2xf32=[1 2", "not closed"},
      {"2xf32=1 2]", "closes nothing"},
      {"2xf32=1,,2", "an element is missing"},
      {"f32=1,5", "'1,5' could be one number or two"},
      {"2xf32=1,5", "could be one number or two"},
      {"4xf32=1,5 2,5", "could be one number or two"},
      {"4xf32=[1,5, 2,5]", "could be one number or two"},
      {"2xf32=1,234.5", "could be one number or two"},
      {"2xi32=1,000", "could be one number or two"},
      {"f32=\x1b[2J", "\\x1b"},
      {"f32=" + std::string(100'000, '['), "not closed"},
  };
  for (const Case& item : cases) {
    EXPECT_THAT([&] { parse_literal(item.first); }, is_refused(item.second)) << item.first;
  }
}

TEST(Literal, WhatIsPrintedReadsBackBitForBit) {
  std::mt19937_64 random(1);
  const std::vector<int64_t> shapes[] = {{}, {1}, {2}, {1, 1}, {3, 1}, {1, 2, 3}, {2, 3, 1, 4}};
  for (const DType type : all_dtypes()) {
    for (const auto& shape : shapes) {
      const Tensor tensor(type, shape);
      for (int64_t i = 0; i < tensor.size(); ++i) {
        const Scalar value = Scalar::from_bits(type, random());
        if (!std::isnan(value.to_double())) set_element(tensor, i, value);
      }
      const std::string text = format_literal(tensor);
      EXPECT_EQ(encode_npy(parse_literal(text)), encode_npy(tensor)) << text;
    }
  }
}

TEST(Literal, PrintingStopsAtTheLimit) {
  const Tensor tensor = parse_literal("2x2xi8=1 2 3 4");
  EXPECT_EQ(format_literal(tensor, 3), "2x2xi8=[1 2][3 ...");
  EXPECT_EQ(format_literal(tensor, 4), "2x2xi8=[1 2][3 4]");
}

using LiteralFile = FolderTest;

TEST_F(LiteralFile, ReadsRawBytes) {
  const std::string path = write("a=b.bin", "\x01\x00\xff\xff"s);
  EXPECT_EQ(format_literal(parse_literal("2xi16=@" + path)), "2xi16=1 -1");
  EXPECT_THAT([&] { parse_literal("3xi16=@" + path); }, is_refused("4 bytes of data"));
  EXPECT_THAT([&] { parse_literal("@" + path); }, is_refused("not a .npy file"));
  EXPECT_THAT([&] { parse_literal("@" + path + "x"); }, is_refused("No such file"));
  EXPECT_THAT([&] { parse_literal("2xi16=@" + write("a.csv", "1,2\n").string()); },
              is_refused("as text"));
}

TEST_F(LiteralFile, NeverTakesANpyHeaderForData) {
  const std::string content = encode_npy(parse_literal("2xui8=1 2"));
  const std::string path = write("a.npy", content);
  EXPECT_EQ(format_literal(parse_literal("@" + path)), "2xui8=1 2");
  EXPECT_EQ(format_literal(parse_literal("2xui8=@" + path)), "2xui8=1 2");
  EXPECT_THAT([&] { parse_literal(std::to_string(content.size()) + "xui8=@" + path); },
              is_refused("holds 2xui8"));
}

}  // namespace
}  // namespace ingot
