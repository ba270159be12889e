#include "base/scalar.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "base/narrow_float.hpp"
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

TEST(Scalar, NarrowFloatsHaveTheirPublishedRanges) {
  for (const auto& [type, smallest, largest] : {std::tuple(F8E4M3FN, 0x1p-9, 448.0),
                                                {F8E4M3FNUZ, 0x1p-10, 240},
                                                {F8E4M3B11FNUZ, 0x1p-13, 30},
                                                {F8E5M2, 0x1p-16, 57344},
                                                {F8E5M2FNUZ, 0x1p-17, 57344},
                                                {F4E2M1FN, 0.5, 6}}) {
    EXPECT_EQ(Scalar::from_bits(type, 1).to_double(), smallest);
    EXPECT_EQ(Scalar::from_bits(type, narrow_float(type).largest).to_double(), largest);
  }
  EXPECT_EQ(Scalar::lowest(F8E8M0FNU).to_double(), 0x1p-127);
  EXPECT_EQ(Scalar::highest(F8E8M0FNU).to_double(), 0x1p127);
}

TEST(Scalar, NarrowFloatsSurviveARoundTripAndTieToEven) {
  for (const DType type : all_dtypes()) {
    if (!is_narrow_float(type)) continue;
    const NarrowFloat format = narrow_float(type);
    for (uint64_t bits = 0; bits < format.largest; ++bits) {
      const double value = Scalar::from_bits(type, bits).to_double();
      const double middle = (value + Scalar::from_bits(type, bits + 1).to_double()) / 2;
      ASSERT_EQ(Scalar(type, value).bits(), bits);
      ASSERT_EQ(Scalar(type, std::nextafter(middle, 0)).bits(), bits);
      ASSERT_EQ(Scalar(type, middle).bits(), bits + (format.is_scale() ? 1 : bits % 2));
      ASSERT_EQ(Scalar(type, std::nextafter(middle, HUGE_VAL)).bits(), bits + 1);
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
  EXPECT_EQ(Scalar(I4, -9.0).to_int(), -8);
  EXPECT_EQ(Scalar(I4, -9).to_int(), 7);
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
