#include "base/vectors.hpp"
#include "cli/console.hpp"
#include "cli/report/verify_report.hpp"

namespace ingot::cli {
namespace {

using verify::Difference;

constexpr size_t kListedItems = 5;

std::string first_few(const std::vector<std::string>& items, std::string_view separator = ", ") {
  const std::string text = fmt::to_string(fmt::join(part(items, 0, kListedItems), separator));
  return items.size() <= kListedItems
             ? text
             : fmt::format("{}{}and {} more", text, separator, items.size() - kListedItems);
}

std::string line(std::string_view label, const std::string& text) {
  return fmt::format("  {:<11}{}\n", label, text);
}

/// `whose` names what is compared with the interpreter.
std::string difference_lines(const Difference& difference, std::string_view label,
                             std::string_view whose) {
  const auto& [tensor, node, actual_type, expected_type, count, worst] = difference;
  if (!worst) {
    return line(label, fmt::format("{} is {} in {}, and {} in the interpreter", quote(tensor),
                                   actual_type, whose, expected_type));
  }
  const std::string exact =
      worst->in_float64 ? fmt::format(", float64 {:.9g}", worst->in_float64->to_double()) : "";
  return line(label,
              fmt::format("{} ({}) differs in {} of {}", quote(tensor), expected_type, count,
                          count_of(product(expected_type.shape).constant_term(), "element"))) +
         line("",
              fmt::format("at [{}] {} has {}, the interpreter {}{}", fmt::join(worst->index, ","),
                          whose, worst->actual, worst->expected, exact));
}

std::string failure_lines(const verify::Failure& failure, std::string_view label,
                          std::string_view whose = "the compiled model") {
  return failure.difference ? difference_lines(*failure.difference, label, whose)
                            : line(label, "it stops: " + failure.error);
}

std::string culprit_text(const verify::Culprit& culprit) {
  if (!culprit.pass.empty()) return "the pass " + quote(culprit.pass);
  if (culprit.schedule.empty()) return "the lowering to loops";
  return "the schedule " + quote(culprit.schedule) +
         (culprit.kernel ? fmt::format(", in kernel k{}", *culprit.kernel) : "");
}

std::string fault_text(const verify::Report& report, const std::string& replay) {
  std::string text =
      "The compiled model differs from the interpreter, by more than rounding explains.\n";
  text += failure_lines(*report.failure, "output");
  if (!report.fault)
    return text + "It did not fail again, so the cause may be a race; try --threads 1.\n";
  const verify::Fault& fault = *report.fault;
  text += fmt::format("\nThe fault starts at {}.\n", fault.node);
  text += line("cause", culprit_text(fault.culprit));
  text +=
      line("fails with", first_few(transformed(fault.nodes, std::mem_fn(&Origin::str))) +
                             (fault.needs_open_sizes ? ", if sizes are chosen at run time" : ""));
  text += failure_lines(fault.failure, "there");
  return text + "\nThis is a bug in Ingot. " +
         (replay.empty()
              ? "--reproducer DIR writes a small model to report it with.\n"
              : fmt::format("Please report it with the reproducer:\n  {}\n", printable(replay)));
}

std::string outputs_text(const verify::Report& report) {
  std::string text;
  for (const auto& [name, type, compiled, interpreted] : report.outputs) {
    text += fmt::format("  {}: {}", printable(name), type);
    if (compiled && interpreted) {
      text += *compiled + *interpreted == 0
                  ? ", the same as in float64"
                  : fmt::format(", relative error from float64 {:.1e} (the interpreter's {:.1e})",
                                *compiled, *interpreted);
    }
    text += '\n';
  }
  return text;
}

std::string board_text(const verify::Report& report) {
  const verify::Layers& layers = *report.layers;
  const std::string board =
      fmt::format("The {}{}", layers.is_emulated ? "emulated " : "", printable(layers.board));
  if (report.agrees()) {
    const int others = layers.count - layers.agreeing;
    return fmt::format(
        "{} agrees with the interpreter, in its outputs and in every step that can be "
        "compared.\n{}{}",
        board,
        line("steps", others == 0 ? fmt::format("all {} compared", layers.count)
                                  : fmt::format("{} compared; {} in loops or branches, or only "
                                                "moving rows, checked through later results",
                                                layers.agreeing, others)),
        outputs_text(report));
  }
  std::string text = board + " differs from the interpreter, by more than rounding explains.\n";
  text += report.failure ? failure_lines(*report.failure, "output", "the board")
                         : line("output", "these inputs hide the fault from the outputs");
  const std::string unchecked =
      layers.unchecked.empty()
          ? ""
          : line("or before", first_few(transformed(layers.unchecked, std::mem_fn(&Origin::str))) +
                                  ", in steps that can't be compared");
  if (!report.fault)
    return text + fmt::format("\nThe fault comes after {} that agree{}.\n{}",
                              count_of(layers.agreeing, "step"), layers.agreeing == 1 ? "s" : "",
                              unchecked);
  const verify::Fault& fault = *report.fault;
  text += fmt::format("\nThe fault starts at {}.\n", fault.node);
  text +=
      line("step", fmt::format("{}, with {}", *layers.first_wrong, culprit_text(fault.culprit)));
  text += line("covers", first_few(transformed(fault.nodes, std::mem_fn(&Origin::str))));
  return text + failure_lines(fault.failure, "there", "the board") + unchecked;
}

std::string rounding_text(const verify::Rounding& rounding) {
  const std::string start = fmt::format(
      "\nRounding, and no fault, takes {} away from a float64 run.\n  ", quote(rounding.output));
  using enum verify::Rounding::Cause;
  switch (rounding.cause) {
    case NearTie:
      return start + fmt::format("A near tie at {} can fall either way.\n", rounding.node);
    case Magnification:
      return start + fmt::format("The error grows about {:.0f} times at {}.\n", rounding.gain,
                                 rounding.node);
    default:
      return start + fmt::format("The error builds up over many nodes, and grows most at {}.\n",
                                 rounding.node);
  }
}

std::string non_finite_text(const std::optional<verify::NonFinite>& found, std::string_view what) {
  if (!found) return "";
  const std::string source =
      found->node ? fmt::format("is made by {}, in", *found->node) : "is given, in";
  return fmt::format(
      "\n{}: the first {} {} {}. {}\n", found->reaches_output ? "Warning" : "Note", what, source,
      quote(found->tensor),
      found->reaches_output ? "It leads to an output that isn't finite." : "It reaches no output.");
}

std::string activations_text(const verify::ActivationReport& report) {
  std::string text =
      fmt::format("\nActivations: {} of {} matched a tensor of the model.\n", report.matched,
                  count_of(report.matched + report.unmatched.size(), "name"));
  if (!report.unmatched.empty())
    text += line("unmatched", first_few(transformed(report.unmatched, quote)));
  if (!report.drawn.empty())
    text += line("drawn", first_few(transformed(report.drawn, quote)) + ", taken as they are");
  if (!report.mismatches.empty()) {
    const auto mismatch = [](const verify::ActivationReport::Mismatch& x) {
      return fmt::format("{} is {} in the file, and {} in the model", quote(x.tensor), x.in_file,
                         x.in_model);
    };
    text +=
        line("mismatch", first_few(transformed(report.mismatches, mismatch), "\n             "));
  }
  if (!report.first) return text + "Their values agree with the interpreter's.\n";
  const Difference& first = *report.first;
  return text +
         fmt::format("The first that differs is {}, {}; {} before it agree{}.\n",
                     quote(first.tensor),
                     first.node ? "from " + first.node->str() : "which is given to the model",
                     report.agreeing, report.agreeing == 1 ? "s" : "") +
         difference_lines(first, "tensor", "the file");
}

}  // namespace

std::string report_as_text(const verify::Report& report, const std::string& replay) {
  if (report.layers) return board_text(report);
  std::string text =
      report.failure ? fault_text(report, replay)
                     : "The compiled model agrees with the interpreter.\n" + outputs_text(report);
  if (report.rounding) text += rounding_text(*report.rounding);
  text +=
      non_finite_text(report.first_nan, "NaN") + non_finite_text(report.first_infinity, "infinity");
  if (!report.specialized.empty()) {
    text += fmt::format("\nNote: the model was compiled for the given values of {}.\n",
                        first_few(transformed(report.specialized, quote)));
  }
  return report.activations ? text + activations_text(*report.activations) : text;
}

}  // namespace ingot::cli
