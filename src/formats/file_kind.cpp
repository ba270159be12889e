#include "formats/file_kind.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.hpp"

namespace ingot {
namespace {

using namespace std::string_view_literals;

struct Magic {
  size_t offset;
  std::string_view bytes;
  FileKind kind;
};

constexpr std::string_view kDecompress = "decompress it first";
constexpr std::string_view kExport = "export the model to ONNX";
constexpr FileKind kUtf16{"text in UTF-16", "save it as UTF-8"};
constexpr FileKind kPickle{"a Python pickle, such as an old PyTorch checkpoint", kExport};
constexpr FileKind kWebPage{"a web page in HTML", "download the file itself, and not its page"};
constexpr FileKind kExportedProgram{
    "a program of torch.export",
    "in Python, run ingot.compile(torch.export.load(FILE)).export_library(\"model.so\")"};
constexpr FileKind kJaxExported{
    "a serialized jax.export.Exported",
    "get its text with `python -c \"import jax, sys; print(jax.export.deserialize(bytearray("
    "sys.stdin.buffer.read())).mlir_module())\" < FILE > model.mlir`"};

// A safetensors file starts with any number, so those with a mark further on come first.
constexpr auto kMagics = std::to_array<Magic>({
    {30,
     "module.fb",
     {"a module that IREE has compiled", "compile its .mlir file with `ingot compile`"}},
    {4,
     "ORTM",
     {"a model in ONNX Runtime's own .ort format", "give the .onnx that it was made from"}},
    {4, "ET12", {"an ExecuTorch program", kExport}},
    {4,
     "\0\0\0\0{\""sv,
     {"a safetensors file, which holds only weights",
      "export the model to ONNX, or write it with ingot.nn"}},
    {0,
     "version https://git-lfs",
     {"a Git LFS pointer", "fetch the file itself with `git lfs pull`"}},
    {0, "\x1f\x8b", {"compressed with gzip", "decompress it first, as with `gunzip`"}},
    {0, "BZh", {"compressed with bzip2", kDecompress}},
    {0,
     "\xfd"
     "7zXZ",
     {"compressed with xz", kDecompress}},
    {0, "\x28\xb5\x2f\xfd", {"compressed with Zstandard", kDecompress}},
    {0, "7z\xbc\xaf", {"a 7z archive", "unpack it first"}},
    {0,
     "PK\x03\x04",
     {"a zip archive, such as a PyTorch checkpoint, a Keras model or an .npz",
      "unpack it, or export the model to ONNX"}},
    {257,
     "ustar",
     {"a tar archive",
      "unpack it, or if it is compiled firmware, give it to `ingot micro create-project`"}},
    {0,
     "\0asm"sv,
     {"a WebAssembly module", "load it from JavaScript, or give the model that it was made from"}},
    {0, "MZ", {"a library for Windows", "load it there, or give the model that it was made from"}},
    {0,
     "IRPA",
     {"an archive of parameters", "give its module of MLIR, and this file with --parameters"}},
    {0, "GGUF", {"a GGUF file", "give it to `ingot generate`, `chat` or `serve`"}},
    {0, "\x89HDF", {"an HDF5 file, such as a Keras model", "convert the model to TFLite or ONNX"}},
    {0, "\x93NUMPY", {"a NumPy array", "an input goes after --input, as @FILE"}},
    {0, "\x80\x02", kPickle},
    {0, "\x80\x03", kPickle},
    {0, "\x80\x04", kPickle},
    {0, "\x80\x05", kPickle},
    {0, "\xff\xfe", kUtf16},
    {0, "\xfe\xff", kUtf16},
});

bool is_web_page(std::string_view text) {
  text = trimmed(without_byte_order_mark(text));
  const auto starts_with = [&](std::string_view tag) {
    return std::ranges::equal(text.substr(0, tag.size()), tag, {},
                              [](unsigned char c) { return std::tolower(c); });
  };
  return starts_with("<!doctype html") || starts_with("<html");
}

/// A zip archive lists its files at its end, and PyTorch writes this one among the last.
bool is_exported_program(std::string_view content) {
  const std::string_view end = content.substr(std::max<size_t>(content.size(), 4096) - 4096);
  return content.starts_with("PK\x03\x04") && end.find("/archive_format") != end.npos;
}

/// A flatbuffer without a mark of its own, which has StableHLO's bytecode near its start.
bool is_jax_exported(std::string_view content) {
  if (content.size() < 8 || content.substr(1, 3) != "\0\0\0"sv) return false;
  const std::string_view start = content.substr(0, 1 << 20);
  const size_t bytecode = start.find("ML\xefR");
  return bytecode != start.npos && start.find("StableHLO_v", bytecode) == bytecode + 5;
}

}  // namespace

std::optional<FileKind> other_kind_of(std::string_view content) {
  if (is_exported_program(content)) return kExportedProgram;
  if (is_jax_exported(content)) return kJaxExported;
  for (const auto& [offset, bytes, kind] : kMagics) {
    if (offset < content.size() && content.substr(offset).starts_with(bytes)) return kind;
  }
  return is_web_page(content) ? std::optional(kWebPage) : std::nullopt;
}

}  // namespace ingot
