#include "driver/weight_stream.hpp"

#include <malloc.h>

namespace ingot {
namespace {

/// The C library keeps what is freed in the middle of its heap, until it is asked to return it.
constexpr int64_t kBytesBetweenTrims = 32 << 20;

/// Gets a weight that has been written, and its offset among the weights. Returns what replaces it.
using ReplaceWeight = std::function<Tensor(const Tensor&, int64_t offset)>;

void stream_and_replace(Executable::State& state, const ByteSink& write,
                        const ReplaceWeight& replace) {
  int64_t written = 0;
  const auto pad_to = [&](int64_t offset) {
    if (offset > written) write(std::string(offset - written, '\0'));
    written = offset;
  };
  for (Variant& variant : state.variants) {
    const int64_t end = written + emit::room_for_weights(variant.programs);
    for (int64_t start = written; loops::Program& program : variant.programs) {
      for (auto& [offset, kept] : program.weights) {
        std::unique_lock lock(state.weights_mutex);
        const Tensor weight = kept;
        lock.unlock();
        pad_to(start + offset);
        write({static_cast<const char*>(weight.data()), weight.byte_size()});
        written += weight.byte_size();
        if (!replace) continue;
        lock.lock();
        kept = replace(weight, start + offset);
      }
      start += program.weight_bytes;
    }
    pad_to(end);
  }
}

}  // namespace

void stream_weights(Executable::State& state, const ByteSink& write) {
  stream_and_replace(state, write, {});
}

void stream_file(const emit::Frame& frame, Executable::State& state, const ByteSink& write) {
  write(frame.before);
  if (frame.weight_bytes > 0) stream_weights(state, write);
  write(frame.after);
}

void move_to_file(const emit::Frame& frame, Executable::State& state, ScratchFile& file) {
  file.write(frame.before);
  if (frame.weight_bytes > 0) {
    std::error_code error;
    resize_file(file.path(), frame.before.size() + frame.weight_bytes, error);
    if (error) fail("can't make a temporary file for the weights: {}", error.message());
    const auto mapping = std::make_shared<const MappedFile>(file.path());
    const std::byte* weights = mapping->bytes().data() + frame.before.size();
    int64_t trimmed = 0;
    stream_and_replace(
        state, [&](std::string_view bytes) { file.write(bytes); },
        [&](const Tensor& weight, int64_t offset) {
          if (offset - trimmed >= kBytesBetweenTrims) {
            malloc_trim(0);
            trimmed = offset;
          }
          return Tensor(weight.dtype(), weight.shape(), weights + offset, mapping);
        });
  }
  file.write(frame.after);
}

emit::Digest digest_of_weights(Executable::State& state) {
  emit::Hasher hasher;
  stream_weights(state,
                 [&](std::string_view piece) { hasher.extend(std::as_bytes(std::span(piece))); });
  return hasher.digest();
}

}  // namespace ingot
