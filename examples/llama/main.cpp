// Continues some tokens with the likeliest ones: llama FOLDER COUNT TOKEN...
//
// Under mpirun, the processes share the weights and the work. For text, use `ingot generate`.
#include <iostream>

#include "llama.hpp"

namespace llama {
namespace {

constexpr size_t kFirstCache = 2;

/// Reads some tokens into the caches, which hold `filled` already, and gives the next.
nn::Trace trace_step(const Llama& llama, const Config& config) {
  std::vector<nn::Argument> arguments{{"tokens", {DType::I64, {{"b", 1}, {"s", "count"}}}},
                                      {"filled", DType::I64}};
  const nn::Shape cache(
      DType::F32,
      {{"b", 1}, {"h", config.shared_heads}, {"s", "capacity"}, {"hd", config.head_size}});
  arguments.insert(arguments.end(), 2 * llama.layers.size(), cache);

  const auto step = [&](const nn::Arrays& given) {
    const nn::Size filled = to_size(given[1]);
    std::vector<Cache> caches;
    for (size_t i = kFirstCache; i < given.size(); i += 2)
      caches.push_back({given[i], given[i + 1], filled});
    const Array x = llama.read(given[0], caches);
    return argmax(llama.logits(slice(x, "s", x["s"] - 1, 1)), -1);
  };
  return {step, arguments};
}

void generate(const std::filesystem::path& folder, int count, std::vector<int64_t> unread) {
  const Config config(read_json(folder / "config.json"));
  const nn::WeightStore weights(folder);
  nn::Platform platform;
  platform.options.mesh = ingot::Mesh::world();
  const nn::Model model = platform.load(trace_step({weights, config}, config), weights);
  std::cerr << std::to_string(model.weight_bytes()) + " bytes of weights\n";

  const std::vector<int64_t> cache{1, config.shared_heads, std::ssize(unread) + count,
                                   config.head_size};
  std::vector<ingot::Tensor> arguments(kFirstCache);
  while (arguments.size() < model.inputs().size()) arguments.emplace_back(DType::F32, cache);
  for (int64_t filled = 0; count > 0; --count) {
    arguments[0] = {DType::I64, {1, std::ssize(unread)}, unread.data(), nullptr};
    arguments[1] = {DType::I64, {}, &filled, nullptr};
    const int64_t next = model(arguments)[0].elements<int64_t>()[0];
    filled += std::ssize(unread);
    unread = {next};
    if (platform.options.mesh.rank == 0) std::cout << next << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace llama

int main(int argc, char** argv) try {
  if (argc < 4) throw ingot::UserError("it takes a folder, a count, and some tokens");
  std::vector<int64_t> tokens;
  for (int i = 3; i < argc; ++i) tokens.push_back(std::stoll(argv[i]));
  llama::generate(argv[1], std::stoi(argv[2]), tokens);
} catch (const std::exception& error) {
  std::cerr << "llama: error: " << error.what() << '\n';
  return 2;
}
