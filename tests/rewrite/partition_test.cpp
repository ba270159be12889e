// Threads stand for the processes, and each interprets its own graph.
#include "rewrite/partition.hpp"

#include <gtest/gtest.h>

#include <barrier>
#include <future>
#include <random>

#include "base/vectors.hpp"
#include "graph/eval/semantics.hpp"
#include "graph/printer.hpp"
#include "ops/collectives.hpp"
#include "rewrite/rebuild.hpp"
#include "support/random_graph.hpp"
#include "support/tensors.hpp"

namespace ingot::test {
namespace {

std::unique_ptr<Graph> with_random_marks(const Graph& graph, int processes, unsigned seed) {
  std::mt19937 random(seed);
  return rebuild(graph, [&](Graph& target, const Node& node, Values in) -> std::optional<Values> {
    if (node.graph != &graph || node.control()) return std::nullopt;
    for (Value& x : in) {
      const int axis = x.rank() == 0 ? -1 : static_cast<int>(random() % x.rank());
      if (axis >= 0 && x.dim(axis) % processes == 0 && random() % 2 == 0) x = mark_sharded(x, axis);
    }
    return target.add(node.primitive, in).results();
  });
}

class Job {
 public:
  explicit Job(int size) : sent_(size), barrier_(size) {}

  Tensors run(const Graph& graph, int rank, const Tensors& inputs) {
    const std::shared_ptr<void> leaving(nullptr, [&](void*) { barrier_.arrive_and_drop(); });
    return interpret(
        graph, inputs, [&](const Node& node, std::span<const Tensor> in, const DimValues& dims) {
          const auto* call = node.as<prim::Extern>();
          return call ? Tensors{exchange(in[0], rank, call->custom->name == "all_to_all")}
                      : compute_elements(node, in, dims);
        });
  }

  std::atomic<int> exchanges = 0;

 private:
  Tensor exchange(const Tensor& own, int rank, bool by_rows) {
    ++exchanges;
    sent_[rank] = own;
    barrier_.arrive_and_wait();
    Tensor stack(own.dtype(),
                 by_rows ? own.shape() : joined(std::vector{std::ssize(sent_)}, own.shape()));
    const size_t row = stack.byte_size() / sent_.size();
    for (size_t p = 0; p < sent_.size(); ++p) {
      if (sent_[p].shape() != own.shape()) fail("the processes are out of step");
      std::ranges::copy(sent_[p].bytes().subspan(by_rows ? rank * row : 0, row),
                        stack.bytes().begin() + p * row);
    }
    barrier_.arrive_and_wait();
    return stack;
  }

  Tensors sent_;
  std::barrier<> barrier_;
};

TEST(Partition, EveryProcessGetsTheOutputsOfRandomGraphs) {
  int exchanges = 0;
  for (unsigned seed = 0; seed < seed_count(150); ++seed) {
    const int size = 2 + seed % 3;
    const std::unique_ptr<Graph> graph = random_graph(seed);
    const Tensors inputs = random_inputs(*graph, seed);
    const auto marked = with_random_marks(*graph, size, seed);
    const auto graphs =
        transformed(sequence(0, size), [&](int rank) { return partition(*marked, {size, rank}); });

    Job job(size);
    const auto processes = transformed(sequence(0, size), [&](int rank) {
      return std::async(std::launch::async,
                        [&, rank] { return job.run(*graphs[rank], rank, inputs); })
          .share();
    });
    // If one process fails, the job does.
    for (const auto& own : processes) {
      const auto result = [&] {
        for (const auto& other : processes) other.get();
        return own.get();
      };
      ASSERT_TRUE(behave_alike(
          result, [&] { return interpret(*graph, inputs); }, 1e-4))
          << "seed " << seed << "\n"
          << print(*marked);
    }
    exchanges += job.exchanges;
  }
  EXPECT_GT(exchanges, 200);
}

}  // namespace
}  // namespace ingot::test
