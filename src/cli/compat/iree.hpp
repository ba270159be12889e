// Reading the command lines of IREE's tools.
#pragma once

#include <string>
#include <vector>

namespace ingot::cli {

/// The hidden flags that stand for what only IREE's spellings ask for.
inline constexpr const char* kIreeLayoutFlag = "--iree-layout";
inline constexpr const char* kSortedTimingFlag = "--timing-sorted";
inline constexpr const char* kDemotionFlag = "--demotion";

/// The arguments after the program's name, with flag files written out and IREE's spellings in
/// Ingot's own. Prints a notice for each flag that is left out.
std::vector<std::string> translate_iree(const std::vector<std::string>& arguments);

/// Refuses a flag that in IREE would change the type of one of the model's inputs or outputs.
/// Between them, a wider type is only more exact.
void check_demotion(const std::string& flag, const std::string& file);

}  // namespace ingot::cli
