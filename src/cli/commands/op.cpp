#include "base/file.hpp"

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "custom/operator_build.hpp"
#include "custom/operator_library.hpp"
#include "driver/output_path.hpp"
#include "ingot/compile.hpp"

namespace ingot::cli {

ExitStatus OpBuildCommand::execute() const {
  for (const std::string& source : sources) {
    if (std::error_code missing; std::filesystem::equivalent(output, source, missing))
      fail("writing {} would replace a source; choose another path", quote(output));
  }
  check_library_suffix(output);
  refuse_other_kinds(output, "a library of operators", ".so");
  PendingFile file(output, true);
  OperatorBuild build{std::filesystem::path(output).stem(),
                      {sources.begin(), sources.end()},
                      {include_paths.begin(), include_paths.end()},
                      cflags,
                      cuda_cflags,
                      ldflags,
                      targets,
                      build_folder};
  if (verbose) build.log = [](const std::string& text) { print_to(stderr, "{}", text); };
  const std::filesystem::path library = build_operators(build);
  load_operators(library);
  file.write(MappedFile(library).bytes());
  file.commit();
  return ExitStatus::Success;
}

ExitStatus OpListCommand::execute() const {
  for (const auto& custom : load_operators(library)) {
    const auto& found = dynamic_cast<const LibraryOperator&>(*custom);
    print_to(stdout, "{} on {}\n", found.signature(), fmt::join(found.devices(), ", "));
  }
  return ExitStatus::Success;
}

}  // namespace ingot::cli
