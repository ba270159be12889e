#include "micro/project/project.hpp"

#include <nlohmann/json.hpp>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "micro/archive/archive.hpp"
#include "micro/archive/footprint.hpp"
#include "micro/boards/board_format.hpp"
#include "micro/boards/board_header.hpp"
#include "micro/device/emulator.hpp"
#include "micro/device/frames.hpp"
#include "micro/project/sources.hpp"

namespace ingot::micro {
namespace {

namespace fs = std::filesystem;

constexpr int kProjectFormatVersion = 1;
constexpr const char* kManifest = "ingot-project.json";
constexpr const char* kBoardCopy = "ingot-board.json";
constexpr const char* kApplication = "application.c";
/// In the build folder of a board.
constexpr std::array kImages{"image.elf", "image.hex", "image.bin", "flashed.elf"};
constexpr std::array kFoldersOfTools{"cmake", "arduino"};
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

/// Refuses a folder that holds anything else, and a project that is not to be updated.
bool holds_project(const fs::path& folder, bool updates) {
  std::error_code error;
  if (!fs::exists(folder, error)) return false;
  if (!fs::is_directory(folder, error))
    fail("{} is a file; name a new or empty folder", quote(folder.string()));
  if (fs::is_empty(folder, error)) return false;
  if (!fs::exists(folder / kManifest, error))
    fail("{} has files and is not a project; name a new or empty folder", quote(folder.string()));
  if (!updates)
    fail("{} is a project already; choose another folder, or put this model into it with --force",
         quote(folder.string()));
  return true;
}

/// By their paths within the project.
std::set<std::string> built_images(const fs::path& folder) {
  std::set<std::string> images;
  std::error_code missing;
  for (const fs::path& board : fs::directory_iterator(folder / "build", missing)) {
    for (const char* image : kImages) images.insert("build" / board.filename() / image);
  }
  return images;
}

}  // namespace

uint32_t model_id_of(const Files& code) {
  uint32_t id = 0;
  for (const auto& [name, text] : code) id = 31 * id + checksum(text);
  return id;
}

Project Project::create(const fs::path& folder, const fs::path& archive,
                        const std::string& platform, const Options& options, bool updates,
                        const Notice& notice) {
  Project project;
  project.folder_ = whole_path(folder);
  project.platform_ = &find_platform(platform);
  project.options_ = options;
  const MappedFile tar(archive);
  const Archive members = with_context([&] { return printable(archive.string()); },
                                       [&] { return Archive(tar.text()); });
  project.interface_ = members.interface;

  FolderUpdate update;
  if (holds_project(project.folder_, updates)) {
    Project earlier;
    earlier.folder_ = project.folder_;
    Options kept = with_context([&] { return printable(folder.string()); },
                                [&] { return earlier.read_manifest(); });
    update.earlier = earlier.written_.empty() ? earlier.usual_files() : earlier.written_;
    update.disposable = built_images(project.folder_);
    // The other options belong to the board and the platform that they were given for.
    const bool moves = names_board(options) || earlier.platform_ != project.platform_;
    std::erase_if(kept, [&](const auto& x) { return moves && x.first != "project_type"; });
    project.options_.merge(kept);
  }
  project.options_.emplace("project_type", "host_driven");
  if (const Board* meant = board_named(project.interface_.board);
      meant && !names_board(project.options_) && project.platform_->supports(*meant))
    project.options_.emplace("board", meant->name);
  project.choose_board(names_board(options) ? "" : project.folder_);
  if (project.board_) project.check_board();

  const Files code = code_of(members.files);
  project.model_id_ = model_id_of(code);
  const fs::path sources = project.platform_->source_folder;
  Files& files = update.files = project.platform_->files();
  for (const auto& [name, text] : project.is_standalone()
                                      ? standalone_sources(project.interface_)
                                      : host_driven_sources(project.interface_, project.model_id_))
    files[sources / name] = text;
  // An edit stays unless Ingot's own version has changed too. The model's files always follow it.
  for (const auto& [name, text] : files) {
    if (name == sources / kApplication ||
        (update.earlier.contains(name) && update.earlier.at(name) == checksum_of_text(text)))
      update.editable.insert(name);
  }
  files["metadata.json"] = members.files.at("metadata.json");
  for (const auto& [name, text] : code) files[sources / "model" / name] = text;
  for (const auto& [name, text] : files) project.written_[name] = checksum_of_text(text);
  files[sources / "board.h"] = board_header(project.board_, project.platform_ == &kBaremetal);
  files.merge(project.kept_files());
  update.disposable.insert({kManifest, sources / "board.h"});
  update_folder(project.folder_, update, notice);
  return project;
}

Options Project::read_manifest() {
  Options kept;
  try {
    const auto manifest = nlohmann::json::parse(MappedFile(folder_ / kManifest).text());
    if (const int version = manifest.at("format_version"); version != kProjectFormatVersion)
      fail("its format has the version {}, and this Ingot reads {}; use a newer Ingot", version,
           kProjectFormatVersion);
    platform_ = &find_platform(manifest.at("platform"));
    model_id_ = manifest.at("model_id");
    kept = parse_options(manifest.at("options"), [](const std::string&) {});
    for (const auto& [name, sum] : manifest.value("files", std::map<std::string, uint32_t>())) {
      if (const fs::path path = name; path.is_absolute() || contains(path, ".."))
        fail("{} is damaged: the path {} leaves the project", kManifest, quote(name));
      written_[name] = sum;
    }
  } catch (const nlohmann::json::exception& error) {
    fail("{} is damaged: {}", kManifest, printable(error.what()));
  }
  interface_ = Interface::read(MappedFile(folder_ / "metadata.json").text());
  return kept;
}

WrittenFiles Project::usual_files() const {
  const fs::path sources = platform_->source_folder;
  WrittenFiles files{
      {"metadata.json", checksum_of_text(MappedFile(folder_ / "metadata.json").text())}};
  for (const auto& [name, text] : platform_->files()) files[name];
  for (const char* name : {"server.c", "binding.h", kApplication}) files[sources / name];
  for (const char* end : {".h", "_plain.c", "_dsp.c", "_helium.c"})
    files[sources / "model" / (interface_.prefix() + end)];
  return files;
}

Project::Project(const fs::path& folder, const std::string& platform, const Options& options)
    : folder_(whole_path(folder)), options_(options) {
  if (std::error_code ignored; !fs::exists(folder_ / kManifest, ignored))
    fail("{} is not a project; make one with `ingot micro create-project`", quote(folder.string()));
  with_context(
      [&] { return printable(folder.string()); },
      [&] {
        Options kept = read_manifest();
        if (names_board(options)) {
          kept.erase("board");
          kept.erase("board_file");
        }
        options_.insert(kept.begin(), kept.end());
        if (kept.contains("project_type") && kept.at("project_type") != option("project_type"))
          fail("its project_type is {}; create another project for {}", kept.at("project_type"),
               option("project_type"));
        if (!platform.empty() && &find_platform(platform) != platform_)
          fail("it is a project for {}, and not for {}", platform_->name, platform);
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
  nlohmann::ordered_json fields{{"format_version", kProjectFormatVersion},
                                {"platform", platform_->name},
                                {"model_id", model_id_},
                                {"options", words}};
  for (const auto& [name, sum] : written_) fields["files"][name] = sum.value_or(0);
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
  fs::remove(image(), ignored);
  if (from_scratch) {
    for (const char* name : kImages) fs::remove(build_folder() / name, ignored);
    for (const char* name : kFoldersOfTools) fs::remove_all(build_folder() / name, ignored);
  }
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
        "that board, and name the board in `create-project --force`, without the option");
  is_emulated() ? stage_image(*this) : platform_->flash(*this);
  write_files(folder_, kept_files());
}

}  // namespace ingot::micro
