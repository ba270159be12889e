// The way from an imported graph to machine code, from top to bottom.
#include "driver/pipeline.hpp"

#include "base/file.hpp"
#include "base/vectors.hpp"
#include "graph/printer.hpp"
#include "rewrite/passes.hpp"
#include "schedule/lower.hpp"
#include "schedule/tile.hpp"

namespace ingot {
namespace {

std::vector<Pass> rewrites(const schedule::Target& core) {
  const PanelWidth panel_width = std::bind_front(schedule::choose_panel_width, core);
  const WinogradTile tile = std::bind_front(choose_winograd_tile, core.lanes(DType::F32));
  return {
      // While convolutions still have their name.
      {"winograd", true, [=](const Graph& graph) { return use_winograd(graph, tile); }, true},
      // Schedules see only primitives.
      {"inline-composites", false, inline_composites},
      // Without it, contractions run as plain reductions.
      {"pack-operands", true,
       [=](const Graph& graph) { return pack_operands(graph, panel_width); }},
      // After packing, so that a weight is transposed, scaled and packed here, and stored once.
      {"fold-constants", true, fold_constants},
  };
}

/// Tells the user of each stage, and keeps its result if they asked for that.
class Observer {
 public:
  explicit Observer(const CompileOptions& options) : options_(options) {}

  void start(std::string_view stage) {
    stage_ = stage;
    if (options_.on_stage) options_.on_stage(stage);
  }

  void dump(const auto& result) {
    if (options_.dump_to.empty()) return;
    make_folder(options_.dump_to);
    write_file(options_.dump_to / fmt::format("{}-{}.txt", dumps_++, stage_), print(result));
  }

 private:
  const CompileOptions& options_;
  std::string_view stage_ = "import";
  int dumps_ = 0;
};

}  // namespace

Pipeline standard_pipeline(const Target& target) {
  return {rewrites(target.core),
          [core = target.core](const Graph& graph) { return schedule::lower(graph, core); },
          target.machine};
}

Pipeline without_passes(Pipeline pipeline, const std::vector<std::string>& names) {
  std::vector<std::string_view> optional;
  for (const Pass& pass : pipeline.passes) {
    if (pass.is_optional) optional.push_back(pass.name);
  }
  for (const std::string& name : names) {
    if (contains(optional, name)) continue;
    fail("there is no optional pass {}; the passes are {}", quote(name), fmt::join(optional, ", "));
  }
  std::erase_if(pipeline.passes, [&](const Pass& pass) { return contains(names, pass.name); });
  return pipeline;
}

Executable compile(const Graph& graph, const Pipeline& pipeline, const CompileOptions& options,
                   const std::filesystem::path& source) {
  const std::vector<Pass> passes = without_passes(pipeline, options.disabled_passes).passes;
  Observer observer(options);
  observer.dump(graph);

  std::unique_ptr<Graph> rewritten;
  for (const Pass& pass : passes) {
    observer.start(pass.name);
    rewritten = pass.run(rewritten ? *rewritten : graph);
    observer.dump(*rewritten);
  }

  const auto state = std::make_shared<Executable::State>();
  state->source = source;
  observer.start("schedule");
  state->program = pipeline.lower(rewritten ? *rewritten : graph);
  observer.dump(state->program);

  observer.start("generate-code");
  state->machine = pipeline.machine;
  state->objects = emit::compile(state->program, pipeline.machine);
  return Executable(state);
}

Executable compile(const Graph& graph, const Target& target, const CompileOptions& options,
                   const std::filesystem::path& source) {
  return compile(graph, standard_pipeline(target), options, source);
}

}  // namespace ingot
