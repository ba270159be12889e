#include "runtime/c_header.hpp"

#include <gmock/gmock.h>

#include "ingot/error.hpp"

namespace ingot {
namespace {

using testing::HasSubstr;

TEST(CHeader, HoldsTheAbiTheSignatureAndTheDeclaration) {
  const std::string header = c_header(R"({"symbol": "ingot_digits", "functions": [{"name": "main",
      "inputs": [{"name": "image", "dtype": "float32", "shape": ["batch", 8]}],
      "outputs": [{"name": "/top/best", "dtype": "int64", "shape": []}]}]})",
                                      "struct Abi {};\n");
  EXPECT_THAT(header, HasSubstr("\nstruct Abi {};\n"));
  EXPECT_THAT(header, HasSubstr(R"(/*
 * function 0 "main"
 *   input 0 "image": float32[batch,8]
 *   output 0 "/top/best": int64[]
 */
const IngotArtifact* ingot_digits(void);
)"));
}

TEST(CHeader, NamesStayInsideTheComment) {
  const std::string header = c_header(R"({"symbol": "ingot_x", "functions": [{"name": "*/",
      "inputs": [{"name": "\\\n\u0000\u202e", "dtype": "bool", "shape": ["?\u003f/"]}],
      "outputs": []}]})",
                                      "");
  EXPECT_THAT(header, HasSubstr(R"(function 0 "\x2a/")"));
  EXPECT_THAT(header, HasSubstr(R"("\x5c\x0a\x00\xe2\x80\xae": bool[\x3f\x3f/])"));
  EXPECT_THROW(c_header(R"({"symbol": "ingot_x; int y", "functions": []})", ""), InternalError);
}

}  // namespace
}  // namespace ingot
