#include "base/vectors.hpp"
#include "loops/program.hpp"

namespace ingot::loops {
namespace {

std::string name_of(RegisterId id) { return fmt::format("%{}", id); }

std::string names_of(const std::vector<RegisterId>& ids) {
  return fmt::to_string(fmt::join(transformed(ids, name_of), ", "));
}

std::string text_of(const Address& at) {
  return fmt::format("@{}[{}{}]{}", at.buffer, at.offset,
                     at.displacement ? " + " + name_of(*at.displacement) : "",
                     at.mask ? " if " + name_of(*at.mask) : "");
}

std::string tile_text(const Tile& tile) {
  return text_of(tile.start) + (tile.is_transposed ? " transposed" : "");
}

std::string declaration(const Sym& variable) {
  return fmt::format("{} < {}", variable, variable.atom()->a);
}

struct Printer {
  const Function& function;
  std::string indent;

  std::string print(const Block& block) const {
    const Printer inner{function, indent + "  "};
    std::string text = "{\n";
    for (const Statement& statement : block) {
      text += inner.indent;
      if (statement.result >= 0) {
        const auto [dtype, lanes] = function.registers[statement.result];
        text += fmt::format("%{}: {}{} = ", statement.result, dtype,
                            lanes > 1 ? fmt::format("x{}", lanes) : "");
      }
      text += std::visit(inner, statement.action) + "\n";
    }
    return text + indent + "}";
  }

  std::string operator()(const Literal& s) const { return s.value.str(); }
  std::string operator()(const Evaluate& s) const { return s.value.str(); }
  std::string operator()(const Test& s) const { return s.non_negative.str() + " >= 0"; }
  std::string operator()(const Compute& s) const {
    return fmt::format("{} {}", info(s.op).name, names_of(s.operands));
  }
  std::string operator()(const Pack& s) const { return "pack " + names_of(s.scalars); }
  std::string operator()(const Shuffle& s) const {
    return fmt::format("shuffle %{}{} {}", s.source, s.second ? ", " + name_of(*s.second) : "",
                       fmt::join(s.lanes, ","));
  }
  std::string operator()(const Dot& s) const {
    return "dot " + names_of({s.group, s.groups, s.sums});
  }
  std::string operator()(const MatrixProduct& s) const {
    const auto parts = transformed(s.parts, [&](const MatrixProduct::Part& x) {
      return fmt::format("{} steps of {}, {}", x.steps, text_of(x.lhs), text_of(x.rhs));
    });
    return fmt::format("@{} = matrices with rows of {} bytes: {}", s.sums, s.row_bytes,
                       fmt::join(parts, " + "));
  }
  std::string operator()(const PanelProduct& s) const {
    constexpr std::array kLayouts{"columns", "pairs", "folded pairs"};
    return fmt::format("{}rows {} times {} steps of {}x{} {} at {}",
                       s.has_widened_rows ? "widened " : "",
                       fmt::join(transformed(s.rows, text_of), ", "), s.steps, s.columns, s.depth,
                       kLayouts[static_cast<int>(s.layout)], text_of(s.panel));
  }
  std::string operator()(const Load& s) const { return "load " + text_of(s.from); }
  std::string operator()(const Store& s) const {
    return fmt::format("store %{} to {}", s.value, text_of(s.to));
  }
  std::string operator()(const Prefetch& s) const {
    return "prefetch " + text_of(s.at) + (s.is_imminent ? " imminent" : "");
  }
  std::string operator()(const Let& s) const {
    return fmt::format("let {} = {}", declaration(s.variable), s.value);
  }
  std::string operator()(const Adopt& s) const {
    return fmt::format("let {} = %{}", declaration(s.variable), s.value);
  }
  std::string operator()(const AddressOf& s) const { return "address of " + text_of(s.at); }
  std::string operator()(const For& s) const {
    return fmt::format("for {} {}", declaration(s.variable), print(s.body));
  }
  std::string operator()(const If& s) const {
    return fmt::format("if %{} {}{}", s.condition, print(s.then_body),
                       s.else_body.empty() ? "" : " else " + print(s.else_body));
  }
  std::string operator()(const While& s) const {
    return fmt::format("while {} %{} {}", print(s.test), s.condition, print(s.body));
  }
  std::string operator()(const GoesOn&) const { return "goes on"; }
  std::string operator()(const Barrier&) const { return "barrier"; }
  std::string operator()(const ReadPartner& s) const {
    return fmt::format("%{} of the thread ^ {}", s.value, s.distance);
  }
  std::string operator()(const CopyChunk& s) const {
    return fmt::format("copy chunk {} to {}", text_of(s.from), text_of(s.to));
  }
  std::string operator()(const EndCopies&) const { return "end copies"; }
  std::string operator()(const AwaitCopies& s) const {
    return fmt::format("await copies but {}", s.pending);
  }
  std::string operator()(const TileProduct& s) const {
    return fmt::format("@{} += {}x{}x{} {} tiles of {}, {}", s.sums, s.row_tiles, s.column_tiles,
                       s.steps, s.dtype, tile_text(s.lhs), tile_text(s.rhs));
  }
  std::string operator()(const AwaitProducts& s) const {
    return fmt::format("await products into @{} but {}", s.sums, s.pending);
  }
  std::string operator()(const Reserve& s) const {
    return fmt::format("reserve arena {}: {} bytes, keep {}", s.arena, s.bytes, s.kept);
  }
  std::string operator()(const ReserveScratch& s) const {
    return fmt::format("reserve scratch: {} bytes", s.bytes);
  }
  std::string operator()(const Recall& s) const {
    return fmt::format("recall arena {}: {} bytes, set dim {}", s.arena, s.bytes, s.resumes);
  }
  std::string operator()(const Commit&) const { return "commit"; }
  std::string operator()(const Provide& s) const {
    return fmt::format("provide output {}: {}", s.output, shape_text(s.shape));
  }
  std::string operator()(const Check& s) const {
    return fmt::format("check %{} or fault {}", s.condition, s.fault);
  }
  std::string operator()(const Launch& s) const {
    return fmt::format("step {}: launch k{}({}) tasks={}", s.step, s.kernel,
                       fmt::join(transformed(s.arguments, text_of), ", "), s.tasks);
  }
  std::string operator()(const Invoke& s) const {
    return fmt::format("step {}: invoke {}({}) {}", s.step, quote(s.name),
                       fmt::join(transformed(s.tensors, text_of), ", "), shape_text(s.layout));
  }
  std::string operator()(const Parameter& s) const {
    return fmt::format("parameter {}", s.position);
  }
};

}  // namespace

std::string print(const Function& function) {
  constexpr std::string_view kSpaces[] = {"argument",  "scratch at", "local of",
                                          "shared of", "slot",       "dims from"};
  std::string text = function.may_overlap ? "may overlap\n" : "";
  for (int id = 0; const Buffer& buffer : function.buffers) {
    text += fmt::format("@{}: {} {} {}\n", id++, buffer.dtype,
                        kSpaces[static_cast<int>(buffer.space)], buffer.place);
  }
  if (!function.aligned.empty())
    text += fmt::format("aligned @{}\n", fmt::join(function.aligned, ", @"));
  for (const auto& [id, bytes] : function.constants)
    text += fmt::format("constant @{}, prefetch {}\n", id, bytes);
  if (function.resident_blocks > 1) text += fmt::format("{} resident\n", function.resident_blocks);
  if (function.task.atom()) text += declaration(function.task) + " ";
  if (function.thread.atom()) text += declaration(function.thread) + " ";
  return text + Printer{function, ""}.print(function.body) + "\n";
}

std::string print(const Program& program) {
  std::string text = fmt::format("dims {}\n\nrun\n",
                                 fmt::join(transformed(program.dims.names(), printable), ", ")) +
                     print(program.run);
  for (int id = 0; const Function& kernel : program.kernels) {
    text += fmt::format("\nk{}\n{}", id++, print(kernel));
  }
  return text;
}

}  // namespace ingot::loops
