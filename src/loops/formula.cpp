#include "loops/formula.hpp"

#include <bit>

#include "base/check.hpp"
#include "base/vectors.hpp"
#include "loops/math.hpp"

namespace ingot::loops {
namespace {

/// CPUs with narrower vectors have no masked loads.
constexpr int kFewestShuffledLanes = 8;

Register ramp(Builder& b, DType dtype, int count) {
  return b.pack(
      transformed(sequence(0, count), [&](int lane) { return b.literal({dtype, lane}); }));
}

Sym at_lane(const Sym& x, const Lanes& lanes, int lane) {
  return substitute(x, {{lanes.index, lane}});
}

Register evaluate_lanes(Builder& b, const Sym& x, const Lanes& lanes) {
  const std::optional<Sym> step = slope(x, lanes.index);
  if (step == 0) return b.evaluate(x);
  if (step) {
    return b.evaluate(at_lane(x, lanes, 0)) +
           b.evaluate(*step) * ramp(b, DType::I64, lanes.count());
  }
  return b.pack(transformed(sequence(0, lanes.count()),
                            [&](int lane) { return b.evaluate(at_lane(x, lanes, lane)); }));
}

/// How far `x` can move with one step of a variable, if it is made of minima and maxima of lines.
std::optional<int64_t> largest_step(const Sym& x, const Sym& variable) {
  int64_t total = 0;
  for (const Term& term : x.terms()) {
    if (!depends_on(Sym(0, {term}), variable)) continue;
    const Atom& atom = *term.factors[0];
    if (term.factors.size() > 1 || atom.kind == Atom::Kind::Div) return std::nullopt;
    const auto a = atom.is_variable() ? 1 : largest_step(atom.a, variable);
    const auto b = atom.is_variable() ? 1 : largest_step(atom.b, variable);
    if (!a || !b) return std::nullopt;
    total += std::abs(term.coefficient) * std::max(*a, *b);
  }
  return total;
}

class Vectorizer {
 public:
  Vectorizer(Builder& b, const Formula& formula, const Bindings& bindings, Lanes lanes,
             const Registers& parameters)
      : b_(b),
        formula_(formula),
        bindings_(bindings),
        lanes_(std::move(lanes)),
        parameters_(parameters),
        copies_(formula.code.registers.size(), {nullptr, -1}) {}

  void copy(const Statement& statement) {
    if (statement.result < 0)
      return std::visit([&](const auto& action) { perform(action); }, statement.action);
    const DType dtype = formula_.code.registers[statement.result].dtype;
    copies_[statement.result] =
        std::visit([&](const auto& action) { return define(action, dtype); }, statement.action);
  }

  Registers results() const { return picked(copies_, formula_.results); }

 private:
  /// A formula's address in each lane.
  struct Access {
    BufferId buffer;
    Sym offset;
    std::optional<Register> displacement;
    Register guard;
    /// The distance between lanes, if it is regular.
    std::optional<Sym> step;
  };

  Access access(const Address& address) {
    Access result{address.buffer, substitute(address.offset, bindings_), std::nullopt,
                  address.mask ? copies_[*address.mask] : b_.literal({DType::Bool, true})};
    if (address.displacement) result.displacement = copies_[*address.displacement];
    if (!result.displacement || result.displacement->lanes() == 1) {
      result.step = slope(result.offset, lanes_.index);
    }
    return result;
  }

  Address address_of_lane(const Access& access, int lane, Register mask) const {
    const auto displacement =
        access.displacement ? std::optional(access.displacement->id()) : std::nullopt;
    return {access.buffer, at_lane(access.offset, lanes_, lane), displacement, mask.id()};
  }

  Register active(const Access& access) const {
    return lanes_.mask ? access.guard & *lanes_.mask : access.guard;
  }

  Address address_of_all(const Access& access) {
    const Register mask = active(access);
    if (access.step == 1) return address_of_lane(access, 0, mask);
    const Sym first = at_lane(access.offset, lanes_, 0);
    Register displacement = evaluate_lanes(b_, access.offset - first, lanes_);
    if (access.displacement) displacement = displacement + *access.displacement;
    return {access.buffer, first, b_.broadcast(displacement, lanes_.count()).id(), mask.id()};
  }

  /// Scattered lanes whose addresses are known are cheapest to move one by one.
  bool goes_lane_by_lane(const Access& access) const {
    return access.step != 1 && !access.displacement && !lanes_.mask && access.guard.known();
  }

  /// The lanes are consecutive, unless the axis turns out to be broadcast.
  static bool may_stretch(const Access& access) {
    return access.step && !access.step->is_constant() && access.guard.lanes() == 1 &&
           provably_le(0, *access.step) && provably_le(*access.step, 1);
  }

  /// Lanes that lie close together, as with a stride of 2 or repeats, are picked from one run.
  std::optional<Register> load_and_shuffle(const Access& from, DType dtype) {
    const int count = lanes_.count();
    if (from.step == 1 || from.displacement || lanes_.mask || from.guard.lanes() > 1 ||
        count < kFewestShuffledLanes || size_of(dtype) != sizeof(float)) {
      return std::nullopt;
    }
    const Sym first = at_lane(from.offset, lanes_, 0);
    std::vector<int> places;
    for (int lane = 0; lane < count; ++lane) {
      const std::optional<int64_t> place = (at_lane(from.offset, lanes_, lane) - first).constant();
      if (!place || std::abs(*place) >= 2 * count) return std::nullopt;
      places.push_back(*place);
    }
    const auto [low, high] = std::ranges::minmax(places);
    const int length = std::bit_ceil<unsigned>(high - low + 1);
    const Register inside = high - low + 1 == length
                                ? from.guard
                                : from.guard & less_equal(ramp(b_, DType::I32, length), high - low);
    const Register run =
        b_.load({from.buffer, first + low, std::nullopt, inside.id()}, {dtype, length});
    return b_.shuffle(run, transformed(places, [&](int place) { return place - low; }));
  }

  Register define(const Literal& s, DType) { return b_.literal(s.value); }
  Register define(const Parameter& s, DType) { return parameters_[s.position]; }
  Register define(const Evaluate& s, DType) {
    return evaluate_lanes(b_, substitute(s.value, bindings_), lanes_);
  }
  Register define(const Test& s, DType) {
    return test_lanes(b_, substitute(s.non_negative, bindings_), lanes_);
  }
  Register define(const Compute& s, DType dtype) {
    const Register first = copies_[s.operands[0]];
    if ((s.op == ScalarOp::Sin || s.op == ScalarOp::Cos) && dtype == DType::F32 &&
        (first.lanes() > 1 || b_.function().has_own_sine) && !b_.function().is_reproducible)
      return sine_of_vector(s.op, first);
    return b_.compute(s.op, dtype, picked(copies_, s.operands));
  }
  Register define(const Load& s, DType dtype) {
    const Access from = access(s.from);
    const auto one_lane = [&](int lane) {
      return b_.load(address_of_lane(from, lane, from.guard), {dtype});
    };
    if (from.step == 0 && from.guard.lanes() == 1) return one_lane(0);
    if (may_stretch(from)) {
      const Register moves = b_.test(*from.step - 1);
      const Register all =
          b_.load(address_of_lane(from, 0, active(from) & moves), {dtype, lanes_.count()});
      return where(moves, all, b_.load(address_of_lane(from, 0, from.guard & ~moves), {dtype}));
    }
    if (const std::optional<Register> picked = load_and_shuffle(from, dtype)) return *picked;
    const auto scattered = [&] {
      if (goes_lane_by_lane(from))
        return b_.pack(transformed(sequence(0, lanes_.count()), one_lane));
      return b_.load(address_of_all(from), {dtype, lanes_.count()});
    };
    if (from.step || from.displacement || largest_step(from.offset, lanes_.index) != 1)
      return scattered();

    // An index that is clamped or reflected at the borders is consecutive between them.
    const int last = lanes_.count() - 1;
    const Variable loaded(b_.broadcast(b_.literal({dtype, 0}), lanes_.count()));
    b_.branch(
        b_.test(at_lane(from.offset, lanes_, last) - at_lane(from.offset, lanes_, 0) - last),
        [&] {
          loaded.set(b_.load(address_of_lane(from, 0, active(from)), {dtype, lanes_.count()}));
        },
        [&] { loaded.set(scattered()); });
    return loaded.get();
  }
  [[noreturn]] static Register define(const auto&, DType) { bug("a formula is scalar code"); }

  void perform(const Store& s) {
    const Access to = access(s.to);
    const Register value = b_.broadcast(copies_[s.value], lanes_.count());
    if (lanes_.count() > 1 && !goes_lane_by_lane(to)) return b_.store(address_of_all(to), value);
    for (int lane = 0; lane < lanes_.count(); ++lane) {
      b_.store(address_of_lane(to, lane, to.guard), b_.shuffle(value, {lane}));
    }
  }
  void perform(const Check& s) {
    const Register holds = copies_[s.condition];
    b_.check(lanes_.mask && holds.lanes() > 1 ? holds | ~*lanes_.mask : holds, s.fault);
  }
  [[noreturn]] static void perform(const auto&) { bug("a formula is straight-line code"); }

  Builder& b_;
  const Formula& formula_;
  const Bindings& bindings_;
  Lanes lanes_;
  const Registers& parameters_;
  Registers copies_;
};

}  // namespace

Formula Formula::trace(const std::function<Registers(Builder&)>& body) {
  Formula formula;
  Builder b(formula.code);
  formula.results = transformed(body(b), std::mem_fn(&Register::id));
  return formula;
}

std::vector<Address> Formula::addresses() const {
  std::vector<Address> found;
  for (const Statement& statement : code.body) {
    if (const auto* load = std::get_if<Load>(&statement.action)) found.push_back(load->from);
    if (const auto* store = std::get_if<Store>(&statement.action)) found.push_back(store->to);
  }
  return found;
}

std::vector<Sym> Formula::tests() const {
  std::vector<Sym> found;
  for (const Statement& statement : code.body) {
    if (const auto* test = std::get_if<Test>(&statement.action))
      found.push_back(test->non_negative);
  }
  return found;
}

std::vector<Sym> Formula::expressions() const {
  std::vector<Sym> found = joined(tests(), transformed(addresses(), std::mem_fn(&Address::offset)));
  for (const Statement& statement : code.body) {
    if (const auto* evaluate = std::get_if<Evaluate>(&statement.action))
      found.push_back(evaluate->value);
  }
  return found;
}

int64_t Formula::cost() const {
  return std::ranges::count_if(code.body, [](const Statement& statement) {
    return !std::holds_alternative<Literal>(statement.action) &&
           !std::holds_alternative<Parameter>(statement.action);
  });
}

Registers instantiate(Builder& b, const Formula& formula, const Bindings& bindings,
                      const Lanes& lanes, const Registers& parameters) {
  Vectorizer vectorizer(b, formula, bindings, lanes, parameters);
  for (const Statement& statement : formula.code.body) vectorizer.copy(statement);
  return vectorizer.results();
}

void instantiate_interleaved(Builder& b, const Formula& formula,
                             const std::vector<Instance>& instances, const Lanes& lanes) {
  auto vectorizers = transformed(instances, [&](const Instance& x) {
    return Vectorizer(b, formula, x.bindings, {lanes.index, x.mask ? x.mask : lanes.mask},
                      x.parameters);
  });
  for (const Statement& statement : formula.code.body) {
    for (Vectorizer& vectorizer : vectorizers) vectorizer.copy(statement);
  }
}

Register test_lanes(Builder& b, const Sym& non_negative, const Lanes& lanes) {
  const std::optional<Sym> step = slope(non_negative, lanes.index);
  if (step == 0) return b.test(non_negative);
  constexpr int64_t kFar = int64_t{1} << 20;
  if (!step || !step->is_constant() || std::abs(step->constant_term()) * lanes.count() >= kFar) {
    return greater_equal(evaluate_lanes(b, non_negative, lanes), 0);
  }
  const Sym first = at_lane(non_negative, lanes, 0);
  const Sym last = at_lane(non_negative, lanes, lanes.count() - 1);
  const auto at_first = b.test(first).known();
  if (at_first && at_first == b.test(last).known()) return b.literal(*at_first);
  // Clamping the first lane keeps every sign, and lets the comparison use 32-bit lanes.
  const Register start = cast(minimum(maximum(b.evaluate(first), -kFar), kFar), DType::I32);
  return greater_equal(start + ramp(b, DType::I32, lanes.count()) * step->constant_term(), 0);
}

}  // namespace ingot::loops
