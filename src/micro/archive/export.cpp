#include "micro/archive/export.hpp"

#include "base/c_text.hpp"
#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "driver/compile.hpp"
#include "driver/output_path.hpp"
#include "formats/npz.hpp"
#include "micro/archive/footprint.hpp"
#include "micro/archive/layouts.hpp"
#include "micro/boards/cores.hpp"

namespace ingot::micro {
namespace {

bool is_tar(std::string_view format) { return format.empty() || format == "mlf"; }

/// The board whose compiler measures the code.
Board measuring_board(const Executable& executable, const ArchiveOptions& options) {
  const Board usual = board_for_target(executable.state().variants[0].machine.cpu);
  const Board* named = board_named(options.board);
  return named && named->target == usual.target ? *named : usual;
}

}  // namespace

bool is_for_firmware(const Executable& executable) {
  const std::vector<Variant>& variants = executable.state().variants;
  return !variants.empty() && variants[0].machine.system == System::BareMetal;
}

void check_archive_path(const std::filesystem::path& path, std::string_view format) {
  const bool names_zip = path.extension() == ".zip";
  if (is_tar(format)) {
    if (names_zip)
      fail(
          "{} names a zip; give the output format cmake, arduino or platformio, or end the name in "
          ".tar",
          quote(path.string()));
    return check_firmware_suffix(path);
  }
  if (!contains(kLibraryLayouts, format))
    fail("unknown format {}; those for firmware are mlf, {}", quote(format),
         fmt::join(kLibraryLayouts, ", "));
  if (!names_zip)
    fail("a library for {} is a zip, and not what {} names; end the name in .zip", format,
         quote(path.string()));
}

void export_archive(const Executable& executable, const std::filesystem::path& path,
                    const ArchiveOptions& options) {
  check_archive_path(path, options.format);
  check_not_part_of_model(path, executable.state().source, executable.state().parameters);
  check_c_name(options.name);
  const Library library = make_library(
      executable, options.name.empty() ? c_name(path.stem()) : options.name, options.board);
  if (options.most_flash || options.most_ram)
    check_limits(library, measuring_board(executable, options), options.most_flash,
                 options.most_ram);
  if (is_tar(options.format)) return write_file(path, write_tar(library.files));
  const Files files = laid_out(library, options.format);
  write_zip(path, {files.begin(), files.end()});
}

}  // namespace ingot::micro
