#include "import/mlir/forms/forms.hpp"

namespace ingot::mlir {

Form::Read form_of(std::string_view name) {
  static const auto table = [] {
    std::map<std::string_view, Form::Read> by_name;
    for (const Forms& dialect : {
             arith_forms(),
             linalg_forms(),
             scf_forms(),
             iree::forms(),
             stablehlo_forms(),
             tensor_forms(),
             tosa::forms(),
         }) {
      for (const Form& form : dialect) by_name.emplace(form.name, form.read);
    }
    return by_name;
  }();
  for (const std::string_view key : {name, name.substr(0, name.find('.'))}) {
    if (const auto found = table.find(key); found != table.end()) return found->second;
  }
  return nullptr;
}

}  // namespace ingot::mlir
