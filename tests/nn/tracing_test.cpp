#include <gmock/gmock.h>
#include <gtest/gtest-spi.h>

#include "ingot/testing.hpp"
#include "support/tensors.hpp"

namespace ingot::nn {
namespace {

using enum DType;
using ingot::testing::check_layer;
using ingot::testing::check_model;
using ingot::testing::compile_and_call;
using ingot::testing::env;
using ingot::testing::expect_close;
using ingot::testing::expect_equal_shapes;
using test::tensor_of;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// No test fills the user's own compile cache.
const int kCacheIsOff = setenv("INGOT_CACHE_SIZE", "0", 1);

const WeightStore& doubling() {
  static const WeightStore store({{"fc.weight", tensor_of(F32, {2, 2}, {0, 2, 1, 0})}});
  return store;
}

TEST(Tracing, AxesMeetByTag) {
  const auto product = [](const Array& a, const Array& b) {
    const Array y = dot(a, b, {"k"});
    expect_equal_shapes(y.shape(), {F32, {{"m", 2}, {"n", 1}}});
    return y + sum(a, {"k"});
  };
  const auto outputs = compile_and_call(
      product, {tensor_of(F32, {2, 2}, {1, 2, 3, 4}), tensor_of(F32, {1, 2}, {10, 100})},
      {{F32, {{"k", 2}, {"m", 2}}}, {F32, {{"n", 1}, {"k", 2}}}});
  expect_close(outputs.at(0), tensor_of(F32, {2, 1}, {314, 426}));
}

TEST(Tracing, SumsOfBytesDoNotWrap) {
  const auto totals = [](const Array& x) { return cumsum(x, 0) + sum(x); };
  expect_close(compile_and_call(totals, {tensor_of(U8, {2}, {200, 100})}).at(0),
               tensor_of(I64, {2}, {500, 600}));
}

TEST(Tracing, AMistakeHasBothShapesAndTheLine) {
  const int line = __LINE__ + 1;
  const auto add = [](const Array& a, const Array& b) { return a + b; };
  const auto trace = [&] { Trace(add, {Shape(F32, {{"s", 2}}), Shape(F32, {{"s", 3}})}); };
  EXPECT_THAT(trace,
              ThrowsMessage<UserError>(AllOf(HasSubstr("tracing_test.cpp:" + std::to_string(line)),
                                             HasSubstr("f32[s=2] and f32[s=3]"))));
}

TEST(Tracing, WeightsAreBoundLaterOrBakedIn) {
  const Trace trace(Linear(weight("fc.weight", {F32, {2, 2}})),
                    {Shape(F32, {{"s", "rows"}, {"d", 2}})});
  const Tensor x = tensor_of(F32, {1, 2}, {3, 4});
  expect_close(env().load(trace, doubling())({x}).at(0), tensor_of(F32, {1, 2}, {8, 3}));
  expect_close(compile(trace, doubling())["main"]({x}).at(0), tensor_of(F32, {1, 2}, {8, 3}));
}

TEST(Assertions, FailWithTheirReasons) {
  EXPECT_NONFATAL_FAILURE(expect_close(tensor_of(I4, {2}, {1, 2}), tensor_of(I4, {2}, {1, 3})),
                          "1 of 2 elements differ");
  EXPECT_NONFATAL_FAILURE(expect_equal_shapes({F32, {{"a", 1}}}, {F32, {{"b", 1}}}), "f32[b=1]");

  const Tensor x = tensor_of(F32, {2}, {3, 4});
  const WeightStore activations({{"fc.in.0", x},
                                 {"fc.out.0", tensor_of(F32, {2}, {8, 3})},
                                 {"same.in.0", x},
                                 {"same.out.0", x}});
  const Linear layer(doubling()["fc"]);
  EXPECT_TRUE(check_layer(layer, doubling(), activations, "fc"));
  EXPECT_NONFATAL_FAILURE(check_layer(layer, doubling(), activations, "fd"), "nothing");
  EXPECT_NONFATAL_FAILURE(check_model({{"fc", layer}, {"same", layer}}, doubling(), activations),
                          "the layer 'same' departs");
}

}  // namespace
}  // namespace ingot::nn
