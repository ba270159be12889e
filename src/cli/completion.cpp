#include "cli/completion.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

namespace ingot::cli {
namespace {

/// Arms of a `case` over the words so far, the longest commands first.
std::string arms_for(const CLI::App& app, const std::string& path) {
  std::string arms;
  std::vector<std::string> commands;
  for (const CLI::App* inner : app.get_subcommands({})) {
    arms += arms_for(*inner, path + inner->get_name() + " ");
    commands.push_back(inner->get_name());
  }
  std::vector<std::string> flags;
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty() || option->get_lnames().empty()) continue;
    flags.push_back("--" + option->get_lnames()[0]);
    // CLI11 describes a set of choices as in "MODE:{zeros,ones}".
    const std::string type = option->get_type_name();
    if (const size_t open = type.find('{'); open != std::string::npos) {
      std::string choices = type.substr(open + 1, type.find('}') - open - 1);
      std::ranges::replace(choices, ',', ' ');
      arms += fmt::format("    '{}'*'{} ') words='{}' ;;\n", path, flags.back(), choices);
    }
  }
  return arms + fmt::format("    '{}'*) words='{}' flags='{}' ;;\n", path, fmt::join(commands, " "),
                            fmt::join(flags, " "));
}

}  // namespace

std::string completion_script(const CLI::App& app, const std::string& shell) {
  return fmt::format(R"({}_ingot() {{
  local typed=${{COMP_WORDS[COMP_CWORD]}} before= words= flags= i
  for ((i = 1; i < COMP_CWORD; i++)); do before+="${{COMP_WORDS[i]}} "; done
  case $before in
{}  esac
  [[ $typed == -* ]] && words=$flags
  COMPREPLY=($(compgen -W "$words" -- "$typed"))
}}
complete -o default -F _ingot ingot
)",
                     shell == "zsh" ? "autoload -U bashcompinit && bashcompinit\n" : "",
                     arms_for(app, ""));
}

}  // namespace ingot::cli
