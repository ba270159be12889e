// The rewrites. Each returns a graph that computes the same outputs, unless it says otherwise.
#pragma once

#include <functional>
#include <memory>

#include "graph/graph.hpp"
#include "ops/composites.hpp"

namespace ingot {

/// Chooses the side of the tiles for a convolution, or for the gradient of its weights: 2 or 4, or
/// 1 to leave it direct.
using WinogradTile = std::function<int(const Node& convolution)>;
/// The choice by a model of the cost on a core that does so many multiply-adds in a cycle. Weights
/// that vary are transformed in each call, as their gradient is.
int choose_winograd_tile(int multiply_adds, const Window& window, const Shape& result,
                         const Sym& channels, bool weights_vary = false);

/// Computes convolutions with fewer products, which rounds differently. Tiles where that would
/// matter are found as the model runs, and computed directly.
std::unique_ptr<Graph> use_winograd(const Graph& graph, const WinogradTile& tile);

/// Leaves out the taps of a convolution where they lie in the padding. `tile` tells whether
/// Winograd's method would take it otherwise.
std::unique_ptr<Graph> skip_padded_taps(const Graph& graph, const WinogradTile& tile);

struct PairedPanels {
  int width;
  /// Longer sums are cut into parts, as by `split_sums`.
  int64_t terms_in_part;
  int64_t cache_bytes;
};

/// Multiplies by constant weights with a third fewer multiplications and more additions, which
/// rounds differently.
std::unique_ptr<Graph> pair_products(const Graph& graph, const PairedPanels& panels);

/// Swaps the operands of a product that is only used transposed.
std::unique_ptr<Graph> orient_products(const Graph& graph);

/// Turns attention into a softmax_product, which never holds all the scores at once.
std::unique_ptr<Graph> recognize_attention(const Graph& graph);

/// Gives each query of a softmax_product the range of keys that its masks leave, so that the kernel
/// can skip the others.
std::unique_ptr<Graph> bound_keys(const Graph& graph);

/// Where masks keep some tokens of a batch from every output, computes only the others.
std::unique_ptr<Graph> skip_padding(const Graph& graph);

/// Whether that pass would skip any tokens on account of the input of this name.
bool mask_hides_work(const Graph& graph, const std::string& mask);

/// Changes the outputs to zeros at the positions where the input of this name is 0.
std::unique_ptr<Graph> unpad(const Graph& graph, const std::string& mask);

/// Computes in integers what a quantised model does in floats between its layers. A value within
/// rounding of a tie may land on the other side.
std::unique_ptr<Graph> use_fixed_point(const Graph& graph);

/// Gives the bytes of each quantisation with integer instructions, as far as it can. With
/// `branches`, the rare sums near a tie take a path of their own, which suits a core without
/// vectors.
std::unique_ptr<Graph> round_in_integers(const Graph& graph, bool branches);

/// Multiplies quantised bytes as the narrow integers of these types, and sums them exactly. With
/// int16, convolutions may use Winograd's method, which stays exact too.
std::unique_ptr<Graph> use_integer_products(const Graph& graph, DType lhs_type, DType rhs_type,
                                            const WinogradTile& tile = {});

/// Turns a quantisation whose only use undoes it into a rounding of floats. One that follows an
/// integer product multiplies by the reciprocal of its scale.
std::unique_ptr<Graph> simplify_quantization(const Graph& graph);

/// Stores float32 weights in bfloat16, or else float16, where that loses nothing and saves time.
std::unique_ptr<Graph> halve_weights(const Graph& graph, bool allows_float16);
/// Fewer stay in the cache from call to call.
inline constexpr int64_t kFewestWeightsToHalve = 1 << 16;

/// Computes the queries, keys and values of an attention in one matmul, if they have one source.
std::unique_ptr<Graph> merge_projections(const Graph& graph);

/// Where only one position along an axis is used, as of the tokens under a classifier's head,
/// computes only that.
std::unique_ptr<Graph> narrow_to_uses(const Graph& graph);

/// Pools over wide windows along one axis at a time.
std::unique_ptr<Graph> separate_windows(const Graph& graph);

/// Replaces each composite that has no schedule of its own with its decomposition.
std::unique_ptr<Graph> inline_composites(const Graph& graph);

/// Computes what depends on no input, unless that would take far more room or time than the
/// constants it comes from suggest. Views stay views.
std::unique_ptr<Graph> fold_constants(const Graph& graph);

/// Cuts long sums into parts of about so many terms: those of products, and of reductions that
/// would walk across memory or leave threads idle.
std::unique_ptr<Graph> split_sums(const Graph& graph, int64_t terms_in_part);
/// Cuts only the matmuls with weights, and does so however many rows they have.
std::unique_ptr<Graph> split_sums_of_weights(const Graph& graph, int64_t terms_in_part);
/// Whether those passes may change the node.
bool has_long_sum(const Node& node, int64_t terms_in_part);

/// Makes a scatter that adds floats do so in float32 at least, and in float64 if more than
/// `longest_run` updates may meet.
std::unique_ptr<Graph> widen_scatter_sums(const Graph& graph, int64_t longest_run);

/// As in prim::Contract.
struct Panel {
  int width;
  int depth = 0;
  /// The kernel takes tiles, and no panels. It multiplies two float16, or two bfloat16, as they
  /// are.
  bool is_tiled = false;
  /// It can widen float16 weights as it reads them, as every kernel can bfloat16.
  bool widens_float16 = false;
  /// It can copy its panels from an input itself, or do without them if the rows are few.
  bool reads_inputs = false;
  /// Then neither its width nor the count of rows may decide which kernel takes the product.
  bool is_reproducible = false;
  /// It takes bytes as the pairs of a loops::PanelProduct, which are folded where they can be.
  bool takes_pairs = false;
};
using ChoosePanel =
    std::function<Panel(const Node& contraction, const Sym& rows, const Sym& columns)>;

/// Stores the right operand of each contraction in the order in which its kernel will read it.
/// Constant folding then does this at compile time for weights. An input that the kernel can read
/// itself stays where it is, and gets a panel width of 0.
std::unique_ptr<Graph> pack_operands(const Graph& graph, const ChoosePanel& choose_panel);

/// Makes a copy that is the same in each iteration, such as a packed operand, before its loop.
std::unique_ptr<Graph> hoist_copies(const Graph& graph);

}  // namespace ingot
