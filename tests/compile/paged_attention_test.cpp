#include "ops/attention/paged_attention.hpp"

#include "compile/schedule_test.hpp"

namespace ingot::test {
namespace {

class PagedAttention : public ScheduleTest {
 protected:
  Value numbers(const std::vector<double>& all) {
    return constant(graph, tensor_of(DType::I32, {std::ssize(all)}, all));
  }

  Value attend(DType type, int64_t group, int64_t size, int64_t window, Value list, Value starts,
               Value positions) {
    return paged_attention(
        {0.05F, window},
        {input({starts.dim(0), 2, group, size}), input({9, 2, size, kPageTokens}, type),
         input({9, 2, kPageTokens, size}, type), list, starts, positions});
  }

  /// A token that is decoded, a piece of a prompt, and one with a few guesses.
  Value attend_three_sequences(DType type, int64_t group, int64_t size, int64_t window) {
    std::vector<double> starts{0};
    std::vector<double> positions{40};
    for (const auto& [start, first, end] : {std::tuple(2, 110, 147), {7, 0, 4}}) {
      for (int i = first; i < end; ++i) {
        starts.push_back(start);
        positions.push_back(i);
      }
    }
    return attend(type, group, size, window, numbers({8, 1, 3, 0, 7, 2, 6, 5}), numbers(starts),
                  numbers(positions));
  }
};

TEST_P(PagedAttention, SeveralSequences) {
  const Values results{attend_three_sequences(DType::F16, 3, 32, INT32_MAX),
                       attend_three_sequences(DType::F32, 1, 48, 13),
                       attend_three_sequences(DType::BF16, 8, 16, 100)};
  EXPECT_THAT(check(results, {0}, 1e-5), ::testing::HasSubstr("paged attention"));
}

TEST_P(PagedAttention, AnyIndexStaysInside) {
  check({attend(DType::F32, 2, 16, 50, numbers({-1, 4, 99}), numbers({-5, 1, 1, 1, 2e9, 0}),
                numbers({70, 95, -3, 20, 33, 2e9}))},
        {0}, 1e-5);
}

INSTANTIATE_TEST_SUITE_P(EachTarget, PagedAttention, ::testing::ValuesIn(kTargetsAndGpus),
                         target_name);

}  // namespace
}  // namespace ingot::test
