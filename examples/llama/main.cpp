// Continues a text with a Llama from a Hugging Face folder.
#include <CLI/CLI.hpp>
#include <chrono>
#include <future>
#include <iostream>
#include <sstream>

#include "generator.hpp"
#include "tokenizer.hpp"

namespace llama {
namespace {

struct Flags {
  std::filesystem::path folder;
  std::string prompt;
  int count = 128;
  int context = 2048;
  bool prints_tokens = false;
  bool only_tokenizes = false;
  bool ignores_stops = false;
  Sampling sampling;
  nn::Platform platform;
};

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void generate(const Flags& flags) {
  auto loading = std::async(std::launch::async, [&] {
    return std::make_unique<Tokenizer>(flags.folder / "tokenizer.json");
  });
  if (flags.only_tokenizes) {
    for (const int64_t token : loading.get()->encode(flags.prompt)) std::cout << token << ' ';
    return;
  }
  const Config config(read_json(flags.folder / "config.json"));
  Generator generator(flags.platform, nn::WeightStore(flags.folder), config, flags.context,
                      flags.sampling);
  const std::unique_ptr<Tokenizer> tokenizer = loading.get();
  const std::vector<int64_t> prompt = tokenizer->encode(flags.prompt);

  auto start = std::chrono::steady_clock::now();
  int64_t token = generator.next(prompt);
  const double reading = seconds_since(start);
  start = std::chrono::steady_clock::now();
  int decoded = 0;
  for (; flags.ignores_stops || std::ranges::count(config.stops, token) == 0; ++decoded) {
    (flags.prints_tokens ? std::cout << token << ' ' : std::cout << tokenizer->decode(token))
        .flush();
    if (decoded + 1 == flags.count || generator.room() == 0) break;
    token = generator.next({&token, 1});
  }
  std::cout << '\n' << std::flush;
  std::ostringstream report;
  report << "read " << prompt.size() << " tokens at " << prompt.size() / reading
         << " a second, and decoded " << decoded << " at " << decoded / seconds_since(start)
         << ", with " << generator.model().weight_bytes() / 1e6 << " MB of weights\n";
  std::cerr << report.str();  // In one piece, since several processes may write.
}

}  // namespace
}  // namespace llama

int main(int argc, char** argv) try {
  llama::Flags flags;
  CLI::App app("Continues a text. Under mpirun, the processes share the weights and the work.");
  app.add_option("folder", flags.folder, "With config.json, tokenizer.json and safetensors")
      ->required();
  app.add_option("prompt", flags.prompt, "The text; - reads it from standard input")->required();
  app.add_option("-n,--count", flags.count, "The most tokens to add")->check(CLI::PositiveNumber);
  app.add_option("--context", flags.context, "The tokens that the cache holds")
      ->check(CLI::PositiveNumber);
  app.add_option("--quantize", flags.platform.options.quantize, "int8 or int4");
  app.add_option("--target", flags.platform.options.target);
  app.add_option("--threads", flags.platform.module.threads);
  app.add_option("--temperature", flags.sampling.temperature, "0 takes the likeliest token");
  app.add_option("--top", flags.sampling.top, "Draw among so many tokens");
  app.add_option("--seed", flags.sampling.seed);
  app.add_flag("--tokens", flags.prints_tokens, "Print numbers in place of text");
  app.add_flag("--tokenize", flags.only_tokenizes, "Only print the prompt's tokens");
  app.add_flag("--ignore-end", flags.ignores_stops, "Go on after the end of the text");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (flags.prompt == "-" && ingot::Mesh::world().size > 1)
    throw ingot::UserError(
        "mpirun gives standard input to only one process; give the prompt itself");
  if (flags.prompt == "-") flags.prompt.assign(std::istreambuf_iterator<char>(std::cin), {});
  flags.platform.options.mesh = ingot::Mesh::world();
  // All processes draw the same tokens.
  if (flags.platform.options.mesh.rank > 0) std::cout.setstate(std::ios::failbit);
  llama::generate(flags);
} catch (const std::exception& error) {
  std::cerr << "llama: error: " << error.what() << '\n';
  return 2;
}
