#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <unordered_set>
#include <vector>

namespace ingot::emit::c {

/// Lines of C. A definition that nothing uses is left out, since compilers warn of it.
class Lines {
 public:
  void add(std::string text, std::string defined = "") {
    lines_.push_back({depth_, std::move(text), std::move(defined)});
  }
  /// Its words aren't names of C, as in assembly, so it keeps no definition.
  void add_foreign(std::string text) { lines_.push_back({depth_, std::move(text), "", true}); }
  void open(const std::string& head) {
    add(head.empty() ? "{" : head + " {");
    ++depth_;
  }
  void close() {
    --depth_;
    add("}");
  }

  std::string text() const {
    std::unordered_set<std::string_view> used;
    std::vector<const Line*> kept;
    for (auto line = lines_.rbegin(); line != lines_.rend(); ++line) {
      if (!line->defined.empty() && !used.contains(line->defined)) continue;
      kept.push_back(&*line);
      if (line->is_foreign) continue;
      const auto in_name = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
      for (auto word = line->text.begin(); word != line->text.end();) {
        const auto end = std::find_if_not(word, line->text.end(), in_name);
        used.emplace(word, end);
        word = std::find_if(end, line->text.end(), in_name);
      }
    }
    std::string text;
    for (auto line = kept.rbegin(); line != kept.rend(); ++line)
      text.append(2 * (*line)->depth, ' ').append((*line)->text) += '\n';
    return text;
  }

 private:
  struct Line {
    int depth;
    std::string text;
    std::string defined;
    bool is_foreign = false;
  };

  std::vector<Line> lines_;
  int depth_ = 0;
};

}  // namespace ingot::emit::c
