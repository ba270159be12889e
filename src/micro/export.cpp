#include "micro/export.hpp"

#include "base/c_text.hpp"
#include "base/file.hpp"
#include "driver/output_path.hpp"
#include "driver/pipeline.hpp"
#include "micro/cores.hpp"
#include "micro/footprint.hpp"

namespace ingot::micro {
namespace {

/// The board whose compiler measures the code.
Board measuring_board(const Executable& executable, const ArchiveOptions& options) {
  const std::string& target = executable.state().variants[0].machine.cpu;
  const Board* named = board_named(options.board);
  return named && named->target == target ? *named : board_for_target(target);
}

}  // namespace

bool is_for_firmware(const Executable& executable) {
  const std::vector<Variant>& variants = executable.state().variants;
  return !variants.empty() && variants[0].machine.system == System::BareMetal;
}

void export_archive(const Executable& executable, const std::filesystem::path& path,
                    const ArchiveOptions& options) {
  check_firmware_suffix(path);
  check_not_part_of_model(path, executable.state().source);
  check_c_name(options.name);
  const Library library = make_library(
      executable, options.name.empty() ? c_name(path.stem()) : options.name, options.board);
  if (options.most_flash || options.most_ram)
    check_limits(library, measuring_board(executable, options), options.most_flash,
                 options.most_ram);
  write_file(path, write_tar(library.files));
}

}  // namespace ingot::micro
