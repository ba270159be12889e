#include "fuzz/readers.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/check.hpp"
#include "formats/gguf.hpp"
#include "formats/input_shapes.hpp"
#include "formats/irpa.hpp"
#include "formats/literal.hpp"
#include "formats/npy.hpp"
#include "formats/npz.hpp"
#include "formats/parameters.hpp"
#include "formats/safetensors.hpp"
#include "import/mlir/import.hpp"
#include "import/onnx/declarations.hpp"
#include "import/onnx/import.hpp"
#include "import/tflite/import.hpp"
#include "micro/archive/archive.hpp"
#include "micro/boards/board_format.hpp"
#include "micro/boards/board_header.hpp"
#include "micro/device/frames.hpp"

namespace ingot::test {
namespace {

std::span<const std::byte> bytes_of(std::string_view text) { return as_bytes(std::span(text)); }

/// Valid until the next.
std::string as_file(std::string_view bytes) {
  static const int file = memfd_create("input", 0);
  invariant(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == bytes.size(),
            "the input fits in memory");
  return fmt::format("/proc/self/fd/{}", file);
}

void read_as_onnx(std::string_view bytes) {
  onnx::external_locations(onnx::read_model(bytes_of(bytes)));
  ScalesByName scales;
  onnx::import_model(bytes_of(bytes), nullptr, {}, &scales);
  onnx::read_declarations(onnx::read_model(bytes_of(bytes)));
}

void read_as_tflite(std::string_view bytes) {
  const tflite::Model model = tflite::read_model(bytes_of(bytes));
  tflite::import_model(model, nullptr, {});
  tflite::read_declarations(model);
  const std::string written = tflite::write_model(model);
  tflite::import_model(tflite::read_model(bytes_of(written)), nullptr, {});
}

void read_as_mlir(std::string_view bytes) {
  const mlir::File file(bytes_of(bytes));
  file.import({});
  file.declarations();
}

void read_as_numpy(std::string_view bytes) {
  const auto type_of_bytes = [](const auto&...) { return DType::F8E5M2; };
  if (!looks_like_npy(bytes_of(bytes))) {
    // Half of the files are read as samples are.
    if (bytes.size() % 2 == 0) return void(read_npz(as_file(bytes), type_of_bytes));
    for (const NpzSlices& array : open_npz(as_file(bytes))) {
      for (int64_t i = 0; i < array.count; ++i) array.read(i);
    }
    return;
  }
  const Tensor tensor = decode_npy(bytes_of(bytes), type_of_bytes);
  invariant(decode_npy(bytes_of(encode_npy(tensor)), type_of_bytes).shape() == tensor.shape(),
            "an array reads back");
}

void read_as_safetensors(std::string_view bytes) {
  for (const NamedTensor& x : read_safetensors(as_file(bytes))) encode_npy(x.tensor);
}

void read_as_irpa(std::string_view bytes) {
  constexpr uint64_t kLongestSplat = 1 << 12;
  const auto entries = read_irpa(bytes_of(bytes));
  const ParameterStore parameters({{"", as_file(bytes)}});
  for (const auto& [name, entry] : entries) {
    for (const DType type : {DType::Bool, DType::U4, DType::F32}) {
      if (entry.length > kLongestSplat || entry.length % size_of(type) != 0) continue;
      const int64_t count = type == DType::U4 ? 2 * entry.length : entry.length / size_of(type);
      encode_npy(parameters.find("", std::string(name), type, {count}));
    }
  }
}

void read_as_gguf(std::string_view bytes) {
  for (const auto& [name, x] : read_gguf(as_file(bytes), bytes.size() % 2 == 0).tensors)
    encode_npy(x.stored);
}

void read_as_values(std::string_view text) {
  if (text.find(":[") != std::string_view::npos) return void(parse_input_shapes(text));
  if (text.find('@') != std::string_view::npos) fail("that would read one of this machine's files");
  // One element may be repeated to fill all memory, as the user asks.
  const std::string_view type = text.substr(0, text.find('='));
  if (std::ranges::count_if(type, [](unsigned char c) { return std::isdigit(c); }) > 8)
    fail("that may be too large to try");
  const Tensor tensor = parse_literal(text);
  if (tensor.size() == 0 || tensor.size() > 1000) return;
  invariant(format_literal(parse_literal(format_literal(tensor))) == format_literal(tensor),
            "a value reads back");
}

/// Nothing in the file can add a line or a comment to the C that is written for it.
void read_as_board(std::string_view text) {
  const std::string header = micro::board_header(micro::read_board_file(text), true);
  const std::string macros = header.substr(header.find("*/\n") + 2);
  invariant(macros.find_first_of("/*;\"\\") == std::string::npos,
            "a board's header has only numbers");
}

/// Whatever noise came before it, a whole frame gets through.
void read_as_frames(std::string_view noise) {
  const std::string message(noise.substr(0, 1000));
  micro::FrameReader reader;
  std::optional<std::string> last;
  for (const char byte : std::string(noise) + micro::frame(message)) last = reader.take(byte);
  invariant(last == message, "a frame reads back");
}

/// A tar's checksums would keep most changes from its metadata, so that is also read alone.
void read_as_archive(std::string_view bytes) {
  (bytes.starts_with('{') ? micro::Interface::read(bytes) : micro::Archive(bytes).interface)
      .symbols();
}

}  // namespace

const std::map<std::string, Reader>& all_readers() {
  static const std::map<std::string, Reader> readers{{"onnx", read_as_onnx},
                                                     {"tflite", read_as_tflite},
                                                     {"mlir", read_as_mlir},
                                                     {"numpy", read_as_numpy},
                                                     {"safetensors", read_as_safetensors},
                                                     {"irpa", read_as_irpa},
                                                     {"values", read_as_values},
                                                     {"frames", read_as_frames},
                                                     {"boards", read_as_board},
                                                     {"archive", read_as_archive},
                                                     {"gguf", read_as_gguf}};
  return readers;
}

bool is_read(Reader reader, std::string_view bytes) {
  try {
    reader(bytes);
    return true;
  } catch (const UserError&) {
    return false;
  }
}

}  // namespace ingot::test
