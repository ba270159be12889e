#pragma once

#include <filesystem>

namespace ingot {

/// Whether a model in `folder` may name `file`: it must lie in that folder, or among the blobs of
/// the Hugging Face cache whose snapshot holds the folder. Neither path may have links left in it.
/// So a stranger's model can't copy the user's other files into an artifact.
bool belongs_to_model(const std::filesystem::path& file, const std::filesystem::path& folder);

}  // namespace ingot
