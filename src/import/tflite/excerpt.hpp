#pragma once

#include "import/interface/excerpt.hpp"
#include "import/tflite/model.hpp"

namespace ingot::tflite {

/// The bytes of a file with some operators of the first subgraph. The ports' sizes must be fixed.
std::string write_excerpt(const Excerpt& excerpt, Model source);

}  // namespace ingot::tflite
