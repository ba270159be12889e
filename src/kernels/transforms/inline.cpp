#include "kernels/transforms/inline.hpp"

#include "base/vectors.hpp"
#include "kernels/dataflow.hpp"
#include "kernels/transforms/dependences.hpp"
#include "kernels/transforms/indices.hpp"
#include "kernels/transforms/refusal.hpp"
#include "kernels/transforms/reshape.hpp"

namespace ingot::kernels {
namespace {

/// A chain of buffers multiplies the statements, and with them the time that a compile takes.
constexpr size_t kMostVariables = 1 << 14;

Statements* block_that_makes(Statements& block, int buffer) {
  for (Statement& x : block) {
    if (x.kind == Statement::Kind::Clear && x.number == buffer) return &block;
    for (Statements* inner : {&x.body, &x.otherwise}) {
      if (Statements* found = block_that_makes(*inner, buffer)) return found;
    }
  }
  return nullptr;
}

bool only_has_dims(const std::optional<Sym>& x) {
  return x && std::ranges::none_of(variables(*x), [](const Sym& y) { return y.atom()->has_index; });
}

void renumber(Expression& x, const std::map<int, int>& numbers) {
  if (x.kind == Expression::Kind::Variable && numbers.contains(x.number))
    x.number = numbers.at(x.number);
  for (Expression& operand : x.operands) renumber(operand, numbers);
}

class Inliner {
 public:
  Inliner(Definition& kernel, int buffer)
      : kernel_(kernel),
        buffer_(buffer),
        name_(quote(kernel.buffers[buffer].name)),
        dependences_(kernel) {}

  void run(Statements& block) {
    const auto is_store = [&](const Statement& x) {
      return x.kind == Statement::Kind::Store && x.number == buffer_;
    };
    const auto nest = std::ranges::find_if(
        block, [&](const Statement& x) { return any_statement({&x, 1}, is_store); });
    if (nest == block.end() || nest->kind < Statement::Kind::For)
      throw RefusedRequest({}, fmt::format("no nest of loops fills {}", name_));
    read_nest(*nest, is_store);
    if (any_statement({nest + 1, block.end()}, is_store) ||
        is_read_in({block.begin(), nest + 1}, buffer_))
      throw RefusedRequest(*nest, fmt::format("only this nest may write {}, and only what follows "
                                              "may read it",
                                              name_));
    auto end = block.end();
    while (end != nest + 1 && !is_read_in({end - 1, end}, buffer_)) --end;
    check_inputs(*nest, {nest + 1, end});

    block = joined(Statements(block.begin(), nest), rewritten({nest + 1, block.end()}, {}));
    kernel_.buffers[buffer_].type.shape = {1};
    if (is_read_in(block, buffer_) || block.size() == 1) return;
    std::erase_if(block, [&](const Statement& x) {
      return x.kind == Statement::Kind::Clear && x.number == buffer_;
    });
  }

 private:
  /// The positions along an axis that the nest fills, one in each iteration of a loop.
  struct Span {
    int counter;
    Sym first;
    Sym count;
  };

  void read_nest(const Statement& nest, const std::function<bool(const Statement&)>& is_store) {
    const Enclosing band = band_from(
        nest, [&](const Statement& x) { return x.is_loop() && any_statement(x.body, is_store); });
    for (const Statement* loop : band)
      body_ = joined(body_, part(loop->body, 0, loop->body.size() - 1));
    const Statement& store = band.back()->body.back();
    const auto has_effect = [](const Statement& x) {
      using enum Statement::Kind;
      return x.kind == Store || x.kind == Clear || x.kind == Assert || x.kind == Parallel;
    };
    if (!is_store(store) || any_statement(body_, has_effect) ||
        std::ranges::any_of(band, [](const Statement* x) { return !carried_by(*x).empty(); }))
      throw RefusedRequest(nest, fmt::format("each iteration must end with one store to {}, and "
                                             "leave nothing else",
                                             name_));
    value_ = store.expressions.back();

    Enclosing unused = band;
    for (size_t axis = 0; const Sym& size : kernel_.buffers[buffer_].type.shape) {
      const std::optional<Sym> position = dependences_.value_of(store.expressions[axis++]);
      const auto loop = std::ranges::find_if(unused, [&](const Statement* x) {
        return position && only_has_dims(*position - dependences_.of(*x).counter) &&
               only_has_dims(dependences_.of(*x).count);
      });
      if (loop == unused.end()) break;
      const Span span{(*loop)->number, *position - dependences_.of(**loop).counter,
                      dependences_.of(**loop).most};
      if (!provably_le(0, span.first) || !provably_le(span.first + span.count, size)) break;
      spans_.push_back(span);
      unused.erase(loop);
    }
    if (!unused.empty() || spans_.size() + 1 != store.expressions.size())
      throw RefusedRequest(nest, fmt::format("each axis of {} must have a loop of its own, which "
                                             "goes up in steps of 1 and stays in range",
                                             name_));
    own_ = assigned_in({&nest, 1});
  }

  /// What the nest reads must be the same when its elements are wanted.
  void check_inputs(const Statement& nest, std::span<const Statement> readers) const {
    for_each_statement(readers, [&](const Statement& x) {
      const bool writes = x.kind == Statement::Kind::Store || x.kind == Statement::Kind::Clear;
      if (writes && is_read_in({&nest, 1}, x.number))
        throw RefusedRequest(nest, fmt::format("{} changes before the last use of {}",
                                               quote(kernel_.buffers[x.number].name), name_));
      if (x.kind == Statement::Kind::Assign && is_input(nest, x.number))
        throw RefusedRequest(nest, fmt::format("{} changes before the last use of {}",
                                               quote(kernel_.variables[x.number].name), name_));
    });
  }

  bool is_input(const Statement& nest, int variable) const {
    return !own_.contains(variable) && any_statement({&nest, 1}, [&](const Statement& x) {
      return std::ranges::any_of(x.expressions, [&](const Expression& y) {
        return any_expression(y, [&](const Expression& z) {
          return z.kind == Expression::Kind::Variable && z.number == variable;
        });
      });
    });
  }

  /// `reader` is the innermost loop around the block.
  Statements rewritten(std::span<const Statement> block, const Statement& reader) {
    Statements result;
    for (const Statement& x : block) {
      Statement copy = x;
      const size_t before = result.size();
      copy.expressions = transformed(
          x.expressions, [&](const Expression& y) { return rewritten(y, reader, result); });
      if (x.kind == Statement::Kind::While && result.size() > before)
        throw RefusedRequest(x, fmt::format("the condition of a `while` reads {}", name_));
      copy.body = rewritten(x.body, x.is_loop() ? x : reader);
      copy.otherwise = rewritten(x.otherwise, reader);
      copy.handling.runs_as_loop |= x.is_loop() && is_read_in(x.body, buffer_);
      result.push_back(std::move(copy));
    }
    return result;
  }

  /// The element is computed in `before`, also if a condition in the expression skips it. That
  /// can't fail where the nest didn't.
  Expression rewritten(const Expression& x, const Statement& reader, Statements& before) {
    using enum Expression::Kind;
    Expression copy = x;
    if (x.kind != Load || x.number != buffer_) {
      copy.operands = transformed(
          x.operands, [&](const Expression& y) { return rewritten(y, reader, before); });
      return copy;
    }
    if (std::ranges::any_of(x.operands, may_fail))
      throw RefusedRequest(reader,
                           fmt::format("an index into {} reads a buffer or divides", name_));
    if (kernel_.variables.size() > kMostVariables)
      throw RefusedRequest(reader, "the kernel would become too long");
    Expression element = add_variable(kernel_, x.dtype);
    const Statements computation = computation_of(x.operands, element, reader);
    const auto is_filled = is_within(x.operands, spans_);
    if (!is_filled) {
      before = joined(before, computation);
      return element;
    }
    const Expression zero{.kind = Literal, .dtype = x.dtype, .literal = {x.dtype, 0}};
    before.push_back({Statement::Kind::Assign, element.number, {zero}});
    before.push_back({Statement::Kind::If, 0, {*is_filled}, computation});
    const auto is_in_range =
        is_within(x.operands, transformed(kernel_.buffers[buffer_].type.shape,
                                          [](const Sym& size) { return Span{0, 0, size}; }));
    if (!is_in_range) return element;
    // The buffer keeps one element, so that an index out of range is the same error.
    copy.operands = {index_literal(1)};
    return {Choose, x.dtype, {*is_in_range, element, copy}};
  }

  /// Nothing if it always is.
  std::optional<Expression> is_within(const std::vector<Expression>& index,
                                      const std::vector<Span>& spans) const {
    std::optional<Expression> all;
    const auto add = [&](const Expression& test) {
      all = all ? Expression{Expression::Kind::And, DType::Bool, {*all, test}} : test;
    };
    for (size_t axis = 0; const auto& [counter, first, count] : spans) {
      const Expression& x = index[axis++];
      const std::optional<Sym> position = dependences_.value_of(x);
      if (!position || !provably_le(first, *position))
        add(of_indices(ScalarOp::LessEqual, size_expression(kernel_, first), x));
      if (!position || !provably_lt(*position, first + count))
        add(of_indices(ScalarOp::Less, x, size_expression(kernel_, first + count)));
    }
    return all;
  }

  /// One iteration of the nest, with variables of its own.
  Statements computation_of(const std::vector<Expression>& index, const Expression& element,
                            const Statement& reader) {
    std::map<int, int> numbers;
    for (const int number : own_)
      numbers[number] = add_variable(kernel_, kernel_.variables[number].dtype).number;
    Statements start, rest = body_;
    for (size_t axis = 0; const Span& span : spans_) {
      start.push_back(
          {Statement::Kind::Assign,
           numbers[span.counter],
           {of_indices(ScalarOp::Sub, index[axis++], size_expression(kernel_, span.first))}});
    }
    rest.push_back({Statement::Kind::Assign, element.number, {value_}});
    const std::function<void(Statements&)> adapt = [&](Statements& block) {
      for (Statement& x : block) {
        const bool assigns = x.kind == Statement::Kind::Assign || x.kind == Statement::Kind::For;
        if (assigns && numbers.contains(x.number)) x.number = numbers[x.number];
        for (Expression& y : x.expressions) renumber(y, numbers);
        x.handling.position = reader.handling.position;
        adapt(x.body);
        adapt(x.otherwise);
      }
    };
    adapt(rest);
    return joined(start, rest);
  }

  Definition& kernel_;
  const int buffer_;
  const std::string name_;
  const Dependences dependences_;
  /// What an iteration of the nest does before its store, what it stores, and its variables.
  Statements body_;
  Expression value_{};
  VariableSet own_;
  std::vector<Span> spans_;
};

}  // namespace

void inline_buffer(Definition& kernel, int buffer) {
  if (Statements* block = block_that_makes(kernel.body, buffer))
    Inliner(kernel, buffer).run(*block);
  find_live_variables(kernel);
}

}  // namespace ingot::kernels
