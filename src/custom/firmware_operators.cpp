#include "custom/firmware_operators.hpp"

#include "base/c_text.hpp"
#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "custom/firmware_trial.hpp"
#include "custom/operator_sources.hpp"
#include "emit/c/expressions.hpp"
#include "emit/c/firmware.hpp"
#include "emit/llvm/bundled.hpp"

namespace ingot {
namespace {

using Texts = std::map<std::string, std::string>;

constexpr const char* kStandardLibrary =
#include "standard.hpp.inc"
    ;
constexpr const char* kOperatorHeader =
#include "operator.hpp.inc"
    ;

/// The operator's header has included these, or stands in for them.
constexpr auto kCoveredHeaders = std::to_array<std::string_view>(
    {"ingot/op.hpp", "algorithm", "cfloat", "climits", "cmath", "cstddef", "cstdint", "cstdlib",
     "cstring", "initializer_list", "stdexcept", "string", "vector"});

constexpr std::string_view kOperatorPrelude =
    R"(/* Written by Ingot, for each source of one library of operators. */
#pragma once

/* A board must round as the machine that trained the model did. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#elif defined(__FP_FAST_FMAF)
#pragma GCC optimize("fp-contract=off")
#endif

#define INGOT_FIRMWARE 1
#define INGOT_LIBRARY {0}
#ifndef NDEBUG
#define NDEBUG
#endif
{1}
#include "{2}_abi.h"
#ifdef __cplusplus
#include "{2}_op.h"
#endif
)";

Texts shared_headers(const std::string& prefix) {
  constexpr std::string_view kInclude = "#include \"abi.h\"\n";
  std::string abi =
      fmt::format("{}\n{}", emit::bundled::abi_header(), emit::bundled::op_abi_header());
  abi.erase(abi.find(kInclude), kInclude.size());
  return {{prefix + "_abi.h", abi},
          {prefix + "_op.h", fmt::format("#pragma once\n\n{}\n{}\n{}", kStandardLibrary,
                                         emit::bundled::op_dtype_header(), kOperatorHeader)}};
}

/// A flag such as -DSIZE=4 as a line of C.
std::string as_directive(const std::string& flag) {
  const size_t equals = std::min(flag.find('='), flag.size());
  const std::string name = flag.substr(2, equals - 2);
  std::string removal = fmt::format("#undef {}\n", name.substr(0, name.find('(')));
  if (flag.starts_with("-U")) return removal;
  const std::string value = equals < flag.size() ? flag.substr(equals + 1) : "1";
  return fmt::format("{}#define {} {}\n", removal, name, value.substr(0, value.find('\n')));
}

/// One library's part of the firmware.
class FirmwareLibrary {
 public:
  FirmwareLibrary(const loops::LinkedCode& code, std::string prefix, int position)
      : code_(code),
        sources_(OperatorSources::from_record(code.sources)),
        prefix_(std::move(prefix)),
        own_prefix_(fmt::format("{}_ops{}", prefix_, position)) {}

  /// `calls` has the count of each operator's tensors.
  Texts files_for(const std::map<std::string, int>& calls) {
    Texts files = shared_headers(prefix_);
    for (size_t i = 0; i < sources_.files.size(); ++i) files[name_of(i)] = copy_of(i);
    std::string entries = "/* Written by Ingot: what the model calls. */\n" + start_of_source();
    std::vector<std::string> symbols;
    for (const auto& [name, count] : calls) {
      symbols.push_back(emit::c::operator_symbol(prefix_, name));
      entries += has_definitions_ ? call_of_definition(symbols.back(), name, count)
                                  : call_of_table(symbols.back(), name);
    }
    files[own_prefix_ + (has_definitions_ ? ".cpp" : ".c")] = entries;
    files[own_prefix_ + ".h"] = prelude({});
    files[own_prefix_ + ".h"] = prelude(try_as_firmware(files, symbols));
    return files;
  }

 private:
  /// Whatever is included ends in .h, so that no build compiles it alone.
  std::string name_of(size_t file) const {
    const std::filesystem::path& path = sources_.files[file].path;
    if (path.extension() == ".cu")
      fail("{} is CUDA; put the operators for a board into a library of their own",
           quote(path.string()));
    return fmt::format("{}_{}_{}{}", own_prefix_, file, c_name(path.stem()),
                       file >= sources_.source_count ? ".h"
                       : path.extension() == ".c"    ? ".c"
                                                     : ".cpp");
  }

  std::string start_of_source() const { return fmt::format("#include \"{}.h\"\n", own_prefix_); }

  std::string prelude(const std::set<std::string>& linkable) const {
    std::string macros =
        fmt::to_string(fmt::join(transformed(sources_.definitions, as_directive), ""));
    macros += "\n/* Another model may have the same operators. */\n";
    for (const std::string& name : linkable) {
      if (!name.starts_with(own_prefix_) && !name.starts_with(prefix_ + "_op_"))
        macros += fmt::format("#define {0} {1}_{0}\n", name, own_prefix_);
    }
    return fmt::format(kOperatorPrelude, own_prefix_, macros, prefix_);
  }

  /// Its #includes name the files as they lie in the archive. Its lines keep their numbers.
  std::string copy_of(size_t position) {
    const OperatorSources::File& file = sources_.files[position];
    const std::string own_name = emit::c::quoted(file.path.filename().string());
    std::string text = position < sources_.source_count ? start_of_source() : "";
    text += fmt::format("#line 1 {}\n", own_name);
    for (int number = 0; const std::string_view line : lines_with_ends(file.text)) {
      ++number;
      const auto included = sources_.included_by(file, line);
      if (!included) {
        text += line;
        continue;
      }
      // A comment may start on the line, and go on below it.
      const std::string_view rest =
          line.substr(line.find_first_of("<\"") + included->name.size() + 2);
      has_definitions_ |= included->name == "ingot/op.hpp";
      if (included->file) {
        text += fmt::format("#include \"{}\"", name_of(*included->file));
      } else if (!included->name.starts_with("ingot/") &&
                 !contains(kCoveredHeaders, included->name)) {
        text += fmt::format(
            "#pragma push_macro(\"throw\")\n#undef throw\n{}\n#pragma pop_macro(\"throw\")\n#line "
            "{}\n",
            line.substr(0, line.size() - rest.size()), number);
      }
      text += rest;
    }
    return text + "\n";
  }

  std::string call_of_definition(const std::string& symbol, const std::string& name,
                                 int tensor_count) const {
    const auto& [input_count, attributes] = code_.operators.at(name);
    std::string names;
    for (const std::string& attribute : attributes) names += emit::c::quoted(attribute) + ", ";
    return fmt::format(R"(
extern "C" const ingot::op::Definition {0}_is_{1};
extern "C" int {2}(const IngotTensor* tensors) {{
  static const char* const names[] = {{{3}nullptr}};
  return {0}_is_{1}.run({{{{{4}, {5}, {6}, names}}, tensors}});
}}
)",
                       own_prefix_, c_name(name), symbol, names, input_count, attributes.size(),
                       tensor_count - input_count - attributes.size());
  }

  static std::string call_of_table(const std::string& symbol, const std::string& name) {
    return fmt::format(R"(
int {}(const IngotTensor* tensors) {{
  char error[INGOT_OP_ERROR_BYTES];
  return ingot_operators()->run({}, tensors, NULL, error) != 0;
}}
)",
                       symbol, emit::c::quoted(name));
  }

  const loops::LinkedCode& code_;
  OperatorSources sources_;
  std::string prefix_;
  std::string own_prefix_;
  /// It is written with op.hpp, and not as a table of op_abi.h.
  bool has_definitions_ = false;
};

}  // namespace

Texts operators_for_firmware(const loops::Programs& programs, const std::string& prefix,
                             bool is_for_avr) {
  Texts files;
  for (int position = 0; const auto& code : linked_code(programs)) {
    std::map<std::string, int> calls;
    for (const loops::Invoke* invoke : emit::c::invocations(programs)) {
      if (invoke->symbol == code->symbol) calls[invoke->name] = invoke->tensors.size();
    }
    const auto names = transformed(calls, [](const auto& x) { return quote(x.first); });
    with_context(
        [&] {
          return fmt::format("the operator {} can't be in firmware", fmt::join(names, " or "));
        },
        [&] {
          if (code->sources.empty())
            fail(
                "firmware needs its source, and its library holds only machine code; build the "
                "library again with this Ingot, or give its sources in its place");
          Texts own = FirmwareLibrary(*code, prefix, position++).files_for(calls);
          if (is_for_avr &&
              std::ranges::any_of(own, [](const auto& x) { return x.first.ends_with(".cpp"); }))
            fail(
                "it is in C++, and an AVR's compiler lacks C++17; write it in C, or as a kernel in "
                "Python");
          files.merge(own);
        });
  }
  return files;
}

}  // namespace ingot
