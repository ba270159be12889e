// Runs a region of scalars over a nest of loops. It is computed for all points at once where their
// order can't change the result, and otherwise the loops that matter run one iteration at a time.
#include "import/mlir/linalg/recurrences.hpp"
#include "import/mlir/linalg/structured.hpp"
#include "import/mlir/standard/scalars.hpp"

namespace ingot::mlir {
namespace {

/// Whether points that differ in this counter never have one index.
bool tells_apart(const Index& index, const Index& counters, int loop) {
  return std::ranges::any_of(index, [&](const Sym& x) {
    const auto moves = [&](const Sym& counter) { return counter.atom() && depends_on(x, counter); };
    return moves(counters[loop]) && std::ranges::count_if(counters, moves) == 1 &&
           slope(x, counters[loop]).value_or(0).constant().value_or(0) != 0;
  });
}

/// The loops along which an output's element may be written again.
Axes repeating_loops(const Structured& loops) {
  const Index counters = index_variables(loops.extents);
  Axes found = sequence(0, counters.size());
  std::erase_if(found, [&](int loop) {
    return loops.extents[loop] == 1 || std::ranges::all_of(loops.outputs, [&](const Access& x) {
             return tells_apart(x.index, counters, loop);
           });
  });
  return found;
}

/// What the region yields at the points of `scope`.
Items yielded(Scope& scope, const Region& body, const Structured& loops) {
  const LoopNest nest(scope.graph(), loops.extents);
  const bool takes_outputs = body.arguments.size() != loops.inputs.size();
  const Items results = scope.run(
      body, transformed(takes_outputs ? joined(loops.inputs, loops.outputs) : loops.inputs,
                        [&](const Access& x) { return x.read(nest); }));
  check_count("yielded values", results.size(), loops.outputs.size());
  for (size_t k = 0; k < results.size(); ++k) {
    const Item& x = results[k];
    if (!x.real || x.dtype() != loops.outputs[k].data.dtype() ||
        (x.rank() != 0 && x.rank() != loops.extents.size()))
      fail("it yields {} for an element of {}", x, loops.outputs[k].data);
  }
  return results;
}

Items run_at_once(Scope& outer, const Region& body, const Structured& loops,
                  const Index& counters) {
  Scope scope(outer, Points{loops.extents, counters});
  const Items results = yielded(scope, body, loops);
  const LoopNest nest(scope.graph(), loops.extents);
  return transformed(sequence(0, results.size()),
                     [&](int k) { return loops.outputs[k].write(nest, results[k]); });
}

Items run_in_order(const Op& op, const Structured& loops, const Axes& ordered) {
  const Axes others = other_axes(ordered, loops.extents.size());
  const Shape steps = picked(loops.extents, ordered);
  const Items initial = transformed(loops.outputs, std::mem_fn(&Access::data));
  const auto step = [&](Body& body, const Sym& iteration, const Values& now) {
    Structured rest{picked(loops.extents, others), loops.inputs, loops.outputs};
    const Index all = index_variables(loops.extents);
    const Bindings here = joined(bind_all(picked(all, ordered), delinearize(iteration, steps)),
                                 bind_all(picked(all, others), index_variables(rest.extents)));
    for (Access& x : rest.inputs)
      x = {each(x.data, [&](Value part) { return body.capture(part); }), substitute(x.index, here)};
    for (size_t k = 0; const Item& data : with_leaves(initial, now)) {
      rest.outputs[k] = {data, substitute(rest.outputs[k].index, here)};
      ++k;
    }
    Scope scope(op.scope(), &body);
    return leaves_of(run_at_once(scope, op.region(0), rest, substitute(all, here)));
  };
  return with_leaves(initial, repeat(op.graph(), product(steps), leaves_of(initial), step));
}

/// The payload at the first point with the best key, where that beats the one that was given.
Item keep_record(Scope& scope, const Structured& loops, const Axes& reduced, const Record& record,
                 const Access& output) {
  const LoopNest nest(scope.graph(), loops.extents);
  const Item payload = scope.find(record.payload);
  const auto number = [](Value x) { return is_float(x.dtype()) ? widen(x) : as_signed(x); };
  const Value key = broadcast_to(number(scope.find(record.key).real), loops.extents);
  const Value position =
      nest.evaluate(linearize(picked(nest.counters(), reduced), picked(loops.extents, reduced)));
  const Value is_void =
      record.stops_at_nan
          ? greater_equal(position, nest.reduce(where(is_nan(key), position, INT64_MAX),
                                                ScalarOp::Min, reduced))
          : is_nan(key);
  const Scalar worst = identity_of(record.seeks_least ? ScalarOp::Min : ScalarOp::Max, key.dtype());
  const auto beats = [&](auto a, auto b) { return record.seeks_least ? less(a, b) : less(b, a); };
  const auto first_best = [&](const Exprs& a, const Exprs& b) {
    const Expr keeps = beats(a[0], b[0]) | (equal(a[0], b[0]) & less(a[1], b[1]));
    return transformed(sequence(0, a.size()), [&](int i) { return where(keeps, a[i], b[i]); });
  };
  const Item chosen = each(output.read(nest), payload, [&](Value old, Value part) {
    const Values best =
        reduce({where(is_void, key.literal(worst), key), position, part}, reduced,
               {worst, Scalar::highest(DType::I64), Scalar(part.dtype(), 0)}, first_best, true);
    return where(beats(best[0], number(loops.outputs[record.best].read(nest).real)), best[2], old);
  });
  Shape kept = loops.extents;
  for (const int loop : reduced) kept[loop] = 1;
  return output.write(LoopNest(scope.graph(), kept), chosen);
}

}  // namespace

Items run_body(const Op& op, const Structured& loops) {
  const Region& body = op.region(0);
  const LoopNest nest(op.graph(), loops.extents);
  if (contains(loops.extents, 0)) return transformed(loops.outputs, std::mem_fn(&Access::data));
  if (!suits_all_points(body)) return run_in_order(op, loops, sequence(0, loops.extents.size()));
  const Axes repeating = repeating_loops(loops);
  if (repeating.empty()) return run_at_once(op.scope(), body, loops, nest.counters());
  if (body.arguments.size() != loops.inputs.size() + loops.outputs.size() ||
      body.operations.empty())
    return run_in_order(op, loops, repeating);

  const Recurrences recurrences(body, loops.outputs.size());
  if (!recurrences.is_harmless()) return run_in_order(op, loops, repeating);
  // Of what this computes, only the values that depend on no output are right, and are used.
  Scope scope(op.scope(), Points{loops.extents, nest.counters()});
  yielded(scope, body, loops);
  Items in_order;
  return transformed(sequence(0, loops.outputs.size()), [&](int k) {
    const Access& output = loops.outputs[k];
    if (const std::optional<Fold> fold = recurrences.fold(k)) {
      if (const auto all = accumulate(nest, output, fold->combiner, scope.find(fold->term)))
        return *all;
    }
    const std::optional<Record> record = recurrences.record(k);
    if (record && loops.outputs[record->best].index == output.index &&
        std::ranges::includes(nest.loops_outside(output.index), repeating))
      return keep_record(scope, loops, repeating, *record, output);
    if (in_order.empty()) in_order = run_in_order(op, loops, repeating);
    return in_order[k];
  });
}

}  // namespace ingot::mlir
