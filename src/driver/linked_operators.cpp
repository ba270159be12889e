#include "driver/linked_operators.hpp"

#include "base/check.hpp"

namespace ingot {

emit::Operators operators_for(const loops::Programs& programs, const Machine& machine) {
  const std::string platform(machine.platform());
  emit::Operators operators = linked_code(programs);
  for (auto& code : operators) {
    if (code->object.empty()) {
      if (machine.is_source()) fail("a model of several processes can't be written as C");
      if (machine.system != System::Linux)
        fail("a model of several processes can't be compiled for {}", platform);
    } else if (platform != host_platform() && machine.system != System::BareMetal) {
      if (!code->for_other_platforms.contains(platform))
        fail(
            "the custom operators were not built for {0}; build them with `ingot op build --target "
            "{0}`, or in Python with targets=[\"{0}\"]",
            platform);
      code = std::make_shared<loops::LinkedCode>(
          loops::LinkedCode{code->symbol, code->for_other_platforms.at(platform)});
    }
  }
  return operators;
}

}  // namespace ingot
