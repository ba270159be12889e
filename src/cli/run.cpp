#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "base/check.hpp"
#include "base/complex.hpp"
#include "base/narrow_float.hpp"
#include "base/scalar.hpp"
#include "base/text.hpp"
#include "cli/callable.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/inputs.hpp"
#include "cli/micro.hpp"
#include "cli/model_file.hpp"
#include "formats/literal.hpp"
#include "formats/npz.hpp"

namespace ingot::cli {
namespace {

constexpr int64_t kMaxPrintedElements = 1024;
constexpr double kAbsoluteTolerance = 1e-4;
constexpr double kRelativeTolerance = 1e-3;

/// The index of the element at a row-major position, as "[0,7]".
std::string index_of(int64_t position, const Tensor& tensor) {
  std::vector<int64_t> index = tensor.shape();
  for (size_t axis = index.size(); axis-- > 0;) {
    index[axis] = position % tensor.shape()[axis];
    position /= tensor.shape()[axis];
  }
  return fmt::format("[{}]", fmt::join(index, ","));
}

/// NaN counts as the largest, so that it can't hide.
bool is_larger(Scalar a, Scalar b) {
  if (is_signed_integer(a.dtype())) return a.to_int() > b.to_int();
  if (!is_float(a.dtype())) return a.bits() > b.bits();
  return !std::isnan(b.to_double()) && !(a.to_double() <= b.to_double());
}

void print_largest(const Tensor& tensor, int64_t count) {
  if (is_complex(tensor.dtype())) fail("--print-top can't rank complex numbers");
  if (tensor.size() == 0) return;
  // Classifiers that end in a convolution give [batch, classes, 1, 1].
  int64_t row_size = 1;
  for (const int64_t size : tensor.shape()) row_size = size > 1 ? size : row_size;

  const auto comes_first = [&](int64_t left, int64_t right) {
    const Scalar a = get_element(tensor, left);
    const Scalar b = get_element(tensor, right);
    return is_larger(a, b) || (!is_larger(b, a) && left < right);
  };
  Table table;
  std::vector<int64_t> row(row_size);
  std::vector<int64_t> largest(std::min(count, row_size));
  for (int64_t start = 0; start < tensor.size(); start += row_size) {
    std::iota(row.begin(), row.end(), start);
    std::ranges::partial_sort_copy(row, largest, comes_first);
    for (const int64_t at : largest) {
      table.push_back({index_of(at, tensor), get_element(tensor, at).str()});
    }
  }
  print_table(stdout, table, "<<");
}

bool is_close(Scalar actual, Scalar expected) {
  const DType type = expected.dtype();
  if (actual == expected) return true;
  if (!is_float(type)) return false;
  const double a = actual.to_double();
  const double e = expected.to_double();
  if (!std::isfinite(e)) return std::isnan(e) && std::isnan(a);
  // A narrow type can't be held to less than its last place.
  const double last_place =
      is_narrow_float(type) ? std::ldexp(1.0, -narrow_float(type).mantissa_bits) : 0;
  return std::abs(a - e) <=
         kAbsoluteTolerance + std::max(kRelativeTolerance, last_place) * std::abs(e);
}

std::optional<std::string> find_difference(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return fmt::format("it is {}, and {} was expected", format_type(actual), format_type(expected));
  }
  if (is_complex(actual.dtype())) return find_difference(as_parts(actual), as_parts(expected));
  int64_t count = 0;
  int64_t first = 0;
  for (int64_t at = 0; at < actual.size(); ++at) {
    if (!is_close(get_element(actual, at), get_element(expected, at)) && count++ == 0) first = at;
  }
  if (count == 0) return std::nullopt;
  return fmt::format("in {} of {}; at {} it is {}, and {} was expected", count,
                     count_of(actual.size(), "element"), index_of(first, actual),
                     get_element(actual, first), get_element(expected, first));
}

void check_expected_count(size_t expected, size_t outputs) {
  if (expected > 0 && expected != outputs)
    fail("--expected-output gives {}, and the model has {}", count_of(expected, "value"),
         count_of(outputs, "output"));
}

std::vector<NamedTensor> run_here(const RunCommand& command, const Inputs& inputs,
                                  size_t expected_count) {
  const std::string& function = command.call.function;
  Callable callable(command.model, function, {.threads = command.call.threads});
  return with_context([&] { return printable(command.model.file); },
                      [&] {
                        check_expected_count(expected_count, callable.output_count());
                        const Session::Call made = callable.call(inputs);
                        std::vector<NamedTensor> named;
                        for (const TensorInfo& output : made.module->function(function).outputs)
                          named.push_back({output.name, made.outputs[named.size()]});
                        return named;
                      });
}

ExitStatus compare(std::span<const NamedTensor> outputs, std::span<const Tensor> expected) {
  ExitStatus status = ExitStatus::Success;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (const auto difference = find_difference(outputs[i].tensor, expected[i])) {
      print_to(stderr, "ingot: the output {} differs: {}\n", quote(outputs[i].name), *difference);
      status = ExitStatus::ResultsDiffer;
    }
  }
  if (status == ExitStatus::Success) print_to(stdout, "The outputs are as expected.\n");
  return status;
}

}  // namespace

ExitStatus RunCommand::execute() const {
  if (!outputs_file.empty()) check_output_path(outputs_file, model);
  const Inputs inputs(call, input_shapes(model));
  std::vector<Tensor> expected;
  for (const std::string& text : expected_outputs) expected.push_back(parse_literal(text));

  const std::optional<micro::Project> project = open_project(model, call);
  if (project && project->is_standalone() && call.input_values.empty() &&
      call.inputs_file.empty() && call.fill_mode.empty() && outputs_file.empty() &&
      expected.empty()) {
    watch_board(*project);
    return ExitStatus::Success;
  }
  const std::vector<NamedTensor> outputs = project ? run_on_board(*project, call.function, inputs)
                                                   : run_here(*this, inputs, expected.size());
  check_expected_count(expected.size(), outputs.size());
  if (!outputs_file.empty()) write_npz(outputs_file, outputs);
  const bool print_elements = outputs_file.empty() && expected.empty() && print_top == 0;
  for (const auto& [name, tensor] : outputs) {
    print_to(stdout, "{}: {}\n", printable(name),
             print_elements ? format_literal(tensor, kMaxPrintedElements) : format_type(tensor));
    if (print_top > 0) print_largest(tensor, print_top);
  }
  return expected.empty() ? ExitStatus::Success : compare(outputs, expected);
}

}  // namespace ingot::cli
