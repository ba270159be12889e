#include "emit/gpu/kernel_writer.hpp"

#include <bit>
#include <cmath>

#include "base/check.hpp"
#include "base/narrow_float.hpp"
#include "base/vectors.hpp"
#include "emit/c/function.hpp"
#include "loops/expressions.hpp"

namespace ingot::emit::gpu {
namespace {

using namespace loops;
using c::type_name;
using Texts = std::vector<std::string>;

/// The runtime gives each task a worker of its own up to here, unless they need scratch memory.
constexpr int64_t kMostWorkers = int64_t{1} << 30;
constexpr int kWordBytes = 4;
constexpr int kMostWords = 8;

class KernelWriter : c::FunctionWriter {
 public:
  KernelWriter(const Function& source, const Program& program, DType index_type)
      : FunctionWriter(source, program, index_type), index_name_(type_name(index_type)) {}

  std::string define_as(int number, bool any_can_fail) {
    const bool has_threads = source_.threads() > 1;
    const std::string kind = has_threads ? fmt::format("BLOCK_KERNEL({}, {})", source_.threads(),
                                                       source_.resident_blocks)
                                         : "KERNEL";
    out_.open(fmt::format("{} k{}({})", kind, number, fmt::join(parameters(), ", ")));
    out_.add("OPEN(char, scratch) OPEN(int, status)");
    out_.add(fmt::format("const int64_t worker = {};", has_threads ? "BLOCK" : "GLOBAL_THREAD"));
    declare_dims();
    for (BufferId id = 0; id < source_.buffers.size(); ++id) declare(id);
    declare_partners();
    for (const auto& [id, bytes] : source_.constants) {
      if (bytes > 0) out_.add(fmt::format("PREFETCH(b{}, {});", id, bytes));
    }
    out_.add("AWAIT_EARLIER_KERNELS;");
    // After a fault, nothing may reach the model's state. Threads that wait for each other can't
    // tell whether the others see the same status, but they write only temporaries and outputs.
    out_.add(has_threads ? fmt::format("const {} thread = THREAD;", index_name_)
                         : fmt::format("if (worker >= workers{}) return;",
                                       any_can_fail ? " || *status" : ""));
    out_.open(has_one_task() ? "" : "for (int64_t next = worker; next < tasks; next += workers)");
    out_.add(fmt::format("const {} task = {};", index_name_, has_one_task() ? "worker" : "next"),
             "task");
    write_body();
    out_.close();
    out_.close();
    return out_.text();
  }

 private:
  using FunctionWriter::index;

  const c::Operands& operands() const { return *this; }

  bool has_one_task() const {
    return range(source_.task).high < kMostWorkers &&
           std::ranges::none_of(
               source_.buffers, [](const Buffer& x) { return x.space == Buffer::Space::Scratch; });
  }

  /// Only a constant may be read before the earlier kernels are done, so the compiler must know
  /// nothing of the others.
  std::string argument(const char* macro, BufferId id) const {
    return fmt::format("{}{}({}, b{})", macro, source_.constants.contains(id) ? "_CONSTANT" : "",
                       type_name(source_.buffers[id].dtype), id);
  }

  Texts parameters() const {
    Texts all;
    for (BufferId id = 0; id < source_.buffers.size(); ++id) {
      if (source_.buffers[id].space == Buffer::Space::Argument) all.push_back(argument("TAKE", id));
    }
    all.emplace_back("TAKE(char, scratch), TAKE(int, status)");
    all.emplace_back("int64_t tasks, int64_t workers, int64_t scratch_bytes, int64_t first_fault");
    for (size_t i = 0; i < dims_.size(); ++i) all.push_back(fmt::format("int64_t d{}", i));
    return all;
  }

  void declare_dims() {
    if (dims_.empty()) return;
    out_.add(fmt::format("{} dims[{}];", index_name_, program_.dims.names().size()));
    for (int i = 0; const Sym& dim : dims_) out_.add(fmt::format("{} = d{};", index(dim), i++));
  }

  void declare(BufferId id) {
    const auto& [space, dtype, place] = source_.buffers[id];
    if (space == Buffer::Space::Argument) out_.add(argument("OPEN", id));
    if (space == Buffer::Space::Shared)
      out_.add(fmt::format("SHARED({}, b{}, {}, {});", type_name(dtype), id, place, offsets_[id]));
    if (space == Buffer::Space::Scratch)
      out_.add(
          fmt::format("GLOBAL {0}* b{1} = (GLOBAL {0}*)(scratch + worker * scratch_bytes + {2});",
                      type_name(dtype), id, index(place)));
  }

  std::string base_of(BufferId id) const override { return fmt::format("b{}", id); }

  std::string_view qualifier_of(BufferId id) const override {
    const Buffer::Space space = source_.buffers[id].space;
    return space == Buffer::Space::Local    ? ""
           : space == Buffer::Space::Shared ? "LOCAL "
                                            : "GLOBAL ";
  }

  /// Even where an address needs 64 bits, most of its parts don't, and then take one register.
  static const char* narrowest_for(const Sym& a, const Sym& b = 0) {
    const auto fits = [](Interval x) { return x.low >= INT32_MIN && x.high <= INT32_MAX; };
    return fits(range(a)) && fits(range(b)) ? "int32_t" : "int64_t";
  }

  std::string value_for(const Sym& variable, const std::string& x) const override {
    return fmt::format("({})({})", narrowest_for(variable), x);
  }

  std::string index(const Atom& atom) const override {
    const bool is_extreme = atom.kind == Atom::Kind::Min || atom.kind == Atom::Kind::Max;
    if (!is_extreme &&
        !(atom.kind == Atom::Kind::Div && provably_le(0, atom.a) && provably_le(1, atom.b)))
      return FunctionWriter::index(atom);
    const char* form = !is_extreme                    ? "({0})((u{1})({2}) / (u{1})({3}))"
                       : atom.kind == Atom::Kind::Min ? "({0})min(({1})({2}), ({1})({3}))"
                                                      : "({0})max(({1})({2}), ({1})({3}))";
    return fmt::format(fmt::runtime(form), index_name_, narrowest_for(atom.a, atom.b),
                       index(atom.a), index(atom.b));
  }

  std::string spell(Scalar value) const override {
    if (!is_float(value.dtype()) || std::isfinite(value.to_double())) return c::literal(value);
    return fmt::format("REINTERPRET({}, (uint{}_t){:#x}u)", type_name(value.dtype()),
                       8 * size_of(value.dtype()), value.bits());
  }

  std::string spell(ScalarOp op, DType from, DType to, const Texts& x) const override {
    using enum ScalarOp;
    if (op == Bitcast) return fmt::format("REINTERPRET({}, {})", type_name(to), x[0]);
    if (op == Cast && is_half(from)) return fmt::format("widen_{}({})", from, x[0]);
    if (op == Cast && is_half(to)) return fmt::format("round_to_{}({}, 0)", to, x[0]);
    if (from == DType::F32 && (op == Min || op == Max || op == Exp))
      return fmt::format("{}_f32({})", info(op).name, fmt::join(x, ", "));
    if (!is_float(from) || (op != Rem && op != Abs && (op < Fma || op > Atanh)))
      return c::operation(op, from, to, x);
    // Both languages overload the C library's functions.
    return fmt::format("{}({})",
                       op == Abs     ? "fabs"
                       : op == Round ? "rint"
                                     : info(op).name,
                       fmt::join(x, ", "));
  }

  std::string raise(int fault) const override {
    return fmt::format("{{ REPORT(status, first_fault + {});{} }}", fault - 1,
                       source_.threads() > 1 ? "" : " return;");
  }

  /// How many words a vector is moved as, or 0 if it goes lane by lane.
  int words_of(const Address& at, Type type) const {
    const Buffer& buffer = source_.buffers[at.buffer];
    const unsigned bytes = type.lanes * size_of(type.dtype);
    const bool is_plain = type.lanes > 1 && size_of(type.dtype) <= kWordBytes &&
                          type.dtype != DType::Bool && !at.displacement &&
                          (!at.mask || !operands().uniform(*at.mask).empty());
    const bool is_aligned =
        buffer.space != Buffer::Space::Local && source_.is_aligned(at.buffer) &&
        at.offset * size_of(buffer.dtype) % std::min<int>(bytes, kChunkBytes) == 0;
    return is_plain && is_aligned && std::has_single_bit(bytes) && bytes <= kMostWords * kWordBytes
               ? bytes / kWordBytes
               : 0;
  }

  std::string whole_at(const Address& at, int words) const {
    return fmt::format("*({}Words{}*){}", qualifier_of(at.buffer), words, pointer(at));
  }

  std::string guard_of(const Address& at) const {
    return at.mask ? fmt::format("if ({}) ", operands().lane(*at.mask)) : "";
  }

  static Texts lanes_in(const std::string& words, Type type) {
    const int size = size_of(type.dtype);
    return transformed(sequence(0, type.lanes), [&](int lane) {
      return fmt::format("REINTERPRET({}, (uint{}_t)({}.word[{}] >> {}))", type_name(type.dtype),
                         8 * size, words, lane * size / kWordBytes, lane * size % kWordBytes * 8);
    });
  }

  /// Without an instruction for that, the lanes pass through shared memory.
  Texts read_partner(const ReadPartner& s, Type type) {
    const auto for_each_lane = [&](const char* macro) {
      return transformed(sequence(0, type.lanes), [&](int lane) {
        return fmt::format("{}({}, {}, {}, {})", macro, type_name(type.dtype), lane,
                           operands().lane(s.value, lane), s.distance);
      });
    };
    out_.add(fmt::format("AWAIT_PARTNERS; {}; AWAIT_PARTNERS;",
                         fmt::join(for_each_lane("OFFER"), "; ")));
    return for_each_lane("READ_PARTNER");
  }

  void declare_partners() {
    int lanes = 0;
    for_each_statement(source_.body, [&](const Statement& x) {
      if (std::holds_alternative<ReadPartner>(x.action))
        lanes = std::max(lanes, source_.registers[x.result].lanes);
    });
    if (lanes > 0) out_.add(fmt::format("PARTNERS({}, {});", lanes, source_.threads()));
  }

  Texts define_at_once(const Statement& statement) override {
    const Type type = operands().type_of(statement.result);
    const std::string name = operands().whole(statement.result);
    if (const auto* s = std::get_if<ReadPartner>(&statement.action)) return read_partner(*s, type);
    if (const auto* s = std::get_if<Dot>(&statement.action))
      return {fmt::format("dot_bytes({}, {}, {})", operands().lane(s->group),
                          operands().lane(s->groups), operands().lane(s->sums))};
    if (const auto* s = std::get_if<Load>(&statement.action)) {
      const int words = words_of(s->from, type);
      if (words == 0) return {};
      out_.add(fmt::format("Words{0} {1} = {{0}}; {2}{1} = {3};", words, name, guard_of(s->from),
                           whole_at(s->from, words)),
               name);
      return lanes_in(name, type);
    }
    // One instruction rounds two floats into a word.
    const auto* s = std::get_if<Compute>(&statement.action);
    if (!s || s->op != ScalarOp::Cast || !is_half(type.dtype) || type.lanes % 2 != 0) return {};
    const auto pairs = transformed(sequence(0, type.lanes / 2), [&](int i) {
      return fmt::format("round_to_{}({}, {})", type.dtype, operands().lane(s->operands[0], 2 * i),
                         operands().lane(s->operands[0], 2 * i + 1));
    });
    out_.add(fmt::format("struct {{ uint32_t word[{}]; }} {} = {{{{{}}}}};", pairs.size(), name,
                         fmt::join(pairs, ", ")),
             name);
    return lanes_in(name, type);
  }

  bool store_at_once(const Store& store) override {
    const Type type = operands().type_of(store.value);
    const int count = words_of(store.to, type);
    if (count == 0) return false;
    const int in_word = type.lanes / count;
    const int bits = 8 * size_of(type.dtype);
    const auto words = transformed(sequence(0, count), [&](int word) {
      const auto parts = transformed(sequence(0, in_word), [&](int i) {
        return fmt::format("(uint32_t)REINTERPRET(uint{}_t, {}) << {}", bits,
                           operands().lane(store.value, word * in_word + i), i * bits);
      });
      return fmt::to_string(fmt::join(parts, " | "));
    });
    out_.add(fmt::format("{}{{ const Words{} all = {{{{{}}}}}; {} = all; }}", guard_of(store.to),
                         count, fmt::join(words, ", "), whole_at(store.to, count)));
    return true;
  }

  void write_call(const Statement& statement) override {
    const Overloaded text_of{
        [](const Barrier&) { return std::string("BARRIER"); },
        [&](const CopyChunk& s) {
          return fmt::format("COPY_CHUNK({}, {}, {})", pointer(s.to), pointer(s.from),
                             s.from.mask ? operands().lane(*s.from.mask) : "1");
        },
        [](const EndCopies&) { return std::string("END_COPIES"); },
        [](const AwaitCopies& s) { return fmt::format("AWAIT_COPIES({})", s.pending); },
        [&](const TileProduct& s) {
          return fmt::format("MULTIPLY({}, {}, {}, {}, {}, b{}, {}, {:d}, {}, {:d})", s.dtype,
                             source_.threads() / 32, s.row_tiles, s.column_tiles, s.steps, s.sums,
                             pointer(s.lhs.start), s.lhs.is_transposed, pointer(s.rhs.start),
                             s.rhs.is_transposed);
        },
        [](const AwaitProducts& s) {
          return fmt::format("AWAIT_PRODUCTS(b{}, {})", s.sums, s.pending);
        },
        [](const auto&) -> std::string { bug("a kernel launches nothing"); }};
    out_.add(std::visit(text_of, statement.action) + ";");
  }

  std::string index_name_;
  std::vector<Sym> dims_ = dims_read_by(source_);
  std::vector<int64_t> offsets_ = shared_offsets(source_);
};

}  // namespace

std::string define_kernel(const Function& kernel, const Program& program, int number,
                          bool any_can_fail) {
  const DType index_type = has_narrow_indices(kernel) ? DType::I32 : DType::I64;
  return KernelWriter(kernel, program, index_type).define_as(number, any_can_fail);
}

}  // namespace ingot::emit::gpu
