#include "emit/gpu/wgmma.hpp"

#include <set>

#include "base/narrow_float.hpp"
#include "base/vectors.hpp"

namespace ingot::emit::gpu {
namespace {

std::string definition_for(const loops::TileProduct& product) {
  const bool is_integer = product.dtype == DType::I8;
  const int count = 4 * product.column_tiles;
  const std::string instruction =
      fmt::format("wgmma.mma_async.sync.aligned.m64n{0}k{1}.{2}.{3}.{3}", 8 * product.column_tiles,
                  loops::Tile::kStepBytes / size_of(product.dtype), is_integer ? "s32" : "f32",
                  is_integer                    ? "s8"
                  : product.dtype == DType::F32 ? "tf32"
                                                : short_name(product.dtype));
  // It adds to the sums, and negates neither operand.
  std::string flags = is_integer ? "1" : "1, 1, 1";
  if (is_half(product.dtype))
    flags += fmt::format(", {:d}, {:d}", product.lhs.is_transposed, product.rhs.is_transposed);
  const auto sums = transformed(sequence(0, count), [&](int i) {
    return fmt::format(R"("+{}"(c[{}]))", is_integer ? 'r' : 'f', i);
  });
  return fmt::format(R"(template <>
struct Wgmma<Mma_{0}, {1}, {2:d}, {3:d}> {{
  HELPER void add(Mma_{0}::Sum* c, uint64_t a, uint64_t b) {{
    asm volatile("{4} {{%{5}}}, %{6}, %{7}, {8};"
                 : {9}
                 : "l"(a), "l"(b));
  }}
}};
)",
                     product.dtype, product.column_tiles, product.lhs.is_transposed,
                     product.rhs.is_transposed, instruction, fmt::join(sequence(0, count), ", %"),
                     count, count + 1, flags, fmt::join(sums, ", "));
}

}  // namespace

std::string define_wgmma(const loops::Programs& programs) {
  std::set<std::string> definitions;
  for (const loops::Program& program : programs) {
    for (const loops::Function& kernel : program.kernels) {
      for_each_statement(kernel.body, [&](const loops::Statement& x) {
        if (const auto* product = std::get_if<loops::TileProduct>(&x.action))
          definitions.insert(definition_for(*product));
      });
    }
  }
  if (definitions.empty()) return "";
  return fmt::format("\n#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n{}#endif\n", fmt::join(definitions, ""));
}

}  // namespace ingot::emit::gpu
