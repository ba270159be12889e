#include "session/open_model.hpp"

#include "driver/compile.hpp"
#include "session/cache_key.hpp"
#include "session/reports.hpp"
#include "session/tuning.hpp"

namespace ingot {

Executable compile_source(const ModelSource& source, const CompileOptions& options) {
  return source.naming_the_file(
      [&] { return source.compile(options, tuned_choices(source, options)); });
}

std::shared_ptr<Module> load_or_compile(
    const Cache& cache, const emit::Digest& key, const CompileOptions& options,
    const ModuleOptions& module_options,
    const std::function<std::shared_ptr<Module>(const CompileOptions&)>& compile) {
  const emit::Digest entry = emit::Hasher().add(key).add(kinds_of_reports(options)).digest();
  // Only a real compile can write the dumps.
  if (const auto known =
          options.dump_to.empty() ? cache.load(entry, module_options) : std::nullopt) {
    repeat_reports(known->reports, options);
    return known->module;
  }
  std::shared_ptr<Module> module;
  std::string reports =
      record_reports(options, [&](const CompileOptions& recorded) { module = compile(recorded); });
  cache.store(entry, {module, std::move(reports)});
  return module;
}

std::shared_ptr<Module> load_through_cache(const ModelSource& source, const CompileOptions& options,
                                           const ModuleOptions& module_options,
                                           const Cache& cache) {
  if (options.on_stage) options.on_stage("read-cache");
  const Choices choices = tuned_choices(source, options);
  const emit::Digest given = cache_key(source.digest(), options);
  const emit::Digest key = emit::Hasher().add(given).add(text_of(choices)).digest();
  return load_or_compile(cache, key, options, module_options, [&](const CompileOptions& recorded) {
    std::shared_ptr<Module> module = source.load(recorded, choices, module_options);
    if (!options.parameters.empty() && cache_key(source.digest(), options) != given)
      fail("a file of parameters changed on disk during the compile; try again");
    if (options.on_stage) options.on_stage("write-cache");
    return module;
  });
}

Executable compile(const std::filesystem::path& model, const CompileOptions& options) {
  find_targets(options);  // A slip in it is no fault of the file.
  return compile_source(ModelSource(model), options);
}

Executable compile(std::span<const std::byte> model, const CompileOptions& options) {
  return compile_source(ModelSource(model), options);
}

}  // namespace ingot
