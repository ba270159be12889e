#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace ingot {

/// The base of all that Ingot throws.
class Error : public std::exception {
 public:
  explicit Error(std::string message) : message_(std::move(message)) {}

  const char* what() const noexcept override { return message_.c_str(); }

  /// Says where the error happened, as it travels up: "model.onnx: node 'a' (Add): cause".
  void add_context(std::string_view context) { message_.insert(0, std::string(context) + ": "); }

 private:
  std::string message_;
};

/// The user's input or request is at fault.
class UserError : public Error {
 public:
  using Error::Error;
};

/// A bug in Ingot.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace ingot
