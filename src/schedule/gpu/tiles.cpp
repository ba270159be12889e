#include "schedule/gpu/tiles.hpp"

#include <numeric>

#include "base/narrow_float.hpp"
#include "base/vectors.hpp"
#include "loops/lower_scalar.hpp"

namespace ingot::schedule {
namespace {

using loops::Address;
using loops::Builder;
using loops::Lanes;
using loops::Register;

constexpr int kChunksInLine = loops::Tile::kBytes / loops::kChunkBytes;
constexpr int kSquare = 64;

/// Where a formula's result comes from, if it does nothing but load that.
const Address* plain_load(const loops::Formula& formula) {
  const std::vector<loops::Statement>& body = formula.code.body;
  const auto last = std::ranges::find(body, formula.results[0], &loops::Statement::result);
  const auto* load = std::get_if<loops::Load>(&last->action);
  return load && !load->from.displacement && formula.addresses().size() == 1 ? &load->from
                                                                             : nullptr;
}

bool has_neighbours_along(const loops::Formula& formula, const FlatAxis& along) {
  return std::ranges::any_of(formula.addresses(), [&](const Address& x) {
    return slope(x.offset, along.innermost().variable) == 1;
  });
}

}  // namespace

Tile Tile::operator[](const Sym& position) const {
  Tile other = *this;
  other.start.offset += position * size();
  return other;
}

Address Tile::place(Builder& b, const Sym& line, const Sym& chunk) const {
  const Sym swizzled =
      b.adopt("chunk", b.evaluate(chunk) ^ b.evaluate(line % kChunksInLine), kChunksInLine);
  return {start.buffer, start.offset + line * slice_of(dtype) + swizzled * chunk_of(dtype)};
}

Sym Tile::held_by(const Sym& line) const {
  // Of each group of lines, the thread t of 4 gets 8 j + 2 t and the next, for each j.
  const int group = 4 * run;
  return line / group * group + line % 8 / 2 * run + line % group / 8 * 2 + line % 2;
}

Tile allocate(Builder& b, Tile tile, int count) {
  tile.start = {b.add_buffer({loops::Buffer::Space::Shared, loops::holder_of(tile.dtype),
                              count * tile.size()}),
                0};
  return tile;
}

FlatAxis::FlatAxis(const std::vector<Axis>& axes, const std::vector<Sym>& expressions)
    : axes_(axes) {
  std::erase_if(axes_, [](const Axis& axis) { return axis.extent == 1; });
  axes_ = coalesce(axes_, expressions);
  if (axes_.empty()) axes_ = {{0, 1}};
  for (const Sym& variable : variables_of(axes)) {
    if (!contains(variables_of(axes_), variable)) unused_.emplace_back(variable, 0);
  }
}

Point FlatAxis::at(Builder& b, const Point& point, const Sym& position, const Lanes& lanes) const {
  Shape vectors = extents_of(axes_);
  vectors.back() = ceil_div(vectors.back(), lanes.count());
  Index digits = split_position(b, position / lanes.count(), vectors);
  digits.back() = digits.back() * lanes.count() + lanes.index;
  return point.with(axes_, digits);
}

Point FlatAxis::clamped(Builder& b, const Point& point, const Sym& position,
                        const Lanes& lanes) const {
  const Sym vectors = ceil_div(extent(), lanes.count());
  const Sym vector = b.let("at", min(position / lanes.count(), vectors - 1), vectors);
  return at(b, point, vector * lanes.count(), lanes);
}

Register FlatAxis::exist(Builder& b, const Sym& position, const Lanes& lanes) const {
  const Sym room = extent() - 1 - position;
  return extent() % lanes.count() == 0 ? b.test(room) : test_lanes(b, room - lanes.index, lanes);
}

TiledOperand::TiledOperand(const Job& job, const loops::Formula& formula, DType dtype,
                           const std::vector<Axis>& lines, const std::vector<Axis>& depth)
    : formula_(formula),
      dtype_(dtype),
      lines_(lines, formula.expressions()),
      depth_(depth, formula.expressions()),
      lies_along_lines_(has_neighbours_along(formula, lines_) &&
                        !has_neighbours_along(formula, depth_)),
      way_(choose_way(job)) {}

TiledOperand::Way TiledOperand::choose_way(const Job& job) const {
  if (lies_in_chunks(job, depth_)) return Way::Chunks;
  if (is_half(dtype_) && lies_in_chunks(job, lines_)) return Way::TransposedChunks;
  return depth_.innermost().extent % chunk_of(dtype_) == 0 ? Way::Vectors : Way::Elements;
}

bool TiledOperand::lies_in_chunks(const Job& job, const FlatAxis& along) const {
  const Address* from = plain_load(formula_);
  const auto& [variable, extent] = along.innermost();
  if (!from || !job.kernel.is_aligned(from->buffer) || extent % chunk_of(dtype_) != 0) return false;
  const Bindings start = joined(lines_.unused(), depth_.unused(), Bindings{{variable, 0}});
  return slope(from->offset, variable) == 1 &&
         substitute(from->offset, start) % chunk_of(dtype_) == 0 &&
         std::ranges::all_of(formula_.expressions(), [&](const Sym& x) {
           return x == from->offset || !depends_on(x, variable);
         });
}

Tile TiledOperand::tile(int lines, int longest_run) const {
  return {
      {{}, is_transposed()}, dtype_, lines, is_transposed() ? 2 : std::gcd(longest_run, lines / 4)};
}

void TiledOperand::copy(Builder& b, const Point& batch, const Tile& tile, const Sym& first_line,
                        const Sym& first_k) const {
  const int threads = b.function().threads();
  const int rows = tile.size() / slice_of(dtype_);
  // Neighbouring threads read neighbouring elements.
  const bool takes_columns = lies_along_lines_ && !is_transposed();
  for (int turn = 0; turn * threads < rows * kChunksInLine; ++turn) {
    const Sym i = turn * threads + b.thread(threads);
    b.branch(b.test(rows * kChunksInLine - 1 - i), [&] {
      const Sym row = takes_columns ? i % rows : i / kChunksInLine;
      const Sym chunk = takes_columns ? i / rows : i % kChunksInLine;
      const Sym within = chunk * chunk_of(dtype_);
      const Sym line =
          first_line + (is_transposed() ? row / kSquare * kSquare + within : tile.held_by(row));
      const Sym k = first_k + (is_transposed() ? row % kSquare : within);
      const Address to = tile.place(b, row, chunk);
      way_ <= Way::TransposedChunks ? copy_chunk(b, batch, line, k, to)
                                    : compute_chunk(b, batch, line, k, to);
    });
  }
}

void TiledOperand::copy_chunk(Builder& b, const Point& batch, const Sym& line, const Sym& k,
                              const Address& to) const {
  const Lanes lanes = Lanes::of(chunk_of(dtype_));
  const Point row = lines_.at(b, batch, line, is_transposed() ? lanes : Lanes());
  const Point all = depth_.at(b, row, k, is_transposed() ? Lanes() : lanes);
  Bindings first = all.bindings();
  for (auto& [variable, value] : first) value = substitute(value, {{lanes.index, 0}});

  const Address& from = *plain_load(formula_);
  Register exists = b.test(lines_.extent() - 1 - line) & b.test(depth_.extent() - 1 - k);
  if (from.mask) {
    loops::Formula mask = formula_;
    std::erase_if(mask.code.body, [&](const auto& x) { return x.result == formula_.results[0]; });
    mask.results = {*from.mask};
    exists = exists & instantiate(b, mask, first)[0];
  }
  b.copy_chunk({from.buffer, substitute(from.offset, first), std::nullopt, exists.id()}, to);
}

void TiledOperand::compute_chunk(Builder& b, const Point& batch, const Sym& line, const Sym& k,
                                 const Address& to) const {
  const Lanes lanes = Lanes::of(chunk_of(dtype_));
  const Point row = lines_.clamped(b, batch, line);
  // Without a branch, the loads of all chunks can be under way together.
  const auto or_zero = [&](const Sym& position, const Lanes& some) {
    const Point at = depth_.clamped(b, row, position, some);
    const Register x = instantiate(b, formula_, at.bindings(), some)[0];
    return b.broadcast(where(b.test(depth_.extent() - 1 - position), x, 0), some.count());
  };
  b.store(to, way_ == Way::Vectors ? or_zero(k, lanes)
                                   : b.pack(transformed(sequence(0, lanes.count()), [&](int lane) {
                                       return or_zero(k + lane, {});
                                     })));
}

}  // namespace ingot::schedule
