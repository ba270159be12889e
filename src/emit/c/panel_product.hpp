// A loops::PanelProduct as portable C, and as assembly for each core that has its instructions.
#pragma once

#include <string>
#include <vector>

#include "emit/c/instructions.hpp"

namespace ingot::emit::c {

/// Each writes statements that assign the product's lanes to the variables `sums`.
void multiply_panel_portably(const Operands& x, const loops::PanelProduct& product,
                             const std::string& steps, const std::vector<std::string>& sums,
                             Lines& out);
void multiply_panel_by_dsp(const Operands& x, const loops::PanelProduct& product,
                           const std::vector<std::string>& sums, Lines& out);
void multiply_panel_by_helium(const Operands& x, const loops::PanelProduct& product,
                              const std::vector<std::string>& sums, Lines& out);

}  // namespace ingot::emit::c
