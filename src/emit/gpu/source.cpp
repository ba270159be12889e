#include "emit/gpu/source.hpp"

#include <cmath>
#include <set>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "emit/c/function.hpp"
#include "loops/expressions.hpp"

namespace ingot::emit::gpu {
namespace {

using namespace loops;
using c::type_name;

constexpr std::string_view kCudaPrelude =
#include "prelude.cu.inc"
    ;
constexpr std::string_view kOpenClPrelude =
#include "prelude.cl.inc"
    ;
constexpr std::string_view kCommonPrelude = R"(
#undef INT64_MIN
#define INT64_MIN (-0x7fffffffffffffff - 1)
HELPER int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
HELPER int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
HELPER int64_t quotient(int64_t a, int64_t b) { return b < 1 ? a : a / b - (a % b < 0); }
)";

class KernelWriter : c::FunctionWriter {
 public:
  KernelWriter(const Function& source, const Program& program, DType index_type)
      : FunctionWriter(source, program, index_type), index_name_(type_name(index_type)) {
    for_each_statement(source.body, [&](const Statement& x) {
      if (const auto* store = std::get_if<Store>(&x.action)) written_.insert(store->to.buffer);
    });
  }

  std::string define_as(int number, bool others_can_fail) {
    const bool has_threads = source_.threads() > 1;
    out_.open(fmt::format(
        "{} k{}({})", has_threads ? fmt::format("BLOCK_KERNEL({})", source_.threads()) : "KERNEL",
        number, fmt::join(parameters(), ", ")));
    out_.add("OPEN(char, scratch) OPEN(int, status)");
    out_.add(fmt::format("const int64_t worker = {};", has_threads ? "BLOCK" : "GLOBAL_THREAD"));
    // After a fault, nothing may reach the model's state. Threads that wait for each other can't
    // tell whether the others see the same status, but they write only temporaries and outputs.
    out_.add(has_threads ? fmt::format("const {} thread = THREAD;", index_name_)
                         : fmt::format("if (worker >= workers{}) return;",
                                       others_can_fail ? " || *status" : ""));
    declare_dims();
    for (BufferId id = 0; id < source_.buffers.size(); ++id) declare(id);
    out_.open("for (int64_t next = worker; next < tasks; next += workers)");
    out_.add(fmt::format("const {} task = next;", index_name_), "task");
    write_body();
    out_.close();
    out_.close();
    return out_.text();
  }

 private:
  /// Memory that other threads write can't be called unshared.
  std::string argument(const char* macro, BufferId id) const {
    const bool is_read_only = !written_.contains(id) && !source_.may_overlap;
    return fmt::format("{}{}({}, b{})", macro, is_read_only ? "_INPUT" : "",
                       type_name(source_.buffers[id].dtype), id);
  }

  std::vector<std::string> parameters() const {
    std::vector<std::string> all;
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
      out_.add(fmt::format("SHARED({}, b{}, {});", type_name(dtype), id, place));
    if (space == Buffer::Space::Scratch)
      out_.add(
          fmt::format("GLOBAL {0}* b{1} = (GLOBAL {0}*)(scratch + worker * scratch_bytes + {2});",
                      type_name(dtype), id, index(place)));
  }

  std::string base_of(BufferId id) const override { return fmt::format("b{}", id); }

  std::string_view qualifier_of(BufferId id) const override {
    return source_.buffers[id].space == Buffer::Space::Local ? "" : "GLOBAL ";
  }

  std::string spell(Scalar value) const override {
    if (!is_float(value.dtype()) || std::isfinite(value.to_double())) return c::literal(value);
    return fmt::format("REINTERPRET({}, (uint{}_t){:#x}u)", type_name(value.dtype()),
                       8 * size_of(value.dtype()), value.bits());
  }

  std::string spell(ScalarOp op, DType from, DType to,
                    const std::vector<std::string>& x) const override {
    using enum ScalarOp;
    if (op == Bitcast) return fmt::format("REINTERPRET({}, {})", type_name(to), x[0]);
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

  void write_call(const Statement& statement) override {
    if (std::holds_alternative<Barrier>(statement.action)) return out_.add("BARRIER;");
    const auto& s = std::get<TileProduct>(statement.action);
    out_.add(fmt::format("MULTIPLY({}, {}, {}, b{}, {}, {}, {});", s.dtype, s.row_tiles,
                         s.column_tiles, s.sums, pointer(s.lhs), pointer(s.rhs), s.pitch));
  }

  std::string index_name_;
  std::set<BufferId> written_;
  std::vector<Sym> dims_ = dims_read_by(source_);
};

}  // namespace

std::string source(const Programs& programs, Language language) {
  std::string text(language == Language::Cuda ? kCudaPrelude : kOpenClPrelude);
  text += kCommonPrelude;
  const bool can_fail = has_kernels_that_can_fail(programs);
  for (int number = 0; const Program& program : programs) {
    for (const Function& kernel : program.kernels) {
      const DType index_type = has_narrow_indices(kernel) ? DType::I32 : DType::I64;
      text += "\n" + KernelWriter(kernel, program, index_type).define_as(number++, can_fail);
    }
  }
  return text;
}

}  // namespace ingot::emit::gpu
