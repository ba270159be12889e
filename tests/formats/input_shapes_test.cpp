#include "formats/input_shapes.hpp"

#include "support/tensors.hpp"

namespace ingot {
namespace {

using test::is_refused;

TEST(InputShapes, ReadsSizesAndNames) {
  EXPECT_EQ(parse_input_shapes("x:[batch,3,224] mask:[batch,seq]"),
            (InputShapes{{"x", {"batch", 3, 224}}, {"mask", {"batch", "seq"}}}));
  EXPECT_EQ(parse_input_shapes(" input:0:[ 1, 0 ], my/odd name[1]: [] "),
            (InputShapes{{"input:0", {1, int64_t{0}}}, {"my/odd name[1]", {}}}));
}

TEST(InputShapes, RefusesWhatItCouldMisread) {
  const std::pair<std::string, std::string> cases[] = {
      {"x", "is not an input's shape"},      {"x:1,2", "is not an input's shape"},
      {"x:[1,2", "is not an input's shape"}, {"x:[1] y", "'y' is not an input's shape"},
      {"x:[1] x:[2]", "given twice"},        {"x:[-1,2]", "the shape of 'x': '-1' is not a size"},
      {"x:[?]", "'?' is not a size"},        {"x:[1,,2]", "'' is not a size"},
      {"x:[1 2]", "'1 2' is not a size"},    {"x:[1x2]", "'1x2' is not a size"},
      {"x:[1.5]", "'1.5' is not a size"},    {"x:[99999999999999999999]", "is not a size"},
  };
  for (const auto& item : cases) {
    EXPECT_THAT([&] { parse_input_shapes(item.first); }, is_refused(item.second)) << item.first;
  }
}

}  // namespace
}  // namespace ingot
