#include "kernels/nests/find.hpp"

#include "base/vectors.hpp"
#include "kernels/dataflow.hpp"
#include "kernels/nests/memory.hpp"
#include "kernels/nests/stencils.hpp"

namespace ingot::kernels {
namespace {

/// A graph that grows by one statement at a time.
class Attempt {
 public:
  Attempt(const Definition& kernel, const Shape& dims, const Known& known)
      : kernel_(kernel),
        types_(buffer_types(kernel, dims)),
        known_(known),
        raiser_(*graph_, {dims, types_, known, [this](int buffer) { return contents(buffer); },
                          [this](int variable) { return input({true, variable}); }}) {}

  bool add(const Statement& statement) {
    if (any_statement({&statement, 1}, [](const Statement& x) { return x.handling.runs_as_loop; }))
      return false;
    try {
      raiser_.run({&statement, 1});
      return true;
    } catch (const Raiser::Refusal&) {
      return false;
    } catch (const UserError&) {
      // The graph has limits that loops lack, as on the rank.
      return false;
    }
  }

  Known known() const {
    Known result = known_;
    for (const auto& [number, element] : raiser_.variables()) result[number] = element.exact;
    return result;
  }

  /// Nothing if the statements are better left as loops.
  std::optional<Nests> finish(std::span<const Statement> statements) {
    const auto is_scatter = [](const Node& x) { return x.as<prim::Scatter>() != nullptr; };
    // A graph makes a part of a buffer in other memory and then copies it, which only many terms
    // pay for.
    const bool pays = raiser_.has_reduced() && !(std::ranges::any_of(graph_->nodes(), is_scatter) &&
                                                 are_small_stencils(kernel_, statements));
    if (!pays && !any_statement(statements, [](const Statement& x) { return x.handling.is_fused; }))
      return std::nullopt;
    const std::span<const Statement> later(std::to_address(statements.end()),
                                           std::to_address(kernel_.body.end()));
    for (const auto& [buffer, contents] : raiser_.buffers()) {
      if (buffer < kernel_.argument_count || is_read_in(later, buffer))
        graph_->add_update(input({false, buffer}), contents);
    }
    for (const auto& [number, element] : raiser_.variables()) {
      if (statements.back().live_after.contains(number) && !element.exact)
        graph_->add_update(input({true, number}), reshape(element.value, {}));
    }
    Facts conditions =
        joined(raiser_.conditions(), conditions_on_memory(*graph_, types_),
               transformed(graph_->requirements(), std::mem_fn(&Requirement::non_negative)));
    if (std::ranges::any_of(conditions, [](const Sym& x) { return provably_lt(x, 0); }))
      return std::nullopt;
    return Nests{statements,
                 graph_,
                 places_,
                 std::move(conditions),
                 transformed(raiser_.assumed_finite(),
                             [](Value x) { return x.node().as<prim::Input>()->position; }),
                 known()};
  }

 private:
  Value contents(int buffer) {
    const std::optional<Tensor>& table = kernel_.buffers[buffer].table;
    return table ? constant(*graph_, *table) : input({false, buffer});
  }

  Value input(Nests::Place place) {
    if (!contains(places_, place)) {
      places_.push_back(place);
      if (place.is_variable) {
        const Variable& variable = kernel_.variables[place.number];
        graph_->add_input(variable.name, {variable.dtype, {}});
      } else {
        graph_->add_input(kernel_.buffers[place.number].name, types_[place.number]);
      }
    }
    return graph_->inputs()[std::ranges::find(places_, place) - places_.begin()].value;
  }

  const Definition& kernel_;
  const std::vector<TensorType> types_;
  const Known known_;
  const std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  std::vector<Nests::Place> places_;
  Raiser raiser_;
};

}  // namespace

std::vector<TensorType> buffer_types(const Definition& kernel, const Shape& dims) {
  std::vector<TensorType> types;
  for (const Buffer& buffer : kernel.buffers) {
    Shape shape = substitute(buffer.type.shape, bind_all(kernel.dims, dims));
    if (types.size() >= kernel.argument_count) {
      for (Sym& size : shape) size = max(size, 0);
    }
    types.push_back({buffer.type.dtype, shape});
  }
  return types;
}

std::vector<Nests> find_nests(const Definition& kernel, const Shape& dims) {
  std::vector<Nests> found;
  Known known(kernel.variables.size());
  for (std::span<const Statement> rest = kernel.body; !rest.empty();) {
    // A statement that is refused spoils its graph, so a first attempt only finds how far to go.
    size_t count = 0;
    for (Attempt trial(kernel, dims, known); count < rest.size() && trial.add(rest[count]);)
      ++count;
    Attempt attempt(kernel, dims, known);
    for (const Statement& statement : rest.first(count)) attempt.add(statement);
    if (std::optional<Nests> nests = attempt.finish(rest.first(count)))
      found.push_back(std::move(*nests));
    known = attempt.known();
    if (count == rest.size()) break;
    for (const int number : assigned_in({&rest[count], 1})) known[number].reset();
    rest = rest.subspan(count + 1);
  }
  return found;
}

}  // namespace ingot::kernels
