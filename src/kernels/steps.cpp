#include "kernels/steps.hpp"

#include "base/limits.hpp"
#include "base/vectors.hpp"
#include "kernels/body.hpp"
#include "kernels/dataflow.hpp"
#include "kernels/nests/find.hpp"
#include "kernels/nests/finite.hpp"
#include "loops/lower_scalar.hpp"
#include "loops/memory_plan.hpp"
#include "lower/size_check.hpp"
#include "lower/updates.hpp"

namespace ingot::kernels {
namespace {

/// Statements in a task, so that handing it to a thread costs little; and tasks in a loop.
constexpr int64_t kStatementsInTask = 1 << 15;
constexpr int64_t kMostTasks = 1024;
/// The tasks of an innermost loop hold whole vectors.
constexpr int64_t kInnermostMultiple = 64;

bool is_parallel(const Statement& x) { return x.kind == Statement::Kind::Parallel; }

class StepWriter {
 public:
  StepWriter(lower::RunBuilder& run, const Core& target, const Definition& kernel,
             const Placement& placement)
      : run_(run),
        target_(target),
        kernel_(kernel),
        placement_(placement),
        types_(buffer_types(kernel, placement.dims)),
        places_(placement.arguments),
        known_(kernel.variables.size()) {
    for (size_t i = kernel.argument_count; i < types_.size(); ++i) {
      if (kernel.buffers[i].table) continue;
      run.require(lower::is_within_limit(run, types_[i].shape),
                  fmt::format("{}the buffer {} has more than 2^40 elements", placement.prefix,
                              quote(kernel.buffers[i].name)));
    }
    if (placement.optimize && !placement.may_overlap) nests_ = find_nests(kernel, placement.dims);
    reserve_memory();
  }

  void write_body() {
    const Statement* next = kernel_.body.data();
    for (const Nests& nests : nests_) {
      write({next, nests.statements.data()});
      write_nests(nests);
      next = std::to_address(nests.statements.end());
    }
    write({next, std::to_address(kernel_.body.end())});
  }

  void write(std::span<const Statement> block) {
    for (auto first = block.begin(); first != block.end();) {
      const auto next = std::find_if(first, block.end(), [](const Statement& x) {
        return x.kind >= Statement::Kind::For && any_statement({&x, 1}, is_parallel);
      });
      write_in_order({first, next});
      if (next == block.end()) break;
      write_loop(*next);
      first = next + 1;
    }
  }

  void clear_outputs() {
    for (int i = 0; i < kernel_.argument_count; ++i) {
      if (!kernel_.buffers[i].is_written) continue;
      Step step(*this, {});
      if (target_.is_gpu()) {
        step.kernel.tasks = product(types_[i].shape);
        step.kernel.function.task = Sym::index("task", step.kernel.tasks);
        step.b.store({step.scope.buffer(i), step.kernel.function.task},
                     loops::hold(step.b, {types_[i].dtype, 0}));
      } else {
        step.body.clear(i);
      }
      launch(step, "clear");
    }
  }

 private:
  /// A kernel function that is being written.
  struct Step {
    /// Local buffers that are made inside `parallel` are each worker's own.
    Step(StepWriter& writer, const VariableSet& live, const Statement* parallel = nullptr)
        : writer(writer),
          scope{writer.types_, writer.placement_.dims, writer.known_},
          body(b, writer.kernel_, scope, writer.target_) {
      kernel.function.may_overlap = writer.placement_.may_overlap;
      kernel.tasks = 1;
      scope.buffer = [this, parallel](int buffer) {
        const auto makes_it = [&](const Statement& x) {
          return x.kind == Statement::Kind::Clear && x.number == buffer;
        };
        const TensorType& type = scope.types[buffer];
        if (!buffers.contains(buffer))
          buffers[buffer] = parallel && any_statement(parallel->body, makes_it)
                                ? add_scratch(type)
                                : add_argument(type.dtype, this->writer.place_of(buffer));
        return buffers[buffer];
      };
      scope.fault = [this](const std::string& message) {
        const std::string text = this->writer.placement_.prefix + message;
        if (!contains(kernel.messages, text)) kernel.messages.push_back(text);
        return static_cast<int>(std::ranges::find(kernel.messages, text) -
                                kernel.messages.begin()) +
               1;
      };
      for (const int number : live) {
        const loops::Type type{loops::holder_of(writer.kernel_.variables[number].dtype)};
        body.variable(number).set(scope.known[number] ? b.evaluate(*scope.known[number])
                                                      : b.load(home_of(number), type));
      }
    }

    loops::BufferId add_argument(DType dtype, const loops::Address& place) {
      arguments.push_back(place);
      return b.add_buffer(
          {loops::Buffer::Space::Argument, loops::holder_of(dtype), std::ssize(arguments) - 1});
    }

    loops::BufferId add_scratch(const TensorType& type) {
      const Sym end =
          kernel.scratch_bytes + loops::aligned_size(product(type.shape) * size_of(type.dtype));
      return b.add_buffer({loops::Buffer::Space::Scratch, loops::holder_of(type.dtype),
                           std::exchange(kernel.scratch_bytes, end)});
    }

    /// Where a variable is kept between steps.
    loops::Address home_of(int number) {
      if (!homes.contains(number))
        homes[number] =
            add_argument(writer.kernel_.variables[number].dtype, writer.place_of_variable(number));
      return {homes[number], 0};
    }

    StepWriter& writer;
    schedule::Kernel kernel{.function = {.is_reproducible = writer.target_.is_reproducible,
                                         .has_own_sine = !writer.target_.is_gpu()}};
    loops::Builder b{kernel.function};
    lower::Addresses arguments;
    std::map<int, loops::BufferId> buffers;
    std::map<int, loops::BufferId> homes;
    Scope scope;
    BodyWriter body;
  };

  /// The variables' homes, and then the local buffers.
  void reserve_memory() {
    const bool has_steps = !nests_.empty() || any_statement(kernel_.body, is_parallel);
    const auto is_table = [](const Buffer& x) { return x.table.has_value(); };
    if (!has_steps && std::ranges::all_of(part(kernel_.buffers, kernel_.argument_count), is_table))
      return;
    const int arena = run_.add_arenas(1);
    frame_ = run_.arena(arena);
    Sym bytes = loops::aligned_size(kernel_.variables.size() * sizeof(int64_t));
    for (const TensorType& type : part(types_, kernel_.argument_count)) {
      const bool takes_room = !is_table(kernel_.buffers[places_.size()]);
      places_.push_back({frame_.buffer, bytes});
      if (takes_room) bytes += loops::aligned_size(product(type.shape) * size_of(type.dtype));
    }
    run_.reserve(arena, bytes);
  }

  void launch(Step& step, const std::string& schedule) {
    step.kernel.schedule = schedule + (step.body.has_vectors() ? ", vectors" : "");
    run_.launch(std::move(step.kernel), step.arguments, 0, placement_.step);
  }

  void write_in_order(std::span<const Statement> block) {
    if (block.empty()) return;
    Step step(*this, block.front().live_before);
    step.body.write(block);
    known_ = step.scope.known;
    bool has_effect = !step.kernel.messages.empty() || any_statement(block, [](const Statement& x) {
      return x.kind != Statement::Kind::Assign;
    });
    for (const int number : assigned_in(block)) {
      if (!block.back().live_after.contains(number) || known_[number]) continue;
      step.b.store(step.home_of(number), step.body.variable(number).get());
      has_effect = true;
    }
    if (has_effect) launch(step, "kernel");
  }

  void write_nests(const Nests& nests) {
    VariableSet read;
    const auto inputs = transformed(nests.inputs, [&](const Nests::Place& x) {
      if (x.is_variable) read.insert(x.number);
      return x.is_variable ? place_of_variable(x.number) : places_[x.number];
    });
    settle(read, nests.statements.front().live_before);
    const auto as_graph = [&] {
      lower::lower_updates(run_, *placement_.optimize(nests.graph), target_, inputs);
    };
    const VariableSet changing = assigned_in(nests.statements);
    Facts conditions = nests.conditions;
    if (!nests.finite_inputs.empty()) {
      const Sym is_finite = Sym::dim("?finite");
      lower::lower_updates(run_, *test_of_finite_inputs(nests, is_finite), target_, inputs);
      conditions.push_back(is_finite - 1);
    }
    if (conditions.empty()) {
      as_graph();
    } else {
      run_.branch(conditions, as_graph, [&] {
        write(nests.statements);
        settle(changing, nests.statements.back().live_after);
      });
    }
    for (const int number : changing) known_[number] = nests.known_after[number];
  }

  /// A table becomes a weight only once a step reads it.
  loops::Address place_of(int buffer) {
    const std::optional<Tensor>& table = kernel_.buffers[buffer].table;
    return table ? run_.weight(*table) : places_[buffer];
  }

  loops::Address place_of_variable(int number) const {
    return {frame_.buffer, number * sizeof(int64_t)};
  }

  /// A loop whose count is not a size runs in order.
  void write_loop(const Statement& loop) {
    Step trial(*this, loop.live_before, &loop);
    const std::optional<Sym> count =
        Evaluator(trial.b, trial.scope, trial.b.literal({DType::Bool, true}))
            .compute(loop.expressions[0])
            .exact;
    if (!count || !trial.kernel.messages.empty() ||
        (!is_parallel(loop) && !provably_le(*count, kMaxDim + 1)) || placement_.may_overlap)
      return write_in_order({&loop, 1});
    is_parallel(loop) ? write_parallel(loop, *count) : write_around_steps(loop, *count);
  }

  void write_around_steps(const Statement& loop, const Sym& count) {
    const VariableSet changing = assigned_in({&loop, 1});
    settle(changing, loop.live_before);
    run_.loop("i", count, [&](const Sym& i) {
      const Sym counter = Sym::dim(fmt::format("?{}.{}", run_.step_count(), loop.number));
      run_.assign({{counter, i}});
      known_[loop.number] = counter;
      write(loop.body);
      settle(changing, loop.body.back().live_after);
    });
  }

  /// Forgets what is known of some variables, and puts the live ones into their homes instead.
  void settle(const VariableSet& variables, const VariableSet& live) {
    Step step(*this, {});
    for (const int number : variables) {
      const std::optional<Sym> value = std::exchange(known_[number], std::nullopt);
      if (value && live.contains(number))
        step.b.store(step.home_of(number), step.b.evaluate(*value));
    }
    if (!step.arguments.empty()) launch(step, "kernel");
  }

  void write_parallel(const Statement& loop, const Sym& total) {
    const Sym count = max(total, 0);
    Step trial(*this, loop.live_before, &loop);
    trial.body.write_iterations(loop, total, 0, 1);
    const bool has_inner_loop = any_statement(loop.body, std::mem_fn(&Statement::is_loop));
    const int64_t multiple =
        has_inner_loop && !loop.handling.is_vectorized ? 1 : kInnermostMultiple;
    const Sym in_task = target_.is_gpu()
                            ? 1
                            : ceil_div(max(max(kStatementsInTask / max(trial.body.cost(), 1),
                                               ceil_div(count, kMostTasks)),
                                           1),
                                       multiple) *
                                  multiple;

    Step step(*this, loop.live_before, &loop);
    step.kernel.tasks = ceil_div(count, in_task);
    step.kernel.function.task = Sym::index("task", step.kernel.tasks);
    const Sym first = step.b.let("first", step.kernel.function.task * in_task, count);
    step.body.write_iterations(loop, total, first, min(in_task, count - first));
    known_ = step.scope.known;
    launch(step, "parallel kernel");
  }

  lower::RunBuilder& run_;
  const Core& target_;
  const Definition& kernel_;
  const Placement& placement_;
  std::vector<TensorType> types_;
  lower::Addresses places_;
  loops::Address frame_{};
  Known known_;
  std::vector<Nests> nests_;
};

}  // namespace

void add_steps(lower::RunBuilder& run, const Core& target, const Definition& kernel,
               const Placement& placement) {
  StepWriter writer(run, target, placement.may_overlap ? kernel : kernel.as_arranged(), placement);
  if (placement.clears_outputs) writer.clear_outputs();
  writer.write_body();
}

}  // namespace ingot::kernels
