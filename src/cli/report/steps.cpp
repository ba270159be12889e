#include "cli/report/steps.hpp"

#include <nlohmann/json.hpp>
#include <vector>

#include "base/text.hpp"

namespace ingot::cli {

std::string text_of(const nlohmann::ordered_json& string) {
  return printable(string.get<std::string>());
}

std::string list_nodes(const nlohmann::ordered_json& step) {
  std::vector<std::string> nodes;
  for (const auto& node : step.at("nodes")) {
    const std::string name = text_of(node.at("name"));
    const std::string op = text_of(node.at("op"));
    nodes.push_back(name.empty() ? op : fmt::format("{} ({})", name, op));
  }
  return fmt::to_string(fmt::join(nodes, ", "));
}

}  // namespace ingot::cli
