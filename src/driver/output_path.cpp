#include "driver/output_path.hpp"

#include <array>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "driver/formats.hpp"

namespace ingot {
namespace {

namespace fs = std::filesystem;

constexpr auto kOtherKinds = std::to_array<std::pair<std::string_view, std::string_view>>({
    {".a", "a static library"},
    {".o", "an object file"},
    {".dll", "a library for Windows"},
    {".wasm", "a WebAssembly module"},
});

/// A mark lies this near to the start of its file, even under a licence that the user has added.
constexpr size_t kBytesBeforeMark = 1 << 12;

std::vector<fs::path> external_files(const fs::path& model) {
  try {
    const MappedFile file(model);
    std::vector<fs::path> files;
    for (const std::string_view location : format_of(file.bytes()).external_locations(file.bytes()))
      files.push_back(model.parent_path() / location);
    return files;
  } catch (const UserError&) {
    // It is an artifact, or is gone, or its compile will say what is wrong with it.
    return {};
  }
}

}  // namespace

void check_library_suffix(const fs::path& path) {
  if (path.extension() == ".tar")
    fail(
        "{} names an archive for firmware, which `ingot compile` and Python's export_library write "
        "for a target such as cortex-m4; end a library's name in .so",
        quote(path.string()));
}

std::string suffix_of(const fs::path& path) {
  // Windows takes names in any case.
  std::string lower = path.extension();
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower == ".dll" ? lower : path.extension().string();
}

bool names_static_code(const fs::path& path) {
  return path.extension() == ".a" || path.extension() == ".o";
}

void refuse_other_kinds(const fs::path& path, std::string_view what,
                        std::string_view usual_suffix) {
  for (const auto& [suffix, kind] : kOtherKinds) {
    if (suffix_of(path) == suffix)
      fail("{} names {}, which {} can't be; end the name in {}", quote(path.string()), kind, what,
           usual_suffix);
  }
}

void check_firmware_suffix(const fs::path& path) {
  refuse_other_kinds(path, "firmware", ".tar");
  if (path.extension() == ".so" || path.extension() == ".c")
    fail("firmware is an archive of C, and not what {} names; end the name in .tar",
         quote(path.string()));
}

void check_not_part_of_model(const fs::path& output, const fs::path& model,
                             const std::vector<ParameterFile>& parameters) {
  std::error_code missing;
  if (!fs::exists(output, missing)) return;
  check_not_same_file(output, model);
  for (const ParameterFile& file : parameters) {
    if (fs::equivalent(output, file.path, missing))
      fail("writing {} would replace the model's parameters; choose another path",
           quote(output.string()));
  }
  for (const fs::path& file : external_files(model)) {
    if (fs::equivalent(output, file, missing))
      fail("writing {} would replace the model's external data; choose another path",
           quote(output.string()));
  }
}

void check_not_users_own(const fs::path& path, std::string_view mark) {
  if (std::error_code missing; !fs::exists(path, missing)) return;
  const MappedFile file(path);
  const std::string_view start = file.text().substr(0, kBytesBeforeMark);
  if (!start.empty() && start.find(mark) == std::string_view::npos)
    fail("{} is not Ingot's, and would be replaced; choose another name", quote(path.string()));
}

}  // namespace ingot
