#include "ingot/nn/platform.hpp"

#include "driver/compile.hpp"
#include "ingot/device.hpp"
#include "nn/tracing.hpp"
#include "platform/cached_compile.hpp"
#include "session/cache_key.hpp"
#include "session/open_model.hpp"

namespace ingot::nn {
namespace {

std::shared_ptr<const Graph> graph_of(const Trace& trace) {
  return {&trace.state().graph, [](const Graph*) {}};
}

Executable compile_with(const Trace& trace, std::optional<std::map<std::string, Tensor>> weights,
                        const CompileOptions& options) {
  if (!options.input_shapes.empty() || !options.constants.empty() || options.tune_seconds > 0)
    fail("a traced function has its shapes and constants already, and can't be tuned");
  const auto pipelines =
      transformed(find_targets(options), [](const Target& x) { return standard_pipeline(x); });
  return ingot::compile({{.name = "main", .graph = graph_of(trace), .weights = std::move(weights)}},
                        pipelines, options, {});
}

}  // namespace

Executable compile(const Trace& trace, const CompileOptions& options) {
  return compile_with(trace, std::nullopt, options);
}

Executable compile(const Trace& trace, const WeightStore& weights, const CompileOptions& options) {
  std::map<std::string, Tensor> values;
  for (const auto& [name, x] : trace.state().weights) {
    const Shape shape(x.dtype(), transformed(x.shape(), [](const Sym& size) {
                        return Dim(size.constant_term());
                      }));
    values[name] = weights.tensor_for(name, shape);
  }
  return compile_with(trace, values, options);
}

std::string Platform::device() const {
  return std::string(name_of(find_target(options).core.device));
}

std::shared_ptr<Module> Platform::compile(const Trace& trace) const {
  return cached_compile(*this, digest_of({.graph = graph_of(trace)}), [&] { return trace; });
}

std::shared_ptr<Module> cached_compile(const Platform& platform, const emit::Digest& digest,
                                       const std::function<Trace()>& trace) {
  return load_or_compile(Cache(), cache_key(digest, platform.options), platform.options,
                         platform.module, [&](const CompileOptions& options) {
                           return nn::compile(trace(), options).load(platform.module);
                         });
}

}  // namespace ingot::nn
