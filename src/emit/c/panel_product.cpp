#include "emit/c/panel_product.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"

namespace ingot::emit::c {
namespace {

using loops::PanelProduct;
using Texts = std::vector<std::string>;
using enum PanelProduct::Layout;

/// Flash is slow beyond a cache of about 1 kB, which a tile's loop and its epilogue should fit.
constexpr int64_t kMostInstructionsOfLoop = 150;

/// A product's steps are a few that are written out, of which the first starts the sums, and then
/// the rounds of a loop.
struct Unrolling {
  Unrolling(int64_t steps, int64_t instructions_in_step) : before(steps) {
    const int64_t room = kMostInstructionsOfLoop / instructions_in_step;
    for (int64_t length = 1; steps > room && length < room; ++length) {
      const int64_t rest = (steps - 1) % length + 1;
      if (rest + length > room) continue;
      before = rest;
      in_round = length;
      rounds = (steps - rest) / length;
    }
  }

  int64_t before;
  int64_t in_round = 0;
  int64_t rounds = 0;
};

/// Statements of assembly, whose operands are variables in given registers. They take nearly all
/// that there are, and GCC then often finds no choice of its own. The instruction set's preamble
/// defines IN_REGISTER.
class Assembly {
 public:
  Assembly(Texts clobbers, Lines& out) : clobbers_(std::move(clobbers)), out_(out) {}

  void add_input(const std::string& name, std::string_view place, const std::string& value) {
    inputs_.push_back(name);
    declare(name, place);
    out_.add(fmt::format("{} = (uintptr_t){};", name, value));
  }
  void add_sum(std::string_view place) {
    declare(sums_.emplace_back(fmt::format("sum{}", sums_.size())), place);
  }

  /// The first statement starts the sums.
  void write(const Texts& instructions) {
    const auto operands = [](const Texts& names, std::string_view constraint) {
      return transformed(names, [&](const std::string& name) {
        return fmt::format(R"([{0}] "{1}"({0}))", name, constraint);
      });
    };
    const Texts all = joined(operands(sums_, has_started_ ? "+r" : "=&r"), operands(inputs_, "+r"));
    has_started_ = true;
    out_.add("__asm__ volatile(");
    for (const std::string& x : instructions) out_.add_foreign(fmt::format(R"(  "{}\n\t")", x));
    out_.add_foreign(fmt::format(R"(  : {} : : "{}", "cc", "memory");)", fmt::join(all, ", "),
                                 fmt::join(clobbers_, R"(", ")")));
  }

  void assign_sums(const Texts& to) const {
    for (size_t i = 0; i < to.size(); ++i)
      out_.add(fmt::format("{0} = (int32_t){1}; (void){0};", to[i], sums_[i]));
  }

 private:
  void declare(const std::string& name, std::string_view place) {
    out_.add_foreign(fmt::format(R"(register uint32_t {} IN_REGISTER("{}");)", name, place));
  }

  Texts clobbers_;
  Lines& out_;
  Texts inputs_;
  Texts sums_;
  bool has_started_ = false;
};

/// Loading several words needs registers in ascending order, so the rows' are those from r0 on, and
/// the weights' follow.
class DspLoop {
 public:
  explicit DspLoop(const PanelProduct& product)
      : product_(product),
        rows_(product.rows.size()),
        pairs_(product.columns / 2),
        is_folded_(product.layout == FoldedPairs),
        row_words_(rows_ == 3 ? 3 : 2 * rows_),
        weight_words_(rows_ == 3 && !is_folded_ ? 1 : 2 * pairs_) {}

  Texts steps(int64_t count, bool starts) const {
    Texts code;
    for (int64_t i = 0; i < count; ++i) step(starts && i == 0, code);
    return code;
  }

  Texts clobbers() const {
    return transformed(sequence(0, spare() + !is_folded_),
                       [](int i) { return fmt::format("r{}", i); });
  }

 private:
  int spare() const { return row_words_ + weight_words_; }

  static std::string load(std::string_view pointer, int first, int words) {
    return words == 1   ? fmt::format("ldr r{}, [%[{}]], #4", first, pointer)
           : words == 2 ? fmt::format("ldrd r{}, r{}, [%[{}]], #8", first, first + 1, pointer)
                        : fmt::format("ldm %[{}]!, {{r{}-r{}}}", pointer, first, first + words - 1);
  }

  void step(bool starts, Texts& code) const {
    if (!product_.has_widened_rows)
      code = joined(code, Texts{load("row", 0, 1), "sxtb16 r1, r0, ror #8", "sxtb16 r0, r0"});
    for (int word = 0; word < 2 * pairs_; ++word) {
      const int half = word / pairs_;
      const int first_row = half * rows_ % row_words_;
      if (word % weight_words_ == 0) code.push_back(load("panel", row_words_, weight_words_));
      if (product_.has_widened_rows && word % pairs_ == 0 && first_row == 0)
        code.push_back(load("row", 0, row_words_));
      const auto multiply = [&](int weights, int column) {
        for (int row = 0; row < rows_; ++row) {
          code.push_back(fmt::format(
              fmt::runtime(starts && half == 0 ? "smuad %[sum{0}], r{1}, r{2}"
                                               : "smlad %[sum{0}], r{1}, r{2}, %[sum{0}]"),
              row * product_.columns + column, first_row + row, weights));
        }
      };
      const int weights = row_words_ + word % weight_words_;
      if (!is_folded_) code.push_back(fmt::format("sxtb16 r{}, r{}, ror #8", spare(), weights));
      multiply(is_folded_ ? weights : spare(), word % pairs_ * 2 + 1);
      code.push_back(fmt::format("sxtb16 r{0}, r{0}", weights));
      multiply(weights, word % pairs_ * 2);
    }
  }

  const PanelProduct& product_;
  int rows_;
  int pairs_;
  bool is_folded_;
  /// How many one instruction loads.
  int row_words_;
  int weight_words_;
};

/// Loads and products take turns as far as they can, since the core overlaps the two.
void add_helium_step(const PanelProduct& product, bool starts, Texts& code) {
  const std::string lanes = fmt::format("s{}", 128 / product.depth);
  const auto load = [&](int vector, const std::string& pointer) {
    code.push_back(
        fmt::format("vldrb.{} q{}, [%[{}]], #{}", lanes, vector, pointer, product.depth));
  };
  for (int column = 0; column < product.columns; ++column) {
    load(0, "panel");
    for (int row = 0; row < product.rows.size(); ++row) {
      if (column == 0) load(1 + row, fmt::format("row{}", row));
      code.push_back(fmt::format("vmladav{}.{} %[sum{}], q{}, q0", starts ? "" : "a", lanes,
                                 row * product.columns + column, 1 + row));
    }
  }
}

}  // namespace

void multiply_panel_portably(const Operands& x, const PanelProduct& product,
                             const std::string& steps, const Texts& sums, Lines& out) {
  const int rows = product.rows.size();
  const int depth = product.depth;
  for (const std::string& sum : sums) out.add(fmt::format("{0} = 0; (void){0};", sum));
  out.open(fmt::format("for (int64_t k = 0; k < {} * ({}); ++k)", depth, steps));
  const std::string in_row = product.has_widened_rows
                                 ? fmt::format("(k / 4 * 2 + k % 2) * {} + k % 4 / 2", 2 * rows)
                                 : "k";
  out.add(fmt::format("const int8_t* weights = {} + k / {} * {} + {};", x.pointer(product.panel),
                      depth, depth * product.columns,
                      product.layout == Columns
                          ? fmt::format("k % {}", depth)
                          : fmt::format("k % 2 * {} + k % 4 / 2 * 2", 2 * product.columns)));
  for (int i = 0; i < sums.size(); ++i) {
    const int column = i % product.columns;
    const int place = product.layout == Columns ? column * depth : column / 2 * 4 + column % 2;
    const bool borrows = product.layout == FoldedPairs && column % 2 == 1;
    out.add(
        fmt::format("{0} = (int32_t)((uint32_t){0} + (uint32_t)(({1})[{2}] * (weights[{3}]{4})));",
                    sums[i], x.pointer(product.rows[i / product.columns]), in_row, place,
                    borrows ? fmt::format(" + (weights[{}] < 0)", place - 1) : ""));
  }
  out.close();
}

void multiply_panel_by_dsp(const Operands& x, const PanelProduct& product, const Texts& sums,
                           Lines& out) {
  invariant(product.layout != Columns && (product.has_widened_rows || product.rows.size() == 1),
            "the DSP instructions take pairs, and one row unless they are widened");
  // A platform may reserve r9.
  constexpr std::array kOfSums{"r8", "r10", "r11", "r12", "r6", "r5"};
  const DspLoop loop(product);
  const Unrolling unrolling(product.steps.constant_term(), loop.steps(1, false).size());
  out.open("");
  out.add(fmt::format("const void *first_row = {}, *first_panel = {};", x.pointer(product.rows[0]),
                      x.pointer(product.panel)));
  Assembly assembly(loop.clobbers(), out);
  assembly.add_input("row", "r7", "first_row");
  assembly.add_input("panel", "lr", "first_panel");
  for (size_t i = 0; i < sums.size(); ++i) assembly.add_sum(kOfSums[i]);
  assembly.write(loop.steps(unrolling.before, true));
  if (unrolling.rounds > 0) {
    out.open(fmt::format("for (int32_t left = {}; left > 0; --left)", unrolling.rounds));
    assembly.write(loop.steps(unrolling.in_round, false));
    out.close();
  }
  assembly.assign_sums(sums);
  out.close();
  // A folded word gave the even column's sum plus 256 times the odd one's.
  for (int i = 1; product.layout == FoldedPairs && i < sums.size(); i += 2)
    out.add(
        fmt::format("{0} = (int32_t)((uint32_t){0} - (uint32_t){1}) >> 8;", sums[i], sums[i - 1]));
}

void multiply_panel_by_helium(const Operands& x, const PanelProduct& product, const Texts& sums,
                              Lines& out) {
  invariant(product.layout == Columns, "Helium takes whole vectors of each column");
  // Only these can hold a sum. With fewer sums, the last counts a loop that has no overhead.
  constexpr std::array kEven{"r0", "r2", "r4", "r6", "r8", "r10", "r12", "lr"};
  const bool counts_in_lr = sums.size() < kEven.size();
  Texts step;
  add_helium_step(product, false, step);
  const Unrolling unrolling(product.steps.constant_term(), step.size());

  Texts clobbers{"q0"};
  Texts pointers{x.pointer(product.panel)};
  for (const loops::Address& row : product.rows) {
    clobbers.push_back(fmt::format("q{}", pointers.size()));
    pointers.push_back(x.pointer(row));
  }
  out.open("");
  out.add(fmt::format("const void* const starts[] = {{{}}};", fmt::join(pointers, ", ")));
  Assembly assembly(clobbers, out);
  // A load that widens takes its address from a low register.
  for (int i = 0; i < pointers.size(); ++i) {
    assembly.add_input(i == 0 ? "panel" : fmt::format("row{}", i - 1),
                       fmt::format("r{}", 2 * i + 1), fmt::format("starts[{}]", i));
  }
  for (size_t i = 0; i < sums.size(); ++i) assembly.add_sum(kEven[i]);
  Texts code;
  for (int64_t i = 0; i < unrolling.before; ++i) add_helium_step(product, i == 0, code);
  if (unrolling.rounds > 0) {
    assembly.add_input("left", counts_in_lr ? "lr" : "r11", std::to_string(unrolling.rounds));
    code.emplace_back("1:");
    for (int64_t i = 0; i < unrolling.in_round; ++i) code = joined(code, step);
    code = joined(code, counts_in_lr ? Texts{"le lr, 1b"} : Texts{"subs %[left], #1", "bne 1b"});
  }
  assembly.write(code);
  assembly.assign_sums(sums);
  out.close();
}

}  // namespace ingot::emit::c
