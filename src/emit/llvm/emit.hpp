// From the loop IR to a library, with LLVM and lld. Nothing here exposes their headers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "emit/llvm/hasher.hpp"
#include "loops/program.hpp"
#include "target/machine.hpp"

namespace ingot::emit {

/// The bytes of an object file.
using Object = std::string;

/// Compiles the program's code, on several threads. The result doesn't depend on their count.
std::vector<Object> compile(const loops::Programs& programs, const Machine& machine);

/// The bytes that a file gives to these programs' weights. A section of them is never empty.
int64_t room_for_weights(const loops::Programs& programs);

/// An object that holds the description and any images of a GPU's code. It only reserves addresses
/// for the weights, or else says at what offset they lie in a file of their own.
Object data_object(const loops::Programs& programs, const Machine& machine,
                   std::string_view description, const std::vector<std::string>& images,
                   std::optional<int64_t> external_offset);

/// The object by which an artifact knows that file. The bytes are an `ExpectedWeights`.
Object expected_weights_object(std::string_view bytes, const Machine& machine);

/// What the runtime calls the one function that an artifact exports.
inline constexpr std::string_view kEntrySymbol = "embedded_entry";

using Operators = std::vector<std::shared_ptr<const loops::LinkedCode>>;

/// Links the objects with the runtime into a library that exports only `symbol`.
std::string link(std::vector<Object> objects, const Machine& machine, const std::string& symbol,
                 const Operators& operators);
/// The same into one object, for the user's own linker.
std::string link_relocatable(std::vector<Object> objects, const Machine& machine,
                             const Operators& operators);

/// A file without the weights in its middle, which pass through neither LLVM nor lld.
struct Frame {
  std::string before;
  int64_t weight_bytes = 0;
  std::string after;
};

/// Opens a gap in a linked library for the weights whose addresses its data objects reserved.
Frame frame_weights(std::string library);
/// The same for a relocatable object, which then exports only `symbol`.
Frame frame_object(std::string relocatable, const std::string& symbol);
/// A static library with that object alone.
Frame in_archive(Frame object, const std::string& symbol);

/// In the format that docs/web.md describes.
struct WebModule {
  Frame frame;
  /// Of its code and its weights. It holds a copy, by which its loader knows it.
  Digest digest;
};
WebModule link_web_module(std::vector<Object> objects, const Machine& machine,
                          std::string_view description, int64_t weight_bytes,
                          const Digest& of_weights, const Operators& operators);

/// As `data_object`, for Windows.
Object windows_data_object(const loops::Programs& programs, const Machine& machine,
                           std::string_view description);

struct WindowsLibrary {
  Frame dll;
  std::string import_library;
};
/// It imports each operator's symbol from a DLL of that name.
WindowsLibrary link_windows_library(std::vector<Object> objects, const std::string& file_name,
                                    const std::string& symbol, const Operators& operators);

inline constexpr std::string_view kArchiveMagic = "!<arch>\n";
std::string archive_member_header(std::string_view name, int64_t bytes);

}  // namespace ingot::emit
