// From a TFLite model to graphs.
#pragma once

#include "import/interface/declarations.hpp"
#include "import/interface/import.hpp"
#include "import/tflite/model.hpp"

namespace ingot::tflite {

/// Of the first subgraph.
Declarations read_declarations(const Model& model);

/// "main" is the first subgraph, to which the options apply, and each signature is a further
/// function. They share the model's state. `owner` keeps the constants' bytes alive.
ImportedFunctions import_model(const Model& model, const std::shared_ptr<const void>& owner,
                               const ImportOptions& options);

}  // namespace ingot::tflite
