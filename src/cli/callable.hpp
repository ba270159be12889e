#pragma once

#include <memory>
#include <optional>

#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/progress.hpp"
#include "session/session.hpp"

namespace ingot::cli {

/// The function that `run` and `bench` call: an artifact's, or a model's through a session.
class Callable {
 public:
  Callable(const ModelFlags& given, const CallFlags& call, bool profile = false);

  size_t output_count() const;

  /// A model may be compiled only now, for these inputs.
  Session::Call call(const Inputs& inputs);

 private:
  std::string function_;
  std::shared_ptr<Module> artifact_;
  /// Present during a compile.
  std::optional<Progress> progress_;
  std::optional<Session> session_;
};

}  // namespace ingot::cli
