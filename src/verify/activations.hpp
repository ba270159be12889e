// Comparing the interpreter's tensors with those that another system computed.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "verify/model.hpp"
#include "verify/report.hpp"

namespace ingot::verify {

using Activations = std::map<std::string, Tensor, std::less<>>;

/// Reads a .npz or safetensors file, told by its content.
Activations read_activations(const std::filesystem::path& path);

/// A UserError unless some name is that of a tensor which the model computes.
void check_activation_names(const ModelFile& file, const Activations& activations);

ActivationReport compare_activations(const Model& model, const Activations& activations);

}  // namespace ingot::verify
