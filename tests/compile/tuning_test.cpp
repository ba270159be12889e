// What the tuner finds depends on the clock, so this plants a choice that the cost model won't
// make.
#include "session/tuning.hpp"

#include <cstdlib>

#include "session/cache.hpp"
#include "support/folder.hpp"

namespace ingot::test {
namespace {

class Tuning : public FolderTest {
 protected:
  void SetUp() override {
    FolderTest::SetUp();
    setenv("INGOT_CACHE_DIR", (folder_ / "cache").c_str(), /*overwrite=*/1);
    unsetenv("INGOT_CACHE_SIZE");
  }
  void TearDown() override {
    unsetenv("INGOT_CACHE_DIR");
    FolderTest::TearDown();
  }
};

TEST_F(Tuning, ALaterCompileTakesTheStoredChoices) {
  const std::filesystem::path model = write("model.mlir", R"(
      func.func @main(%a: tensor<64x32xf32>, %b: tensor<32x48xf32>) -> tensor<64x48xf32> {
        %y = stablehlo.dot %a, %b : (tensor<64x32xf32>, tensor<32x48xf32>) -> tensor<64x48xf32>
        return %y : tensor<64x48xf32>
      })");
  const CompileOptions options{.target = "x86-64-v3"};
  const auto has_narrow_panels = testing::ContainsRegex("matmul [0-9]+x8\"");
  EXPECT_THAT(compile(model, options).description(), testing::Not(has_narrow_panels));

  Cache().store(key_of_choices(ModelSource(model), options),
                text_of({{"panel of f32[64,32] by f32[32,48]", 8}}));
  EXPECT_THAT(compile(model, options).description(), has_narrow_panels);
}

}  // namespace
}  // namespace ingot::test
