// Everything is made in a temporary folder. The build folder gets only the library, and a stamp
// with the digest of the request and of each file that the compilers and the linker read.
#include "custom/operator_build.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <regex>
#include <set>
#include <sstream>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "custom/cross_compilers.hpp"
#include "custom/operator_library.hpp"
#include "custom/operator_sources.hpp"
#include "emit/llvm/bundled.hpp"
#include "emit/llvm/hasher.hpp"
#include "session/cache.hpp"
#include "target/machine.hpp"
#include "target/targets.hpp"

namespace ingot {
namespace {

namespace fs = std::filesystem;
using Files = std::set<std::string>;

std::string hex_digest(const emit::Hasher& hasher) {
  return fmt::format("{:02x}", fmt::join(hasher.digest(), ""));
}

bool is_cuda(const fs::path& source) { return source.extension() == ".cu"; }
bool is_source(const fs::path& file) {
  return contains(std::array<fs::path, 5>{".c", ".cpp", ".cc", ".cxx", ".cu"}, file.extension());
}

Command cxx() { return program_from("CXX", "c++"); }
Command nvcc() { return program_from("CUDACXX", "nvcc"); }
Command objcopy() { return program_from("OBJCOPY", "objcopy"); }

/// Covers the request and the files' contents.
std::string stamp_digest(const OperatorBuild& build, const Files& files) {
  emit::Hasher hasher;
  hasher.add(INGOT_VERSION)
      .add(kSourcesSection)
      .add(emit::bundled::op_abi_header())
      .add(emit::bundled::op_header())
      .add(emit::bundled::op_dtype_header());
  const auto texts = [](const std::vector<fs::path>& paths) {
    return Command(paths.begin(), paths.end());
  };
  std::vector<Command> request{cxx(),
                               nvcc(),
                               texts(build.sources),
                               texts(build.include_paths),
                               build.cflags,
                               build.cuda_cflags,
                               build.ldflags,
                               build.targets};
  for (const std::string& target : build.targets)
    request.push_back(cross_compiler_for(target).command());
  for (const Command& words : request) {
    hasher.add(words.size());
    for (const std::string& word : words) hasher.add(word);
  }
  for (const std::string& file : files) hasher.add(file).add(MappedFile(file).bytes());
  return hex_digest(hasher);
}

/// A stamp is its digest and then its files, each ended by a NUL.
bool is_current(const OperatorBuild& build, const fs::path& stamp) {
  try {
    std::istringstream text{std::string(MappedFile(stamp).text())};
    std::string digest;
    std::getline(text, digest, '\0');
    Files files;
    for (std::string file; std::getline(text, file, '\0');) files.insert(file);
    return digest == stamp_digest(build, files);
  } catch (const UserError&) {
    return false;
  }
}

/// The words of a rule for make, after its target.
std::vector<std::string> prerequisites(std::string_view rule) {
  std::vector<std::string> words(1);
  for (size_t i = rule.find(": ") + 1; i < rule.size(); ++i) {
    const char next = i + 1 < rule.size() ? rule[i + 1] : '\0';
    if ((rule[i] == '\\' && (next == ' ' || next == '#')) || (rule[i] == '$' && next == '$')) {
      words.back() += rule[++i];
    } else if (rule[i] == ' ' || rule[i] == '\n' || (rule[i] == '\\' && next == '\n')) {
      words.emplace_back();
    } else {
      words.back() += rule[i];
    }
  }
  std::erase(words, "");
  return words;
}

class BuildRun {
 public:
  explicit BuildRun(const OperatorBuild& build) : build_(build) {
    make_folder(work_ / "ingot");
    write_file(work_ / "ingot/abi.h", emit::bundled::abi_header());
    write_file(work_ / "ingot/op_abi.h", emit::bundled::op_abi_header());
    write_file(work_ / "ingot/op.hpp", emit::bundled::op_header());
    write_file(work_ / "ingot/op_dtype.hpp", emit::bundled::op_dtype_header());
  }

  /// Returns the library's path in the temporary folder.
  std::string make() {
    const Command objects = transformed(sequence(0, build_.sources.size()), [&](int i) {
      return compile(build_.sources[i], work_ / fmt::format("{}.o", i),
                     joined(cxx(), Command{"-fPIC"}));
    });
    const std::string entry = embed(joined(objects, link(objects)));
    for (const std::string& target : build_.targets) embed_for(cross_compiler_for(target), entry);
    record_sources();
    return work_ / "library.so";
  }

  const Files& files_read() const { return files_; }

 private:
  std::string execute(const Command& command) {
    build_.log(fmt::format("{}\n", fmt::join(command, " ")));
    try {
      return with_real_paths(run_program(command));
    } catch (const UserError& error) {
      throw UserError(with_real_paths(error.what()));
    }
  }

  /// nvcc hands paths to a shell, so it gets links with plain names.
  std::string plain_link(const fs::path& target) {
    const std::string link =
        work_ / fmt::format("link{}_{}", links_.size(), is_cuda(target) ? ".cu" : "");
    fs::create_symlink(target, link);
    links_.emplace_back(link, target);
    return link;
  }

  std::string with_real_paths(std::string text) const {
    for (const auto& [link, target] : links_) {
      for (size_t at = 0; (at = text.find(link, at)) != std::string::npos; at += target.size())
        text.replace(at, link.size(), target);
    }
    return text;
  }

  void note(const std::string& file) {
    const std::string real = with_real_paths(file);
    if (!real.starts_with(work_ / "")) files_.insert(fs::absolute(real));
  }

  std::string compile(const fs::path& source, const std::string& object, const Command& for_cxx) {
    // An operator rounds as it is written, so that every host and every board agree.
    Command command = is_cuda(source) ? joined(nvcc(), Command{"-Xcompiler=-fPIC"})
                                      : joined(for_cxx, Command{"-ffp-contract=off"});
    command = joined(
        command,
        source.extension() == ".c" ? Command{"-x", "c", "-std=gnu11"} : Command{"-std=c++17"},
        Command{"-O2", "-I" + work_ / "", "-MD", "-MF", work_ / "rule", "-c", "-o", object});
    std::string input = source;
    if (is_cuda(source)) {
      const std::string folder = plain_link(source.parent_path());
      const bool is_plain =
          std::regex_match(source.filename().string(), std::regex("[-.A-Za-z0-9_]*"));
      input = is_plain ? folder + "/" + source.filename().string() : plain_link(source);
      command.push_back("-I" + folder);
    }
    for (const fs::path& path : build_.include_paths)
      command.push_back("-I" + (is_cuda(source) ? plain_link(path) : path.string()));
    build_.log(execute(
        joined(command, is_cuda(source) ? build_.cuda_cflags : build_.cflags, Command{input})));
    for (const std::string& file : prerequisites(MappedFile(work_ / "rule").text())) note(file);
    return object;
  }

  /// Links the shared library. Returns the archives and the user's own objects that went into it.
  Command link(const Command& objects) {
    write_file(work_ / "exports", "{ global: ingot_operators; local: *; };");
    Command command = joined(
        cxx(),
        Command{"-shared", "-o", work_ / "library.so", "-Wl,--no-undefined,--as-needed,--trace",
                "-Xlinker", "--version-script=" + work_ / "exports"},
        objects, build_.ldflags);
    if (std::ranges::any_of(build_.sources, is_cuda))
      command = joined(command, cuda_runtime_flags());
    Command inputs;
    std::istringstream trace(execute(command));
    for (std::string line; std::getline(trace, line);) {
      const bool is_input =
          line.ends_with(".a") || (line.ends_with(".o") && contains(build_.ldflags, line));
      if (!is_input || contains(inputs, line) || !fs::is_regular_file(line)) continue;
      inputs.push_back(line);
      note(line);
    }
    return inputs;
  }

  /// The folders are those that nvcc says it would link with.
  Command cuda_runtime_flags() {
    const std::string plan = execute(joined(nvcc(), Command{"--dryrun", work_ / "0.o"}));
    const std::regex folder(R"re("(-L[^"]*)")re");
    const Command folders(std::sregex_token_iterator(plan.begin(), plan.end(), folder, 1), {});
    return joined(folders, Command{"-lcudart_static", "-ldl", "-lrt", "-lpthread"});
  }

  /// One object, whose only global symbol is named after its content, so that any may be linked
  /// together. Returns that name.
  std::string embed(const Command& inputs) {
    const std::string object = work_ / "all.o";
    execute(joined(
        cxx(),
        Command{"-r", "-nostdlib", "-o", object, "-Wl,--force-group-allocation,--start-group"},
        inputs, Command{"-Wl,--end-group"}));
    const std::string entry =
        "ingot_operators_" +
        hex_digest(emit::Hasher().add(MappedFile(object).bytes())).substr(0, 16);
    write_file(work_ / "entry", entry);
    execute(joined(objcopy(), Command{"--redefine-sym=ingot_operators=" + entry,
                                      "--keep-global-symbol=" + entry, object}));
    add_section(kObjectSection, object);
    add_section(kEntrySection, work_ / "entry");
    return entry;
  }

  /// Not every format's symbols can be renamed afterwards, so macros keep this library's apart.
  void embed_for(const CrossCompiler& compiler, const std::string& entry) {
    const bool is_for_linux = compiler.platform != "wasm32" && compiler.platform != "windows";
    Command for_cxx =
        joined(compiler.command(), Command{"-Dingot_operators=" + entry, "-Dingot=in_" + entry});
    if (is_for_linux) for_cxx.emplace_back("-fPIC");
    Command objects;
    for (const fs::path& source : build_.sources) {
      if (is_cuda(source))
        fail("{} is CUDA, which can't be built for {}", quote(source.string()), compiler.platform);
      objects.push_back(compile(source, work_ / fmt::format("{}.o", objects.size()), for_cxx));
    }
    const std::string linked = work_ / (entry + (compiler.platform == "windows" ? ".dll" : ".o"));
    execute(joined(compiler.command(), compiler.link_flags, Command{"-o", linked}, objects,
                   compiler.libraries));
    if (is_for_linux) {
      // An artifact's own link would leave a missing function for the other machine to find.
      execute(joined(compiler.command(),
                     Command{"-shared", "-Wl,--no-undefined", "-o", work_ / "trial.so"}, objects));
      const std::string own_objcopy(
          trimmed(execute(joined(compiler.command(), Command{"-print-prog-name=objcopy"}))));
      execute({own_objcopy, "--keep-global-symbol=" + entry, linked});
    }
    add_section(section_for(compiler.platform), linked);
  }

  void record_sources() {
    const OperatorSources sources(build_);
    for (const OperatorSources::File& file : sources.files) note(file.path);
    write_file(work_ / "sources", sources.record());
    add_section(kSourcesSection, work_ / "sources");
  }

  void add_section(std::string_view name, const std::string& file) {
    execute(joined(objcopy(),
                   Command{fmt::format("--add-section={}={}", name, file), work_ / "library.so"}));
  }

  const OperatorBuild& build_;
  TemporaryFolder work_;
  std::vector<std::pair<std::string, std::string>> links_;
  Files files_;
};

/// The system frees the lock of a process that dies.
class BuildLock {
 public:
  explicit BuildLock(const fs::path& path)
      : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0)
      fail("can't write to the build folder {}", quote(path.parent_path().string()));
    while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  ~BuildLock() {
    flock(descriptor_, LOCK_UN);
    close(descriptor_);
  }
  BuildLock(const BuildLock&) = delete;
  BuildLock& operator=(const BuildLock&) = delete;

 private:
  int descriptor_;
};

/// Firmware takes the sources, so there is nothing to build for one.
bool names_microcontroller(const std::string& target) {
  try {
    return targets_named(target, "")[0].core.is_microcontroller();
  } catch (const UserError&) {
    return false;
  }
}

void check_and_resolve(OperatorBuild& build) {
  if (build.name.empty() ||
      build.name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
    fail("{} can't be the name of a library", quote(build.name));
  if (build.sources.empty()) fail("a library of operators needs a source file");
  emit::Hasher hasher;
  for (fs::path& source : build.sources) {
    if (!is_source(source))
      fail("{} is not a .cpp, .cc, .cxx, .c or .cu file", quote(source.string()));
    const MappedFile readable(source);
    source = fs::absolute(source);
    hasher.add(source.native());
  }
  std::set<std::string> platforms;
  for (const std::string& target : build.targets) {
    if (!names_microcontroller(target)) platforms.emplace(cross_compiler_for(target).platform);
  }
  platforms.erase(std::string(host_platform()));
  build.targets.assign(platforms.begin(), platforms.end());
  for (fs::path& path : build.include_paths) path = fs::absolute(path.empty() ? "." : path);
  if (build.folder.empty())
    build.folder = private_folder_in_cache("operators-v1") / hex_digest(hasher).substr(0, 16);
  build.folder = fs::absolute(build.folder);
}

}  // namespace

fs::path build_operators(OperatorBuild build) {
  check_and_resolve(build);
  make_folder(build.folder);
  const fs::path library = build.folder / (build.name + ".so");
  const fs::path stamp = build.folder / (build.name + ".stamp");
  const BuildLock lock(build.folder / (build.name + ".lock"));
  if (is_current(build, stamp)) return library;

  const auto start = fs::file_time_type::clock::now();
  BuildRun run(build);
  const MappedFile built(run.make());
  PendingFile file(library, true);
  file.write(built.bytes());
  file.commit();

  // A file that changed meanwhile may have been read before that, so the next call builds again.
  Files files = run.files_read();
  const auto end = fs::file_time_type::clock::now();
  const bool is_settled = std::ranges::none_of(files, [&](const std::string& x) {
    std::error_code missing;
    const auto changed = fs::last_write_time(x, missing);
    return missing || (changed > start && changed <= end);
  });
  files.insert(library);
  if (is_settled)
    write_file(stamp, fmt::format("{}{}{}{}", stamp_digest(build, files), '\0',
                                  fmt::join(files, std::string_view("\0", 1)), '\0'));
  return library;
}

CustomOperators open_operators(const fs::path& file) {
  return load_operators(is_source(file) ? build_operators({"operators", {file}}) : file);
}

}  // namespace ingot
