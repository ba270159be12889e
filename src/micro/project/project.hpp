// A folder that builds into firmware for one model.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "micro/archive/library.hpp"
#include "micro/project/options.hpp"
#include "micro/project/platform.hpp"
#include "micro/project/project_files.hpp"

namespace ingot::micro {

/// What the firmware tells the host, so that it knows that the board runs this code.
uint32_t model_id_of(const Files& code);

class Project {
 public:
  /// Writes all its files, or none. With `updates`, the folder may be a project already, which
  /// keeps its options and its user's files.
  static Project create(const std::filesystem::path& folder, const std::filesystem::path& archive,
                        const std::string& platform, const Options& options, bool updates,
                        const Notice& notice);
  /// The options go before those that it has kept. If a platform is given, it must be its own.
  Project(const std::filesystem::path& folder, const std::string& platform, const Options& options);

  /// Also keeps the options for later commands.
  void build(bool from_scratch) const;
  /// For an emulated board, this only stages the image.
  void flash() const;

  /// Without what has been built, and with the options that are in force.
  Project copy_to(const std::filesystem::path& folder) const;

  nlohmann::ordered_json metadata() const;
  const Interface& interface() const { return interface_; }
  uint32_t model_id() const { return model_id_; }
  std::string option(const std::string& key, const std::string& otherwise = "") const {
    return options_.contains(key) ? options_.at(key) : otherwise;
  }
  bool is_standalone() const { return option("project_type") == "standalone"; }

  /// These fail if none is named.
  const Board& board() const;
  std::string port() const;
  bool is_emulated() const { return !board().emulator.empty() && !options_.contains("port"); }
  int baud() const;
  /// Under an emulator that counts instructions; 0 where the board's counter counts cycles.
  double instructions_in_tick() const;

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path source_folder() const { return folder_ / platform_->source_folder; }
  std::filesystem::path model_folder() const { return source_folder() / "model"; }
  std::filesystem::path build_folder() const { return folder_ / "build" / board().name; }
  std::filesystem::path image() const { return build_folder() / "image.elf"; }

 private:
  Project() = default;
  /// Takes the platform, the model and the written files from the folder. Returns the options.
  Options read_manifest();
  /// For a project whose manifest doesn't list them.
  WrittenFiles usual_files() const;
  /// Finds the board that the options name. A relative board_file starts in `from`.
  void choose_board(const std::filesystem::path& from);
  /// The manifest, and the copy of a user's board file, by their paths within the project.
  Files kept_files() const;
  void check_board() const;
  void check_fit() const;

  std::filesystem::path folder_;
  const Platform* platform_ = nullptr;
  Options options_;
  std::optional<Board> board_;
  /// The text of a user's board file.
  std::string board_text_;
  Interface interface_;
  uint32_t model_id_ = 0;
  WrittenFiles written_;
};

}  // namespace ingot::micro
