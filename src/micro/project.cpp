#include "micro/project.hpp"

#include <nlohmann/json.hpp>
#include <random>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "micro/archive.hpp"
#include "micro/board_format.hpp"
#include "micro/board_header.hpp"
#include "micro/emulator.hpp"
#include "micro/footprint.hpp"
#include "micro/frames.hpp"
#include "micro/sources.hpp"

namespace ingot::micro {
namespace {

namespace fs = std::filesystem;

constexpr int kProjectFormatVersion = 1;
constexpr const char* kManifest = "ingot-project.json";
constexpr const char* kBoardCopy = "ingot-board.json";
constexpr std::array kPlatforms{&kBaremetal, &kZephyr, &kArduino};

const Platform& find_platform(const std::string& name) {
  const auto found = std::ranges::find(kPlatforms, name, &Platform::name);
  if (found == kPlatforms.end())
    fail("unknown platform {}; the platforms are {}", quote(name),
         fmt::join(transformed(kPlatforms, std::mem_fn(&Platform::name)), ", "));
  return **found;
}

bool names_board(const Options& options) {
  return options.contains("board") || options.contains("board_file");
}

/// With no slash at its end.
fs::path whole_path(const fs::path& folder) {
  std::error_code ignored;
  const fs::path path = fs::weakly_canonical(fs::absolute(folder), ignored);
  return path.has_filename() ? path : path.parent_path();
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

void check_replaceable(const fs::path& folder, const fs::path& archive, bool replaces) {
  std::error_code error;
  if (!fs::exists(folder, error) ||
      (fs::is_directory(folder, error) && fs::is_empty(folder, error)))
    return;
  if (!replaces)
    fail("{} exists already; choose another folder, or replace it with --force",
         quote(folder.string()));
  if (!fs::is_directory(folder, error))
    fail("{} is a file, and --force replaces only a folder", quote(folder.string()));
  if (is_within(whole_path(archive), folder) || is_within(whole_path("."), folder))
    fail("{} holds the archive or the current folder, so --force won't replace it",
         quote(folder.string()));
}

/// The old folder goes only once the new one is whole.
void write_folder(const fs::path& folder, const Files& files) {
  const fs::path pending =
      folder.parent_path() / fmt::format(".ingot-{:08x}.tmp", std::random_device()());
  std::error_code error;
  std::error_code ignored;
  try {
    write_files(pending / "new", files);
  } catch (const UserError&) {
    fs::remove_all(pending, ignored);
    throw;
  }
  fs::rename(folder, pending / "old", ignored);
  fs::rename(pending / "new", folder, error);
  if (error) fs::rename(pending / "old", folder, ignored);
  fs::remove_all(pending, ignored);
  if (error) fail("can't write {}: {}", quote(folder.string()), error.message());
}

}  // namespace

uint32_t model_id_of(const Files& code) {
  uint32_t id = 0;
  for (const auto& [name, text] : code) id = 31 * id + checksum(text);
  return id;
}

Project Project::create(const fs::path& folder, const fs::path& archive,
                        const std::string& platform, const Options& options, bool replaces) {
  Project project;
  project.folder_ = whole_path(folder);
  project.platform_ = &find_platform(platform);
  project.options_ = options;
  project.options_.emplace("project_type", "host_driven");
  const MappedFile tar(archive);
  Files files = project.platform_->files();
  const Archive members = with_context([&] { return printable(archive.string()); },
                                       [&] { return Archive(tar.text()); });
  project.interface_ = members.interface;
  files["metadata.json"] = members.files.at("metadata.json");
  const Files code = code_of(members.files);
  if (const Board* meant = board_named(project.interface_.board);
      meant && !names_board(options) && project.platform_->supports(*meant))
    project.options_.emplace("board", meant->name);
  project.choose_board("");
  if (project.board_) project.check_board();
  check_replaceable(project.folder_, archive, replaces);

  project.model_id_ = model_id_of(code);
  Files sources = project.is_standalone()
                      ? standalone_sources(project.interface_)
                      : host_driven_sources(project.interface_, project.model_id_);
  sources["board.h"] = board_header(project.board_, project.platform_ == &kBaremetal);
  for (const auto& [name, text] : code) sources["model/" + name] = text;
  for (const auto& [name, text] : sources)
    files[fs::path(project.platform_->source_folder) / name] = text;
  files.merge(project.kept_files());
  write_folder(project.folder_, files);
  return project;
}

Project::Project(const fs::path& folder, const std::string& platform, const Options& options)
    : folder_(whole_path(folder)), options_(options) {
  if (std::error_code ignored; !fs::exists(folder_ / kManifest, ignored))
    fail("{} is not a project; make one with `ingot micro create-project`", quote(folder.string()));
  with_context(
      [&] { return printable(folder.string()); },
      [&] {
        try {
          const auto manifest = nlohmann::json::parse(MappedFile(folder_ / kManifest).text());
          if (const int version = manifest.at("format_version"); version != kProjectFormatVersion)
            fail("its format has the version {}, and this Ingot reads {}; use a newer Ingot",
                 version, kProjectFormatVersion);
          platform_ = &find_platform(manifest.at("platform"));
          model_id_ = manifest.at("model_id");
          Options kept = parse_options(manifest.at("options"), [](const std::string&) {});
          if (names_board(options)) {
            kept.erase("board");
            kept.erase("board_file");
          }
          options_.insert(kept.begin(), kept.end());
          if (kept.contains("project_type") && kept.at("project_type") != option("project_type"))
            fail("its project_type is {}; create another project for {}", kept.at("project_type"),
                 option("project_type"));
        } catch (const nlohmann::json::exception& error) {
          fail("{} is damaged: {}", kManifest, printable(error.what()));
        }
        if (!platform.empty() && &find_platform(platform) != platform_)
          fail("it is a project for {}, and not for {}", platform_->name, platform);
        interface_ = Interface::read(MappedFile(folder_ / "metadata.json").text());
      });
  choose_board(names_board(options) ? "" : folder_);
  check_board();
}

Project Project::copy_to(const fs::path& folder) const {
  Project copy = *this;
  copy.folder_ = whole_path(folder);
  write_files(folder, kept_files());
  try {
    for (const fs::path& path : fs::directory_iterator(folder_)) {
      const std::string name = path.filename();
      if (name == "build" || name.starts_with('.') || is_within(copy.folder_, path)) continue;
      fs::copy(path, folder / name, fs::copy_options::recursive | fs::copy_options::skip_existing);
    }
  } catch (const fs::filesystem_error& error) {
    fail("can't copy {}: {}", quote(error.path1().string()), error.code().message());
  }
  return copy;
}

nlohmann::ordered_json Project::metadata() const {
  return nlohmann::ordered_json::parse(MappedFile(folder_ / "metadata.json").text());
}

void Project::choose_board(const fs::path& from) {
  if (options_.contains("board")) board_ = find_board(options_.at("board"));
  if (!options_.contains("board_file")) return;
  const fs::path file = from / options_.at("board_file");
  board_text_ = MappedFile(file).text();
  board_ = with_context([&] { return printable(file.string()); },
                        [&] { return read_board_file(board_text_); });
  // Later commands read the project's copy, so the file and the project may each move.
  options_["board_file"] = kBoardCopy;
}

Files Project::kept_files() const {
  const auto words = transformed(options_, [](const auto& x) { return x.first + "=" + x.second; });
  const nlohmann::ordered_json fields{{"format_version", kProjectFormatVersion},
                                      {"platform", platform_->name},
                                      {"model_id", model_id_},
                                      {"options", words}};
  Files files{
      {kManifest,
       fields.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n"}};
  if (options_.contains("board_file")) files[kBoardCopy] = board_text_;
  return files;
}

const Board& Project::board() const {
  if (board_) return *board_;
  fail(
      "no board is named; give --project-option board_file=FILE.json, or board=NAME with one of {}",
      fmt::join(transformed(all_boards(), std::mem_fn(&Board::name)), ", "));
}

std::string Project::port() const {
  if (!options_.contains("port"))
    fail("name the serial port of the {}, as in --project-option port=/dev/ttyACM0", board().name);
  return options_.at("port");
}

int Project::baud() const {
  return std::stoi(
      option("baud", std::to_string(platform_ == &kBaremetal ? board().baremetal_baud : 115200)));
}

double Project::instructions_in_tick() const {
  return is_emulated() && board().counter ? board().counter->instructions_in_tick : 0;
}

void Project::check_board() const {
  if (platform_->supports(board())) return;
  if (options_.contains("board_file"))
    fail("the file of the board {} lacks the field '{}', which gives its name on that platform",
         board().name, platform_->name);
  std::vector<std::string> names;
  for (const Board& each : all_boards()) {
    if (platform_->supports(each)) names.push_back(each.name);
  }
  fail("{} has no board {}; its boards are {}", platform_->name, board().name,
       fmt::join(names, ", "));
}

void Project::check_fit() const {
  const auto check = [&](std::string_view what, int64_t needed, int64_t present) {
    if (needed > present)
      fail("the model is too large for the {}: it needs {} bytes {}, and the board has {}",
           board().name, needed, what, present);
  };
  check("of flash for its weights", interface_.weight_bytes, board().most_weight_bytes);
  // An AVR's linker leaves no room for the stack and the server.
  constexpr int64_t kAvrReserve = 1280;
  check("of RAM",
        interface_.arena_bytes + std::ranges::max(transformed(interface_.functions, port_bytes)) +
            (board().is_avr() ? kAvrReserve : 0),
        board().ram.bytes);
}

void Project::build(bool from_scratch) const {
  check_fit();
  std::error_code ignored;
  from_scratch ? void(fs::remove_all(build_folder(), ignored)) : void(fs::remove(image(), ignored));
  make_folder(build_folder());
  write_file(source_folder() / "board.h", board_header(board_, platform_ == &kBaremetal));
  try {
    const fs::path built = platform_->build(*this);
    write_file(image(), MappedFile(built).text());
  } catch (UserError& error) {
    for (const char* sign :
         {"overflowed by", "not within region", "is too large", "too big", "Not enough memory"}) {
      if (std::string_view(error.what()).find(sign) == std::string_view::npos) continue;
      error.add_context("the model is too large for the " + board().name);
      break;
    }
    throw;
  }
  write_files(folder_, kept_files());
}

void Project::flash() const {
  if (std::error_code ignored; !fs::exists(image(), ignored))
    fail("the project has not been built for the {}; run `ingot micro build` first", board().name);
  if (!is_emulated() && options_.contains("serial_number"))
    fail(
        "Ingot can't pick a board by its serial number, and might overwrite another; connect only "
        "that board, and create the project without the option");
  is_emulated() ? stage_image(*this) : platform_->flash(*this);
  write_files(folder_, kept_files());
}

}  // namespace ingot::micro
