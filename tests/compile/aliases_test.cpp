// Outputs that alias an input: the caller's, an argument, a loop's carried value or the state.
#include <thread>

#include "base/interrupt.hpp"
#include "compile/schedule_test.hpp"
#include "graph/control.hpp"
#include "runtime/load.hpp"

namespace ingot::test {
namespace {

constexpr int64_t kCacheRows = 512;
constexpr int64_t kRowFloats = 8;
constexpr int64_t kCacheBytes = kCacheRows * kRowFloats * sizeof(float);
const TensorType kCacheType{DType::F32, {kCacheRows, kRowFloats}};

Tensor row_number(int64_t row) {
  const Tensor tensor(DType::I64, {});
  tensor.elements<int64_t>()[0] = row;
  return tensor;
}

Tensor clone_of(const Tensor& x) {
  const Tensor copy(x.dtype(), x.shape());
  std::ranges::copy(x.bytes(), copy.bytes().begin());
  return copy;
}

Value with_row(Value cache, Value row, Value elements, std::optional<ScalarOp> op = std::nullopt) {
  return scatter(
      cache, elements, [&](const Index& i) { return std::vector<GatherIndex>{row, i[0]}; }, op);
}

/// Returns two caches after reads and updates in any order, and then a row that was read.
Values random_updates(unsigned seed, const Values& initial, Value row) {
  Values caches = initial;
  std::mt19937 random(seed);
  const auto any = [&](const Values& pool) { return pool[random() % pool.size()]; };
  Values versions = caches;
  Values rows{cast(iota(row.graph(), {kRowFloats}, 0), DType::F32)};
  for (int step = 0; step < 8; ++step) {
    // Most reads are of the newest versions, or little could be done in place.
    const Value source = any(random() % 6 == 0 ? versions : caches);
    const Value position = row + static_cast<int64_t>(random() % 2);
    switch (random() % 6) {
      case 0: rows.push_back(take(source, position, 0) + 1); break;
      case 1: rows.push_back(squeeze(slice(source, 0, random() % 3, 1), {0})); break;
      case 2: rows.push_back(reduce(source, ScalarOp::Max, {0}) - any(rows)); break;
      default:
        Value& cache = caches[random() % 2];
        const auto op = random() % 2 ? std::optional(ScalarOp::Add) : std::nullopt;
        cache = versions.emplace_back(with_row(cache, position, rows.back(), op));
    }
  }
  if (random() % 6 == 0) std::swap(caches[0], caches[1]);
  return joined(caches, Values{any(rows) + rows.back()});
}

using Arm = std::function<Values(Body&)>;

Values either(Value condition, const Arm& first, const Arm& second) {
  Body then_arm(condition.graph());
  Body else_arm(condition.graph());
  const Values then_results = first(then_arm);
  return branch(condition, then_arm, then_results, else_arm, second(else_arm));
}

/// The same as `random_updates`, with some of them in an If and some in a loop.
Values nested_random_updates(unsigned seed, const Values& caches, Value row) {
  const Values chosen = either(
      equal(row, 1),
      [&](Body& arm) { return random_updates(seed, arm.capture(caches), arm.capture(row)); },
      [&](Body& arm) {
        const Values own = arm.capture(caches);
        return Values{own[seed % 4 == 3], own[1], take(own[0], arm.capture(row), 0)};
      });
  const Values last =
      repeat(row.graph(), 2, part(chosen, 0, 2), [&](Body& body, const Sym& i, const Values& x) {
        const Value own_row = dim_value(body.graph(), i);
        const Values next = random_updates(seed + 1, x, own_row);
        // A body may still read the value that it started from.
        const Value earlier = seed % 3 == 2 ? take(body.capture(chosen[0]), own_row, 0) : next[2];
        return Values{next[0], next[1], earlier};
      });
  const Value read = chosen[2] + sum(last[2], {0});
  return {with_row(last[0], row, read), last[1], read};
}

class Aliases : public ScheduleTest {
 protected:
  std::shared_ptr<Module> load(const Graph& model) const {
    const Machine machine =
        target.core.is_microcontroller() ? find_target("c").machine : target.machine;
    const std::string library = compile(model, Target{target.core, machine}, {}).library();
    return load_module(std::as_bytes(std::span(library)), {.threads = 1, .profile = true});
  }

  /// What all steps of the calls in `action` read and write.
  static int64_t bytes_moved(const Module& module, const std::function<void()>& action) {
    const auto so_far = [&] {
      int64_t bytes = 0;
      for (const IngotStepProfile& step : module.profile()) bytes += step.bytes;
      return bytes;
    };
    const int64_t before = so_far();
    action();
    return so_far() - before;
  }

  Tensor cache() { return random_tensor(random, DType::F32, {kCacheRows, kRowFloats}); }
  Tensor new_row() { return random_tensor(random, DType::F32, {kRowFloats}); }
  unsigned seeds() const { return seed_count(target.core.is_gpu() ? 1 : 6); }
};

TEST_P(Aliases, AnOutputInItsInputsMemoryIsNotCopied) {
  const Value old = input(kCacheType.shape);
  const Value row = input({}, DType::I64);
  const Value once = with_row(old, row, input({kRowFloats}));
  graph.add_output("next", with_row(once, row + 1, take(once, row, 0) * 2));
  const auto module = load(graph);
  EXPECT_EQ(module->function().outputs[0].may_share, "0");

  const std::vector<Tensor> inputs{cache(), row_number(3), new_row()};
  const std::vector<Tensor> before{clone_of(inputs[0])};
  const std::vector<Tensor> expected = interpret(graph, inputs);
  EXPECT_GE(bytes_moved(*module, [&] { EXPECT_TRUE(agree(module->call(inputs), expected)); }),
            2 * kCacheBytes);
  EXPECT_TRUE(agree(part(inputs, 0, 1), before));

  const int64_t bytes =
      bytes_moved(*module, [&] { module->call_into(inputs, part(inputs, 0, 1)); });
  EXPECT_TRUE(agree(part(inputs, 0, 1), expected));
  // A GPU works on copies of the host's tensors.
  if (!target.core.is_gpu()) EXPECT_LT(bytes, kCacheBytes / 8);
}

TEST_P(Aliases, OtherOverlapsAreRefused) {
  const Value first = input(kCacheType.shape);
  const Value second = input(kCacheType.shape);
  const Value row = input({}, DType::I64);
  graph.add_output("a", with_row(first, row, take(second, row, 0)));
  graph.add_output("b", second * 2);
  const auto module = load(graph);
  EXPECT_EQ(module->function().outputs[1].may_share, std::nullopt);

  const Tensor room(DType::F32, {kCacheRows + 1, kRowFloats});
  const auto from = [&](int start) {
    return Tensor(DType::F32, {kCacheRows, kRowFloats}, &room.elements<float>()[start], nullptr);
  };
  const auto call = [&](const Tensor& x, const Tensor& y, const Tensor& a, const Tensor& b) {
    module->call_into(std::vector{x, y, row_number(0)}, std::vector{a, b});
  };
  call(from(0), cache(), from(0), cache());
  EXPECT_THROW(call(from(0), cache(), from(1), cache()), UserError);
  EXPECT_THROW(call(from(0), from(0), from(0), cache()), UserError);
  EXPECT_THROW(call(cache(), from(0), from(0), cache()), UserError);
  EXPECT_THROW(call(cache(), from(0), cache(), from(0)), UserError);
}

TEST_P(Aliases, ALoopCopiesNothingInItsIterations) {
  const Values initial{input(kCacheType.shape), input(kCacheType.shape)};
  const Sym count = bind_dim(input({}, DType::I64), "the count");
  const Values last = repeat(graph, count, initial, [](Body& body, const Sym& i, const Values& x) {
    const Value row = dim_value(body.graph(), i);
    return Values{x[0], with_row(x[1], row + 1, take(x[1], row, 0) + take(x[0], row, 0))};
  });
  graph.add_output("same", last[0]);
  graph.add_output("sums", last[1]);
  const auto module = load(graph);
  const auto bytes_of = [&](int64_t iterations) {
    const std::vector<Tensor> inputs{cache(), cache(), row_number(iterations)};
    return bytes_moved(*module,
                       [&] { EXPECT_TRUE(agree(module->call(inputs), interpret(graph, inputs))); });
  };
  EXPECT_LT(bytes_of(9) - bytes_of(0), kCacheBytes / 4);
}

TEST_P(Aliases, UpdatesInAnIfAndInAnInnerLoopCopyNothing) {
  const Value first = input(kCacheType.shape);
  const Sym count = bind_dim(input({}, DType::I64), "the count");
  const auto add_to_next = [](Value x, Value row) {
    return with_row(x, row + 1, take(x, row, 0), ScalarOp::Add);
  };
  const LoopBody inner = [&](Body& body, const Sym& i, const Values& x) {
    const Value row = dim_value(body.graph(), i);
    return either(
        equal(row % 2, 0),
        [&](Body& arm) { return Values{add_to_next(arm.capture(x[0]), arm.capture(row))}; },
        [&](Body& arm) { return arm.capture(x); });
  };
  const LoopBody outer = [&](Body& body, const Sym& i, const Values& x) {
    const Value row = dim_value(body.graph(), i);
    return Values{add_to_next(repeat(body.graph(), 3, {add_to_next(x[0], row)}, inner)[0], row)};
  };
  graph.add_output("last", repeat(graph, count, {first}, outer)[0]);
  const auto module = load(graph);
  EXPECT_EQ(module->function().outputs[0].may_share, "0");

  const std::vector<Tensor> inputs{cache(), row_number(3)};
  const std::vector<Tensor> expected = interpret(graph, inputs);
  EXPECT_LT(bytes_moved(*module, [&] { EXPECT_TRUE(agree(module->call(inputs), expected)); }),
            2 * kCacheBytes + kCacheBytes / 4);
  const int64_t bytes =
      bytes_moved(*module, [&] { module->call_into(inputs, part(inputs, 0, 1)); });
  EXPECT_TRUE(agree(part(inputs, 0, 1), expected));
  if (!target.core.is_gpu()) EXPECT_LT(bytes, kCacheBytes / 4);
}

TEST_P(Aliases, StateIsCopiedOnlyAfterAFailure) {
  const Value row = input({}, DType::I64);
  const Value probe = input({}, DType::I64);
  const Value elements = input({kRowFloats});
  const Value unchanged = input(kCacheType.shape);
  const Value next = with_row(input(kCacheType.shape), row, elements, ScalarOp::Add);
  graph.add_output("row", take(next, probe, 0) + take(unchanged, probe, 0));
  graph.add_output("", unchanged);
  graph.add_output("", next);
  graph.set_state_count(2);
  const auto module = load(graph);

  const Tensor ones(DType::F32, {kRowFloats});
  std::ranges::fill(ones.elements<float>(), 1);
  const auto add_and_read = [&](int64_t probed) {
    return module->call(std::vector{row_number(5), row_number(probed), ones})[0]
        .elements<float>()[0];
  };
  EXPECT_EQ(add_and_read(5), 1);
  EXPECT_LT(bytes_moved(*module, [&] { EXPECT_EQ(add_and_read(5), 2); }), kCacheBytes / 8);
  EXPECT_THROW(add_and_read(kCacheRows), UserError);
  EXPECT_EQ(add_and_read(5), 3);
  EXPECT_LT(bytes_moved(*module, [&] { EXPECT_EQ(add_and_read(5), 4); }), kCacheBytes / 8);
  module->reset_state();
  EXPECT_EQ(add_and_read(5), 1);
}

TEST_P(Aliases, RandomUpdatesOfTheCallersMemory) {
  int shared = 0;
  for (unsigned seed = 0; seed < seeds(); ++seed) {
    SCOPED_TRACE(seed);
    Graph model;
    const Values caches{model.add_input("a", kCacheType), model.add_input("b", kCacheType)};
    for (const Value x : random_updates(seed, caches, model.add_input("row", {DType::I64, {}})))
      model.add_output(std::to_string(model.outputs().size()), x);
    const std::vector<Tensor> inputs{cache(), cache(), row_number(1)};
    const std::vector<Tensor> expected = transformed(interpret(model, inputs), clone_of);

    const auto module = load(model);
    std::vector<Tensor> outputs{cache(), cache(), new_row()};
    for (int k = 0; k < 2; ++k) {
      const std::optional<std::string>& name = module->function().outputs[k].may_share;
      if (name) outputs[k] = inputs[name == "b"];
      shared += name.has_value();
    }
    module->call_into(inputs, outputs);
    EXPECT_TRUE(agree(outputs, expected));
  }
  EXPECT_GE(shared, seeds());
}

TEST_P(Aliases, RandomUpdatesInALoopAndInItsBodies) {
  for (unsigned seed = 0; seed < 2 * seeds(); ++seed) {
    SCOPED_TRACE(seed);
    const auto updates = seed < seeds() ? random_updates : nested_random_updates;
    Graph model;
    const Values caches{model.add_input("a", kCacheType), model.add_input("b", kCacheType)};
    for (const Value x : repeat(model, 3, caches, [&](Body& body, const Sym& i, const Values& x) {
           return updates(seed, x, dim_value(body.graph(), i));
         }))
      model.add_output(std::to_string(model.outputs().size()), x);
    const std::vector<Tensor> inputs{cache(), cache()};
    const std::vector<Tensor> before = transformed(inputs, clone_of);
    EXPECT_TRUE(agree(load(model)->call(inputs), interpret(model, before)));
    EXPECT_TRUE(agree(inputs, before));
  }
}

TEST_P(Aliases, RandomUpdatesOfArgumentsAndOfTheState) {
  for (unsigned seed = 0; seed < seeds(); ++seed) {
    SCOPED_TRACE(seed);
    Graph plain;
    Graph updating;
    Graph stateful;
    for (Graph* model : {&plain, &updating, &stateful}) {
      const Value row = model->add_input("row", {DType::I64, {}});
      const Value probe = model->add_input("probe", {DType::I64, {}});
      const Values caches{model->add_input("a", kCacheType), model->add_input("b", kCacheType)};
      const Values next =
          (seed % 3 == 1 ? nested_random_updates : random_updates)(seed, caches, row);
      model->add_output("y", next[2] + take(next[0], probe, 0) + take(next[1], probe, 0));
      for (int k = 0; k < 2; ++k)
        model == &updating ? model->add_update(caches[k], next[k]) : model->add_output("", next[k]);
    }
    stateful.set_state_count(2);
    const auto with_arguments = load(updating);
    const auto with_state = load(stateful);

    const Tensor zeros(DType::F32, {kCacheRows, kRowFloats});
    std::vector<Tensor> caches{zeros, zeros};
    for (int64_t call = 0; call < 6; ++call) {
      const Tensor row = row_number(call % 2);
      if (call == 3) EXPECT_THROW(with_state->call(std::vector{row, row_number(-1)}), UserError);
      const std::vector<Tensor> given{row, row_number(call % 3)};
      const std::vector<Tensor> expected = interpret(plain, joined(given, caches));
      const std::vector<Tensor> arguments = transformed(caches, clone_of);
      EXPECT_TRUE(
          agree(joined(with_arguments->call(joined(given, arguments)), arguments), expected));
      EXPECT_TRUE(agree(with_state->call(given), part(expected, 0, 1)));
      caches = part(expected, 1);
    }
  }
}

TEST_P(Aliases, ElementwiseUpdatesTakeOnePassInPlace) {
  const Value gradient = input(kCacheType.shape);
  const Value weight = input(kCacheType.shape);
  const Value moment = input(kCacheType.shape);
  const Value decayed = gradient + weight * 2;
  const Value next = moment * 3 + decayed;
  graph.add_update(moment, next);
  graph.add_update(weight, weight - next - decayed + moment);
  const auto module = load(graph);
  const std::vector<Tensor> inputs{cache(), cache(), cache()};
  const std::vector<Tensor> expected = interpret(graph, inputs);
  const int64_t bytes = bytes_moved(*module, [&] { module->call(inputs); });
  EXPECT_TRUE(agree({inputs[2], inputs[1]}, expected));
  if (target.core.processor == Processor::Cpu) EXPECT_EQ(bytes, 3 * kCacheBytes);
}

TEST_P(Aliases, RandomReplacementsOfArguments) {
  const TensorType square{DType::F32, {19, 19}};
  for (unsigned seed = 0; seed < 3 * seeds(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 choices(seed);
    Graph model;
    const Values arguments = transformed(
        sequence(0, 3), [&](int i) { return model.add_input(std::to_string(i), square); });
    Values pool = arguments;
    const auto any = [&] { return pool[choices() % pool.size()]; };
    for (int step = 0; step < 5; ++step) {
      const Value x = any();
      switch (choices() % 6) {
        case 0: pool.push_back(pool.back() - move_axis(x, 0, 1)); break;
        case 1: pool.push_back(pool.back() + reduce(x, ScalarOp::Max, {0})); break;
        case 2: pool.push_back(pad(x, {1, 0}, {-1, 0}, {DType::F32, 0})); break;
        default: pool.push_back(pool.back() + x);
      }
    }
    model.add_output("y", any());
    for (const Value x : arguments) model.add_update(x, x == arguments[0] ? pool.back() : any());
    const auto inputs =
        transformed(arguments, [&](Value) { return random_tensor(random, DType::F32, {19, 19}); });
    const std::vector<Tensor> expected = transformed(interpret(model, inputs), clone_of);
    EXPECT_TRUE(agree(joined(load(model)->call(inputs), inputs), expected));
  }
}

class StoppedCalls : public Aliases {
 protected:
  struct Stop : std::exception {};

  ~StoppedCalls() override { set_interrupt_check(nullptr); }

  /// The model waits for the first question. Each answer then takes so long that the runtime asks
  /// again at its next chance.
  static void answer() {
    *is_waiting = false;
    if (answers_left-- == 0) throw Stop();
    std::this_thread::sleep_for(std::chrono::milliseconds(60));
  }

  static inline uint8_t* is_waiting = nullptr;
  static inline int answers_left = 0;
};

TEST_P(StoppedCalls, ChangeAllOfTheStateOrNone) {
  const Value waits = input({}, DType::Bool);
  const Value scattered = input(kCacheType.shape);
  const Value replaced = input({kRowFloats});
  const Value zero =
      cast(repeat_while({waits}, [&](Body& body, const Sym&,
                                     const Values&) { return Values{body.capture(waits)}; })[0],
           DType::I64);
  const Value next = replaced + cast(zero + 1, DType::F32);
  const Value twice = with_row(with_row(scattered, zero, next), zero + 1,
                               full(graph, {kRowFloats}, {DType::F32, 1}), ScalarOp::Add);
  graph.add_output("counts", slice(twice, 0, 0, 2));
  graph.add_output("", twice);
  graph.add_output("", next);
  graph.set_state_count(2);
  const auto module = load(graph);

  const std::vector<Tensor> inputs{Tensor(DType::Bool, {})};
  is_waiting = static_cast<uint8_t*>(inputs[0].data());
  int calls = 0;
  const auto call = [&] {
    const Tensor counts = module->call(inputs)[0];
    EXPECT_THAT(counts.elements<float>(), ::testing::Each(++calls));
  };
  int stops = 0;
  for (bool was_stopped = true; was_stopped; stops += was_stopped) {
    *is_waiting = true;
    answers_left = stops;
    set_interrupt_check(answer);
    try {
      call();
      was_stopped = false;
    } catch (const Stop&) {
      was_stopped = true;
    }
    set_interrupt_check(nullptr);
    call();
  }
  // It was stopped at least before each of the draft's three updates and the output.
  EXPECT_GE(stops, 4);
}

INSTANTIATE_TEST_SUITE_P(Host, StoppedCalls, ::testing::Values("host"), target_name);

INSTANTIATE_TEST_SUITE_P(EachRuntime, Aliases,
                         ::testing::Values("host", "c", "micro", "opencl", "cuda"), target_name);

}  // namespace
}  // namespace ingot::test
