#include "micro/boards/cores.hpp"

#include "base/check.hpp"
#include "base/vectors.hpp"

namespace ingot::micro {
namespace {

CoreType arm_core(const std::string& name, const std::string& target, const Command& flags = {}) {
  return {name, Family::Arm, target, joined(Command{"arm-none-eabi-gcc", "-mcpu=" + name}, flags)};
}

}  // namespace

const std::vector<CoreType>& all_cores() {
  static const std::vector<CoreType> cores{
      arm_core("cortex-m0plus", "cortex-m0plus"),
      arm_core("cortex-m0", "cortex-m0plus"),
      arm_core("cortex-m3", "micro"),
      arm_core("cortex-m4", "cortex-m4", {"-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"}),
      arm_core("cortex-m7", "cortex-m7", {"-mfloat-abi=hard", "-mfpu=fpv5-sp-d16"}),
      arm_core("cortex-m33", "cortex-m33", {"-mfloat-abi=hard", "-mfpu=fpv5-sp-d16"}),
      arm_core("cortex-m55", "cortex-m55", {"-mfloat-abi=hard"}),
      {"rv32", Family::RiscV, "rv32", {"riscv64-unknown-elf-gcc", "-march=rv32imc", "-mabi=ilp32"}},
      {"avr", Family::Avr, "avr", {"avr-gcc", "-mmcu=atmega2560"}}};
  return cores;
}

Board board_for_target(std::string_view target) {
  const auto core = std::ranges::find_if(
      all_cores(), [&](const CoreType& x) { return x.name == target || x.target == target; });
  invariant(core != all_cores().end(), "each microcontroller's target has a core");
  return {.name = core->name,
          .family = core->family,
          .target = core->target,
          .compiler = core->compiler};
}

}  // namespace ingot::micro
