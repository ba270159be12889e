// Assertions for GoogleTest. Each fails the running test, and tells whether it held.
#pragma once

#include <gtest/gtest.h>

#include <iostream>

#include "ingot/nn.hpp"
#include "ingot/nn/checks.hpp"

namespace ingot::testing {

using Place = std::source_location;

/// The platform that all tests share.
inline nn::Platform& env() {
  static nn::Platform platform;
  return platform;
}

inline bool expect_no(const std::string& failure, Place place) {
  if (!failure.empty())
    ADD_FAILURE_AT(place.file_name(), static_cast<int>(place.line())) << failure;
  return failure.empty();
}

/// See nn::describe_difference.
inline bool expect_close(const Tensor& actual, const Tensor& expected,
                         double tolerance = nn::kDefaultTolerance, Place place = Place::current()) {
  return expect_no(nn::describe_difference(actual, expected, tolerance), place);
}

/// Tags count too.
inline bool expect_equal_shapes(const nn::Shape& actual, const nn::Shape& expected,
                                Place place = Place::current()) {
  return expect_no(actual == expected ? ""
                                      : "the shape is " + actual.str() + ", and " + expected.str() +
                                            " was expected",
                   place);
}

/// `shapes` give the arguments tags, or sizes that vary.
inline std::vector<Tensor> compile_and_call(const nn::Function& function,
                                            const std::vector<Tensor>& arguments,
                                            const std::vector<nn::Shape>& shapes = {},
                                            const nn::WeightStore& weights = {}) {
  std::vector<nn::Argument> declared(shapes.begin(), shapes.end());
  for (size_t i = declared.size(); i < arguments.size(); ++i)
    declared.emplace_back(nn::Shape(arguments[i]));
  return env().load({function, declared}, weights)(arguments);
}

/// See nn::compare_layer.
inline bool check_layer(const nn::Function& layer, const nn::WeightStore& weights,
                        const nn::WeightStore& activations, const std::string& name,
                        double tolerance = nn::kDefaultTolerance, const std::string& outputs = "",
                        Place place = Place::current()) {
  const nn::LayerCheck check =
      compare_layer(env(), layer, weights, activations, name, tolerance, outputs);
  for (const std::string& warning : check.warnings) std::cerr << "warning: " << warning << '\n';
  for (const std::string& failure : check.failures) expect_no(failure, place);
  return check.failures.empty();
}

/// Checks named layers in order, up to the first that departs. List a layer's parts before it.
inline bool check_model(const std::vector<std::pair<std::string, nn::Function>>& layers,
                        const nn::WeightStore& weights, const nn::WeightStore& activations,
                        double tolerance = nn::kDefaultTolerance, Place place = Place::current()) {
  for (const auto& [name, layer] : layers) {
    if (!check_layer(layer, weights, activations, name, tolerance, "", place)) return false;
  }
  return expect_no(layers.empty() ? "there are no layers to check" : "", place);
}

}  // namespace ingot::testing
