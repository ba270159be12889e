#include "emit/llvm/linker.hpp"

#include <fcntl.h>
#include <lld/Common/Driver.h>
#include <llvm/Support/raw_ostream.h>
#include <unistd.h>

#include <future>
#include <list>
#include <mutex>

#include "base/check.hpp"
#include "base/process.hpp"
#include "base/vectors.hpp"

LLD_HAS_DRIVER(coff)
LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(wasm)

namespace ingot::emit {
namespace {

/// lld replaces a regular file by renaming another over it, but writes straight into a pipe. Only
/// /proc can name one, so without that it does write a file.
class LinkerOutput {
 public:
  explicit LinkerOutput(size_t expected_bytes) {
    if (!has_descriptor_paths()) {
      path_ = folder_.emplace() / "model.so";
      return;
    }
    if (pipe2(ends_, O_CLOEXEC) != 0) fail("can't link: no file descriptor is left");
    path_ = path_of_descriptor(ends_[1]);
    content_ = std::async(std::launch::async, [=, this] {
      std::string content;
      content.reserve(expected_bytes);
      char block[1 << 16];
      for (ssize_t count = 0; (count = read(ends_[0], block, sizeof block)) != 0;) {
        if (count > 0) content.append(block, count);
      }
      close(ends_[0]);
      return content;
    });
  }

  const std::string& path() const { return path_; }

  ~LinkerOutput() {
    if (content_.valid()) close(ends_[1]);
  }

  std::string finish() {
    if (folder_) return std::string(MappedFile(path_).text());
    close(ends_[1]);
    return content_.get();
  }

 private:
  std::optional<TemporaryFolder> folder_;
  std::string path_;
  int ends_[2] = {};
  std::future<std::string> content_;
};

}  // namespace

void add_to_archive(ScratchFile& archive, const std::vector<Object>& objects) {
  for (int number = 0; const Object& object : objects) {
    archive.write(archive_member_header(fmt::format("{}.o/", number++), object.size()));
    archive.write(object);
    archive.write(object.size() % 2 == 0 ? "" : "\n");
  }
}

void run_linker(const std::vector<std::string>& arguments) {
  static std::mutex lld_has_globals;
  const std::lock_guard lock(lld_has_globals);
  std::string problems;
  llvm::raw_string_ostream problem_stream(problems);
  // lld frees its sections only when the thread that made them ends.
  const lld::Result result =
      std::async(std::launch::async, [&] {
        return lld::lldMain(transformed(arguments, std::mem_fn(&std::string::c_str)),
                            problem_stream, problem_stream,
                            {{lld::Gnu, &lld::elf::link},
                             {lld::Wasm, &lld::wasm::link},
                             {lld::WinLink, &lld::coff::link}});
      }).get();
  constexpr std::string_view kUndefined = "undefined symbol: ";
  if (const size_t at = problems.find(kUndefined); result.retCode != 0 && at != std::string::npos) {
    const std::string rest = problems.substr(at + kUndefined.size());
    fail("the model needs {}, which neither its platform nor its custom operators define",
         quote(rest.substr(0, rest.find('\n'))));
  }
  if (result.retCode != 0) bug("linking failed: " + problems);
}

std::string linked_by(const char* linker, const std::vector<Object>& objects,
                      const std::vector<std::string>& flags,
                      const std::vector<std::string_view>& libraries) {
  ScratchFile archive(kArchiveMagic);
  add_to_archive(archive, objects);
  LinkerOutput output(file_size(archive.path()));
  // Two libraries of operators may each have parts of the C++ library.
  std::vector<std::string> arguments =
      joined(std::vector<std::string>{linker, "-o", output.path(), "--threads=1",
                                      "--allow-multiple-definition", "--whole-archive",
                                      archive.path(), "--no-whole-archive"},
             flags);
  std::list<ScratchFile> files;
  for (const std::string_view library : libraries)
    arguments.push_back(files.emplace_back(library).path());
  run_linker(arguments);
  return output.finish();
}

std::vector<Object> with_runtime(std::vector<Object> objects, const bundled::Platform& platform,
                                 const Operators& operators) {
  objects.emplace_back(platform.runtime);
  for (const auto& code : operators) {
    if (!code->object.empty()) objects.push_back(code->object);
  }
  return objects;
}

}  // namespace ingot::emit
