// The choices that cost models make, and that measurement may make better.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace ingot {

/// Answers that replace the cost models', by the text of the question.
using Choices = std::map<std::string, int>;

/// Answers the questions of one compile, and notes them.
struct Chooser {
  /// In the order in which they are best tuned, since each changes the questions of the next.
  enum class Topic : uint8_t { Winograd, PanelWidth, CacheShare };

  struct Question {
    Topic topic;
    /// Without the answer that was given.
    std::vector<int> alternatives;
    /// The names and operator types of the model's nodes that it concerns; if none, all.
    std::set<std::pair<std::string, std::string>> nodes;
  };

  Choices choices;
  std::map<std::string, Question> asked;

  int choose(Topic topic, std::string text, const Node* node, int modelled,
             std::vector<int> candidates) {
    text = printable(text);  // It may hold the names of dimensions.
    const int answer = choices.contains(text) ? choices[text] : modelled;
    std::erase(candidates, answer);
    Question& question = asked.try_emplace(text, Question{topic, candidates}).first->second;
    if (node && node->origin) question.nodes.emplace(node->origin->name, node->origin->op_type);
    return answer;
  }
};

}  // namespace ingot
