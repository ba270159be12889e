// Many models are trained in 16 bits and exported in 32. With few rows, as when a decoder makes one
// token, a matmul's time goes into fetching its weights, so those are stored in the 16 bits that
// hold them exactly. The kernel widens them again, and the results keep their bits.
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <numeric>

#include "base/mapped_pages.hpp"
#include "base/vectors.hpp"
#include "graph/builder.hpp"
#include "rewrite/passes.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/widening.hpp"

namespace ingot {
namespace {

/// The bits of a half, which mean nothing unless it is the same number.
struct Half {
  uint16_t bits;
  bool is_exact;
};

Half as_float16(uint32_t bits) {
  const uint32_t magnitude = bits & 0x7fffffff;
  const float size = std::bit_cast<float>(magnitude);
  // A subnormal counts steps of 2^-24, and a normal number only loses 13 bits and 112 of its bias.
  const bool is_subnormal = size < 0x1p-14f;
  const float steps = is_subnormal ? size * 0x1p24f : 0;
  const auto whole_steps = static_cast<int32_t>(steps);
  const uint32_t half = is_subnormal ? whole_steps : (magnitude >> 13) - (112 << 10);
  return {
      static_cast<uint16_t>((bits >> 16 & 0x8000) | half),
      is_subnormal ? static_cast<float>(whole_steps) == steps : size <= 65504 && bits << 19 == 0};
}

/// Shows `accept` the bits of each block of elements and its place, until it returns false. Most
/// weights need their 32 bits, which the first block shows.
template <typename Accept>
bool accepts_all(const Tensor& floats, const Accept& accept) {
  constexpr int64_t kBlock = 1024;
  for (int64_t first = 0; first < floats.size(); first += kBlock) {
    uint32_t bits[kBlock];
    const std::span block(bits, std::min(kBlock, floats.size() - first));
    std::memcpy(bits, &floats.bytes()[first * sizeof(float)], block.size_bytes());
    if (!accept(block, first)) return false;
  }
  release_pages(floats.bytes());
  return true;
}

/// A bfloat16 is the upper half of a float32, so this is the same memory with a last axis of 2.
std::optional<Tensor> as_pairs_of_bfloat16(const Tensor& floats) {
  const auto fits = [](std::span<uint32_t> block, int64_t) {
    return std::reduce(block.begin(), block.end(), 0U, std::bit_or()) << 16 == 0;
  };
  if (!accepts_all(floats, fits)) return std::nullopt;
  return Tensor(DType::BF16, joined(floats.shape(), std::vector<int64_t>{2}), floats.data(),
                std::make_shared<Tensor>(floats));
}

std::optional<Tensor> copy_as_float16(const Tensor& floats) {
  std::optional<Tensor> halves;
  const auto convert = [&](std::span<uint32_t> block, int64_t first) {
    bool is_exact = true;
    for (const uint32_t bits : block) is_exact &= as_float16(bits).is_exact;
    if (!is_exact) return false;
    if (!halves) halves.emplace(DType::F16, floats.shape());
    std::ranges::transform(block, &halves->elements<uint16_t>()[first],
                           [](uint32_t bits) { return as_float16(bits).bits; });
    return true;
  };
  return accepts_all(floats, convert) ? halves : std::nullopt;
}

class Halver {
 public:
  explicit Halver(bool allows_float16) : allows_float16_(allows_float16) {}

  std::optional<Values> operator()(Graph& target, const Node& node, const Values& in) {
    const auto* contract = node.as<prim::Contract>();
    if (!contract || contract->is_absorbed() || in[0].node().is_fixed) return std::nullopt;
    const Shape rows =
        part(in[0].shape(), contract->batch_rank, in[0].rank() - contract->reduce_rank);
    const Value weights = may_have_few_rows(product(rows)) ? halved(in[1]) : in[1];
    if (weights == in[1]) return std::nullopt;
    return target.add(*contract, {in[0], weights}).results();
  }

 private:
  Value halved(Value x) {
    if (const auto* outer = x.node().as<prim::View>(); outer && !outer->fill && !outer->stored)
      return view(halved(x.node().operands[0]), outer->shape,
                  [&](const Index&) { return outer->index; });
    const auto* source = x.node().as<prim::Constant>();
    if (!source || x.dtype() != DType::F32 || source->tensor.size() < kFewestWeightsToHalve)
      return x;
    // Both arms of an If may use a weight, and should share its halves.
    const Tensor& floats = source->tensor;
    const auto [known, is_new] = halves_.try_emplace({floats.data(), floats.shape()});
    std::optional<Tensor>& halves = known->second;
    if (is_new) halves = as_pairs_of_bfloat16(floats);
    if (is_new && !halves && allows_float16_) halves = copy_as_float16(floats);
    if (!halves) return x;
    const Value narrow = constant(x.graph(), *halves);
    if (narrow.dtype() == DType::F16) return widen(narrow);
    return widen(view(narrow, x.shape(), [](const Index& i) { return joined(i, Index{1}); }));
  }

  bool allows_float16_;
  std::map<std::pair<const void*, std::vector<int64_t>>, std::optional<Tensor>> halves_;
};

}  // namespace

std::unique_ptr<Graph> halve_weights(const Graph& graph, bool allows_float16) {
  return rebuild(graph, Halver(allows_float16));
}

}  // namespace ingot
