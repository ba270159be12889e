// The loop IR: loops over explicit vectors. Emitters translate it and decide nothing.
//
// A statement may define one register, which is visible in the rest of its block and never changes.
// What must change lives in a local buffer. Addresses and loop bounds are Syms, so they simplify
// as they are built.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/scalar_op.hpp"
#include "base/sym.hpp"

namespace ingot::loops {

using RegisterId = int;
using BufferId = int;

/// The most that a GPU's thread moves at once.
inline constexpr int kChunkBytes = 16;

/// Narrow floats are held as integers. They appear only around a cast that the target has.
struct Type {
  DType dtype;
  int lanes = 1;

  bool operator==(const Type&) const = default;
};

struct Buffer {
  /// The threads of a task have one Shared and one Scratch, and each its own Local. The last two
  /// are for the function that launches kernels. A Slot is one of the call's pointers, which
  /// Reserve and Provide change. A store to Dims changes a dimension.
  enum class Space : uint8_t { Argument, Scratch, Local, Shared, Slot, Dims };

  Space space;
  DType dtype;
  /// An Argument's or a Slot's position, the byte offset in the worker's Scratch, or the element
  /// count of a Local or a Shared.
  Sym place;
};

/// In elements. With a `displacement`, an int64 that is added to the offset, each lane has its own
/// address; without one, lanes are consecutive. Lanes whose `mask` is false touch no memory. A mask
/// or a displacement of one lane holds for all, and then the lanes are consecutive too.
struct Address {
  BufferId buffer;
  Sym offset;
  std::optional<RegisterId> displacement;
  std::optional<RegisterId> mask;
};

struct Statement;
using Block = std::vector<Statement>;

struct Literal {
  Scalar value;
};
/// An int64.
struct Evaluate {
  Sym value;
};
/// A bool: whether the expression is at least 0.
struct Test {
  Sym non_negative;
};
/// All operands have the result's count of lanes.
struct Compute {
  ScalarOp op;
  std::vector<RegisterId> operands;
};
/// A vector of these scalars.
struct Pack {
  std::vector<RegisterId> scalars;
};
/// These lanes of the source, which those of a second of the same type may follow. It also
/// broadcasts a scalar, and extracts one.
struct Shuffle {
  RegisterId source;
  std::vector<int> lanes;
  std::optional<RegisterId> second;
};
/// Of narrow integers, as many as fill an int32: sums[i] + group[0] * groups[i * n] + ... +
/// group[n - 1] * groups[i * n + n - 1], exactly, in int32. Bytes may instead be summed in pairs
/// into twice as many int16, where the caller knows that they fit: the even lanes take the first
/// half of `group`, and the odd lanes the second. A GPU takes one uint32 of four int8 for each. In
/// machine code for a CPU, `group` may also have a group for each sum, and float32 sums take
/// pairs of bfloat16, of which subnormal ones may count as 0.
struct Dot {
  RegisterId group;
  RegisterId groups;
  RegisterId sums;
  /// The elements of `groups` are from 0 to 127, so two products of bytes fit an int16.
  bool has_small_groups = false;
};
/// What a CPU's matrix unit does: the Dots of kSize rows with kSize columns, summed from 0 over all
/// parts. The `sums` are int32 or float32, row after row, and lhs is then uint8 or bfloat16.
struct MatrixProduct {
  static constexpr int kSize = 32;
  /// A step takes so many bytes of each row.
  static constexpr int kStepBytes = 64;

  struct Part {
    Address lhs;
    /// A panel: four bytes of each column, and then the next four.
    Address rhs;
    int64_t steps;
  };
  std::vector<Part> parts;
  /// From one row of lhs to the next.
  int64_t row_bytes;
  BufferId sums;
};
/// A small core's inner loop, whose registers a C compiler allocates badly: the int32 sums of
/// products of a few rows with a panel of int8. Lane r * columns + c is for row r and column c.
struct PanelProduct {
  /// How the `depth` elements of each column lie in a step of the panel.
  enum class Layout : uint8_t {
    /// One column after the other.
    Columns,
    /// The depth is 4. A word holds elements k and k + 2 of two neighbouring columns, with the
    /// columns taking turns. The words for k = 0 come before those for k = 1.
    Pairs,
    /// The same with the weights of a folded prim::Contract.
    FoldedPairs,
  };

  /// Each is consecutive int8, unless they are widened.
  std::vector<Address> rows;
  /// Pairs start at a multiple of 4 bytes.
  Address panel;
  int columns;
  int depth;
  Sym steps;
  Layout layout;
  /// The rows are int16, and take turns by words. A step has a word of each row with its elements
  /// 0 and 2, and then one with 1 and 3.
  bool has_widened_rows = false;
};
/// Masked-off lanes are 0.
struct Load {
  Address from;
};
struct Store {
  Address to;
  RegisterId value;
};
/// A hint to bring memory into the second-level cache. The address need not exist.
struct Prefetch {
  Address at;
  /// It is read soon, so it goes into the first level too.
  bool is_imminent = false;
};
/// Gives an index variable a value, which must be below its extent.
struct Let {
  Sym variable;
  Sym value;
};
/// The same with the value of an int64 register.
struct Adopt {
  Sym variable;
  RegisterId value;
};
/// An int64 that tells where memory lies, for comparing.
struct AddressOf {
  Address at;
};
/// Runs the body for each value of an index variable.
struct For {
  Sym variable;
  Block body;
};
struct If {
  RegisterId condition;
  Block then_body;
  Block else_body;
};
/// Runs `test`, which defines the condition, and then the body, for as long as that holds.
struct While {
  Block test;
  RegisterId condition;
  Block body;
};
/// Waits for all threads of the task, which then see each other's stores. PoCL gives wrong results
/// if both arms of an If have one.
struct Barrier {};
/// The value that the thread numbered `thread ^ distance` has, within a warp of 32. All threads of
/// the task come here together.
struct ReadPartner {
  RegisterId value;
  int distance;
};
/// Starts to copy kChunkBytes to Shared memory, or zeros if the mask of `from` is false.
struct CopyChunk {
  Address from;
  Address to;
};
/// Makes a group of the copies that this thread has started since the last.
struct EndCopies {};
/// Waits for all of this thread's groups of copies but the last `pending`. It also comes between
/// any store to a Tile and the barrier before its product.
struct AwaitCopies {
  int pending;
};
/// A slice of a product's operand in Shared memory. Each row of the left operand, or column of the
/// right, is a line with kBytes of the depth. Chunk c of line i lies at chunk c ^ (i % 8), so that
/// the same chunk of 8 lines fills all banks.
struct Tile {
  static constexpr int kBytes = 128;
  /// Tensor cores take so much of the depth in a step.
  static constexpr int kStepBytes = 32;

  /// At a multiple of 8 lines.
  Address start;
  /// Only for 16-bit elements: each square of 64 lines is stored transposed.
  bool is_transposed = false;
};
/// Starts what tensor cores do, for the first `steps` of two tiles. The task has a multiple of 4
/// warps. With g = thread % 32 / 4 and t = thread % 4, a thread of the warp w adds the product of
/// the lines 16 (w + warps i) + g + 8 h and 8 j + 2 t + c to its sums[((i * column_tiles + j) * 2 +
/// h) * 2 + c], which are float32 or int32.
struct TileProduct {
  Tile lhs;
  Tile rhs;
  /// F16, BF16, I8, or F32, of which only 10 bits count.
  DType dtype;
  int row_tiles;
  /// An even number.
  int column_tiles;
  int steps;
  BufferId sums;
};
/// Waits for all of this warp's products but the last `pending`. Until then, only other products
/// may touch their sums, and nothing may write their tiles.
struct AwaitProducts {
  BufferId sums;
  int pending;
};
/// Returns `fault` from the function unless the condition holds in every lane. If a task has
/// several threads, they report it and go on, since the others would wait for them.
struct Check {
  RegisterId condition;
  int fault;
};
/// A bool: whether the caller lets the call go on. Where it can't be asked, it does.
struct GoesOn {};
/// Runs a kernel's tasks on the thread pool. A fault is returned, with `first_fault` - 1 added.
struct Launch {
  int step;
  int kernel;
  /// Offsets are in bytes.
  std::vector<Address> arguments;
  Sym tasks;
  Sym flops;
  Sym bytes;
  int first_fault;
};
/// Calls an operator of a user's library, whose entry point is `symbol`. If that fails, so does the
/// call, with the message of `fault` before the operator's own.
struct Invoke {
  int step;
  std::string symbol;
  std::string name;
  /// Offsets are in bytes.
  std::vector<Address> tensors;
  /// For each tensor: its type's code and bits as in abi.h, its rank and its sizes.
  std::vector<Sym> layout;
  int fault;
};
/// Makes an arena hold at least `bytes`, of which the first `kept` stay, or fails the call.
struct Reserve {
  Sym arena;
  Sym bytes;
  Sym kept;
};
/// The same for each worker's scratch memory.
struct ReserveScratch {
  Sym bytes;
};
/// Points an arena's slot to what the context keeps from call to call, which is zeros at first.
struct Recall {
  int arena;
  int64_t bytes;
  /// The position of a dimension. It becomes 1 if the last call that recalled was of this function
  /// and committed, so that the other arenas are as that left them, and otherwise 0.
  int resumes;
};
/// Nothing after this fails or is stopped, so it may change the state.
struct Commit {};
/// Gets the caller's memory for an output, or fails the call.
struct Provide {
  int output;
  std::vector<Sym> shape;
};
/// Only in a Formula: stands for a register that its user supplies.
struct Parameter {
  int position;
};

struct Statement {
  std::variant<Literal, Evaluate, Test, Compute, Pack, Shuffle, Dot, MatrixProduct, PanelProduct,
               Load, Store, Prefetch, Let, Adopt, AddressOf, For, If, While, Barrier, ReadPartner,
               CopyChunk, EndCopies, AwaitCopies, TileProduct, AwaitProducts, Check, GoesOn, Launch,
               Invoke, Reserve, ReserveScratch, Recall, Commit, Provide, Parameter>
      action;
  /// -1 if it defines none.
  RegisterId result = -1;
};

struct Function {
  std::vector<Buffer> buffers;
  std::vector<Type> registers;
  /// The index variable that tells which task to compute, or 0 if there is only one.
  Sym task;
  Block body;
  /// Whether it has a Dot of integers, and one of bfloat16.
  bool has_dot = false;
  bool has_float_dot = false;
  bool has_matrix_product = false;
  /// Otherwise, a buffer that is written overlaps no other.
  bool may_overlap = false;
  /// Its results may not depend on the machine. So an Fma rounds once, and no library approximates.
  bool is_reproducible = false;
  /// A float32 sine or cosine is Ingot's own even for one lane, so that a board has a host's bits.
  bool has_own_sine = false;
  /// Its time goes into sums of products, so on a core without the instruction an Fma rounds twice.
  bool sums_products = false;
  /// On a GPU, a block of threads may share a task. Then this index variable tells them apart.
  Sym thread;
  /// So many blocks are to fit in one of a GPU's multiprocessors, which limits their registers.
  int resident_blocks = 1;
  /// On a GPU, the Arguments that start at a multiple of kChunkBytes.
  std::set<BufferId> aligned;
  /// And those that no kernel writes, each with the bytes to fetch into the cache while earlier
  /// kernels still run.
  std::map<BufferId, int64_t> constants;

  bool is_aligned(BufferId id) const {
    return buffers[id].space != Buffer::Space::Argument || aligned.contains(id);
  }
  int threads() const { return thread.atom() ? thread.atom()->a.constant_term() : 1; }
};

/// Also visits those in nested blocks.
template <typename Visit>
void for_each_statement(const Block& block, const Visit& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    if (const auto* loop = std::get_if<For>(&statement.action))
      for_each_statement(loop->body, visit);
    if (const auto* choice = std::get_if<If>(&statement.action)) {
      for_each_statement(choice->then_body, visit);
      for_each_statement(choice->else_body, visit);
    }
    if (const auto* loop = std::get_if<While>(&statement.action)) {
      for_each_statement(loop->test, visit);
      for_each_statement(loop->body, visit);
    }
  }
}

/// Where each Shared buffer starts in a block's memory, by id, and then the bytes of them all.
std::vector<int64_t> shared_offsets(const Function& kernel);

/// Functions with the same text are the same.
std::string print(const Function& function);

}  // namespace ingot::loops
