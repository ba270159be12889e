#include "cli/compat/tvmc.hpp"

#include <sstream>

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "cli/console.hpp"
#include "driver/targets.hpp"
#include "emit/llvm/cpu_names.hpp"
#include "micro/boards/boards.hpp"

namespace ingot::cli {
namespace {

void ignore(std::string_view what) {
  print_note(fmt::format("{} has no meaning in Ingot, and is ignored", printable(what)));
}

/// As in "cmsis-nn, c -keys=arm_cpu,cpu -mcpu=cortex-m4".
struct TvmTarget {
  explicit TvmTarget(const std::string& text) {
    std::istringstream words(text);
    for (std::string word; words >> word;) {
      if (word.starts_with('-')) {
        const std::string key = word.substr(0, word.find('='));
        std::string value = word.substr(std::min(key.size() + 1, word.size()));
        if (value.ends_with(',')) value.pop_back();
        const std::string first = value.substr(0, value.find(','));
        key == "-mcpu"      ? void(mcpu = first)
        : key == "-model"   ? void(model = first)
        : key == "-mtriple" ? void(mtriple = first)
        : key == "-mattr"   ? void(mattr = value)
                            : ignore("the target's " + key);
        continue;
      }
      std::istringstream names(word);
      for (std::string name; std::getline(names, name, ',');) {
        if (name == "cmsis-nn") ignore("the target cmsis-nn");
        if (!name.empty() && name != "cmsis-nn") kinds += (kinds.empty() ? "" : ",") + name;
      }
    }
  }

  std::string kinds;
  std::string mcpu;
  std::string model;
  std::string mtriple;
  std::string mattr;
};

/// The target for a core as GCC names it, such as "cortex-m33+nodsp".
std::string target_of_core(const std::string& mcpu) {
  std::string core = mcpu.substr(0, mcpu.find('+'));
  const auto is_among = [&](std::initializer_list<std::string_view> cores) {
    return contains(cores, core);
  };
  if (is_among({"cortex-m52", "cortex-m55", "cortex-m85"})) return "cortex-m55";
  if (is_among({"cortex-m33", "cortex-m35p"})) return "cortex-m33";
  if (is_among({"cortex-m4", "cortex-m7"})) return core;
  if (is_among({"cortex-m0", "cortex-m0plus", "cortex-m1", "cortex-m23"})) return "cortex-m0plus";
  if (core.ends_with("rv32") || core.starts_with("sifive-e")) return "rv32";
  if (core.starts_with("atmega") || core.starts_with("avr")) return "avr";
  if (core != "cortex-m3")
    print_note(fmt::format("Ingot has no code of its own for the core {}, so it writes plain C",
                           quote(mcpu)));
  return "micro";
}

/// Whether the target is a core's own, or the general one whose code that core runs.
bool suits(const std::string& target, const std::string& own) {
  const auto architecture = [](const std::string& x) {
    return find_targets(x)[0].machine.architecture;
  };
  return target == own || ((target == "cortex-m4" || target == "micro") &&
                           architecture(target) == architecture(own));
}

/// TVM's passes have capitals in their names, and Ingot's have none.
std::vector<std::string> own_passes(const std::vector<std::string>& lists) {
  std::vector<std::string> passes;
  for (const std::string& list : lists) {
    std::istringstream names(list);
    for (std::string name; std::getline(names >> std::ws, name, ',');) {
      const bool is_tvms =
          std::ranges::any_of(name, [](unsigned char c) { return std::isupper(c); }) &&
          std::ranges::any_of(name, [](unsigned char c) { return std::islower(c); }) &&
          name.find('-') == std::string::npos;
      is_tvms ? ignore("TVM's pass " + name) : passes.push_back(name);
    }
  }
  return passes;
}

}  // namespace

CompileRequest translate(const CompileCommand& command) {
  std::ranges::for_each(command.ignored_flags, ignore);
  CompileRequest request{command.model};
  request.model.disabled_passes = own_passes(command.model.disabled_passes);
  const TvmTarget target(command.model.target);
  const std::string mcpu = command.mcpu.empty() ? target.mcpu : command.mcpu;
  const micro::Board* board = micro::board_named(target.model);
  if (!board && !target.model.empty())
    ignore(fmt::format("the target's -model={}, which is no known board,", target.model));

  std::string& name = request.model.target =
      target.kinds.empty() && !command.model.target.empty() ? "c" : target.kinds;
  const bool is_small = !name.empty() && find_targets(name)[0].core.is_microcontroller();
  request.is_firmware = command.output_format.empty() ? is_small || command.output.ends_with(".tar")
                                                      : command.output_format != "so";
  if (!request.is_firmware) {
    const bool names_machine = !target.mtriple.empty() || !target.mattr.empty();
    if (names_machine && name != "llvm")
      fail("-mtriple and -mattr are for the target llvm, and not for {}", quote(name));
    if (names_machine) name = emit::target_for_cpu(target.mtriple, mcpu, target.mattr);
    if ((!mcpu.empty() && !names_machine) || board)
      fail(
          "-mcpu and -model name a microcontroller; add --output-format mlf, or for a library "
          "choose among the targets in docs/targets.md");
    if (!command.max_flash.empty() || !command.max_ram.empty())
      fail("--max-flash and --max-ram are for firmware; add --output-format mlf");
    return request;
  }
  if (!is_small && !contains(std::array{"", "c", "llvm"}, name))
    fail(
        "the target {} makes no firmware; those that do are cortex-m0, cortex-m0plus, cortex-m3, "
        "cortex-m4, cortex-m7, "
        "cortex-m33, cortex-m55, rv32, avr, micro and c",
        quote(name));
  // The archive is C, so the user's own compiler decides these.
  if (!target.mtriple.empty()) ignore("the target's -mtriple");
  if (!target.mattr.empty()) ignore("the target's -mattr");
  if (is_small && !mcpu.empty() && name != mcpu && !suits(name, target_of_core(mcpu)))
    fail("the target {} and the core {} differ; give one", quote(name), quote(mcpu));
  if (!is_small) name = !mcpu.empty() ? target_of_core(mcpu) : board ? board->target : "micro";
  if (board) request.board = board->name;
  return request;
}

}  // namespace ingot::cli
