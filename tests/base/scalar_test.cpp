#include "base/scalar.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "base/scalar_op.hpp"
#include "base/text.hpp"
#include "ingot/error.hpp"

namespace ingot {
namespace {

using enum DType;

TEST(Scalar, NarrowFloatsHaveTheirPublishedBits) {
  EXPECT_EQ(Scalar(F16, 1.0).bits(), 0x3c00);
  EXPECT_EQ(Scalar(F16, 65504.0).bits(), 0x7bff);
  EXPECT_EQ(Scalar(F16, 65520.0).bits(), 0x7c00);
  EXPECT_EQ(Scalar(F16, -0x1p-24).bits(), 0x8001);
  EXPECT_EQ(Scalar(BF16, 3.140625).bits(), 0x4049);
}

TEST(Scalar, NarrowFloatsSurviveARoundTripAndTieToEven) {
  for (const DType type : {F16, BF16}) {
    for (uint64_t bits = 0; bits < 0x7bff; ++bits) {
      const double value = Scalar::from_bits(type, bits).to_double();
      const double next = Scalar::from_bits(type, bits + 1).to_double();
      ASSERT_EQ(Scalar(type, value).bits(), bits);
      ASSERT_EQ(Scalar(type, (value + next) / 2).bits(), bits + bits % 2);
    }
  }
}

TEST(Scalar, FloatsSaturateAndIntegersWrap) {
  EXPECT_EQ(Scalar(I8, 300.0).to_int(), 127);
  EXPECT_EQ(Scalar(U8, -1.5).to_int(), 0);
  EXPECT_EQ(Scalar(I32, -2.9).to_int(), -2);
  EXPECT_EQ(Scalar(I64, NAN).to_int(), 0);
  EXPECT_EQ(Scalar(I64, 1e30).to_int(), INT64_MAX);
  EXPECT_EQ(Scalar(I8, 300).to_int(), 44);
  EXPECT_EQ(Scalar(Bool, 256).to_int(), 1);
}

TEST(ScalarOp, IntegerDivisionTruncatesAndNeverTraps) {
  const auto divide = [](ScalarOp op, int64_t a, int64_t b) {
    return apply(op, I64, std::array{Scalar(I64, a), Scalar(I64, b)}).to_int();
  };
  EXPECT_EQ(divide(ScalarOp::Div, -7, 2), -3);
  EXPECT_EQ(divide(ScalarOp::Rem, -7, 2), -1);
  EXPECT_EQ(divide(ScalarOp::Div, INT64_MIN, -1), INT64_MIN);
  EXPECT_THROW(divide(ScalarOp::Div, 1, 0), UserError);
}

TEST(Text, ControlCharactersAndBrokenUtf8AreEscaped) {
  EXPECT_EQ(quote("a\x1b[0m\n"), "'a\\x1b[0m\\x0a'");
  EXPECT_EQ(printable("größe 尺寸"), "größe 尺寸");
  EXPECT_EQ(printable("\xc3(\xed\xa0\x80"), "\\xc3(\\xed\\xa0\\x80");
}

}  // namespace
}  // namespace ingot
