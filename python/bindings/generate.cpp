// The engine of language models, as ingot.generate uses it.
#include "ingot/generate.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arguments.hpp"
#include "bindings.hpp"
#include "formats/gguf.hpp"

namespace ingot::python {
namespace {

using namespace nb::literals;

nb::object from_json(const nlohmann::json& x) {
  if (x.is_string()) return decode_name(x.get_ref<const std::string&>());
  if (x.is_boolean()) return nb::bool_(x.get<bool>());
  if (x.is_number_float()) return nb::float_(x.get<double>());
  if (x.is_number()) return nb::int_(x.get<int64_t>());
  nb::list all;
  for (const nlohmann::json& item : x) all.append(from_json(item));
  return all;
}

void bind_requests(nb::module_& scope) {
  using namespace generate;
  nb::class_<Sampling>(scope, "Sampling")
      .def(nb::init<std::map<Token, float>, float, float, float, float, int, float, float,
                    std::optional<uint64_t>>(),
           "logit_bias"_a, "repetition_penalty"_a, "presence_penalty"_a, "frequency_penalty"_a,
           "temperature"_a, "top_k"_a, "top_p"_a, "min_p"_a, "seed"_a.none());
  nb::class_<Request>(scope, "Request")
      .def(nb::init<Tokens, int64_t, Tokens, Sampling, std::optional<int>, bool>(), "prompt"_a,
           "max_tokens"_a, "end_tokens"_a, "sampling"_a, "logprobs"_a.none(), "echoes"_a);
  nb::class_<Event>(scope, "Event")
      .def_ro("request", &Event::request)
      .def_ro("token", &Event::token)
      .def_ro("is_of_prompt", &Event::is_of_prompt)
      .def_ro("logprob", &Event::logprob)
      .def_ro("likeliest", &Event::likeliest)
      .def_ro("reused_tokens", &Event::reused_tokens)
      .def_prop_ro("finish", [](const Event& x) {
        constexpr std::array<const char*, 4> kNames{"", "stop", "length", "error"};
        return kNames[static_cast<int>(x.finish)];
      });
  nb::class_<Statistics>(scope, "Statistics")
      .def_ro("running", &Statistics::running)
      .def_ro("waiting", &Statistics::waiting)
      .def_ro("cache_in_use", &Statistics::cache_in_use)
      .def_ro("cache_capacity", &Statistics::cache_capacity)
      .def_ro("steps", &Statistics::steps)
      .def_ro("prompt_tokens", &Statistics::prompt_tokens)
      .def_ro("reused_tokens", &Statistics::reused_tokens)
      .def_ro("generated_tokens", &Statistics::generated_tokens)
      .def_ro("guessed_tokens", &Statistics::guessed_tokens)
      .def_ro("accepted_guesses", &Statistics::accepted_guesses)
      .def_ro("preemptions", &Statistics::preemptions);
}

void make_engine(generate::Engine* self, const std::filesystem::path& model,
                 const std::string& target, const std::string& quantize, std::pair<int, int> mesh,
                 int threads, int64_t context, int64_t cache_tokens, const std::string& cache_type,
                 bool reserves_cache, int most_running, bool speculates, nb::handle on_stage) {
  generate::EngineOptions options{
      .platform = {{.target = target, .quantize = quantize, .mesh = {mesh.first, mesh.second}},
                   {.threads = threads}},
      .context = context,
      .cache_tokens = cache_tokens,
      .cache_type = parse_dtype(cache_type),
      .reserves_cache = reserves_cache,
      .most_running = most_running,
      .speculates = speculates};
  options.platform.options.on_stage = [on_stage](std::string_view stage) {
    const nb::gil_scoped_acquire gil;
    on_stage(decode_name(stage));
  };
  const ReleasedGil released;
  new (self) generate::Engine(model, options);
}

}  // namespace

void bind_generate(nb::module_& parent) {
  using generate::Engine;
  nb::module_ scope = parent.def_submodule("generate");
  const nb::call_guard<ReleasedGil> releases_gil;
  bind_requests(scope);
  nb::class_<Engine>(scope, "Engine")
      .def("__init__", make_engine, "model"_a, "target"_a, "quantize"_a, "mesh"_a, "threads"_a,
           "context"_a, "cache_tokens"_a, "cache_type"_a, "reserves_cache"_a, "most_running"_a,
           "speculates"_a, "on_stage"_a)
      .def_prop_ro("context", &Engine::context)
      .def_prop_ro("vocabulary_size", &Engine::vocabulary_size)
      .def_prop_ro("weight_bytes", &Engine::weight_bytes)
      .def("check", &Engine::check)
      .def("add", &Engine::add)
      .def("cancel", &Engine::cancel)
      .def("is_idle", &Engine::is_idle)
      .def("step", &Engine::step, releases_gil)
      .def("statistics", &Engine::statistics)
      .def("follow", &Engine::follow, releases_gil)
      .def("logits", [](Engine& self, const generate::Tokens& tokens) {
        return to_array(without_gil([&] { return self.logits(tokens); }));
      });
  scope.def("gguf_metadata", [](const std::filesystem::path& path) {
    const Gguf file = without_gil([&] { return read_gguf(path, /*keeps_words=*/true); });
    nb::dict all;
    for (const auto& item : file.metadata.items())
      all[decode_name(item.key())] = from_json(item.value());
    return all;
  });
}

}  // namespace ingot::python
