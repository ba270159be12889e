#include "generate/network.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "base/vectors.hpp"
#include "generate/checkpoint_digest.hpp"
#include "generate/shares.hpp"
#include "generate/transformer.hpp"
#include "ingot/device.hpp"
#include "nn/tracing.hpp"
#include "ops/attention/paged_attention.hpp"
#include "platform/cached_compile.hpp"
#include "rewrite/weights/weight_inputs.hpp"

namespace ingot::generate {
namespace {

constexpr size_t kFirstCacheInput = std::size(Batch::kParts);
constexpr int64_t kContextsInCache = 4;
constexpr int64_t kBytesInCache = 1 << 30;

DType cache_type_for(const Checkpoint& model, const EngineOptions& options) {
  if (const auto type = options.cache_type) {
    if (!contains(std::array{DType::F32, DType::F16, DType::BF16, DType::F8E4M3FN}, *type))
      fail("the KV cache can't hold {}", *type);
    return *type;
  }
  const WeightNames& names = model.architecture.names;
  const nn::Array matrix = model.weights[names.layers][0][names.down].weight("weight");
  const bool is_exact = matrix.dtype() == DType::F32 && !matrix.state().blocks;
  return is_exact && options.platform.options.quantize.empty() ? DType::F32 : DType::F16;
}

/// The same on every process of a mesh.
int64_t pages_for(const Architecture& model, DType type, const EngineOptions& options) {
  int64_t tokens = options.cache_tokens;
  const int64_t bytes_of_token =
      2 * model.layers.size() * model.key_heads * model.head_size * size_of(type);
  if (tokens == 0)
    tokens =
        std::clamp(kBytesInCache / bytes_of_token, model.context, kContextsInCache * model.context);
  if (tokens < model.context || tokens > INT32_MAX)
    fail("the KV cache must hold from one context of {} tokens to 2^31, and not {}", model.context,
         tokens);
  const double bytes = 1.0 * tokens * bytes_of_token / options.platform.options.mesh.size;
  if (options.reserves_cache && options.platform.device() == "cpu" &&
      bytes > 1.0 * sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))
    fail("a KV cache of {} tokens takes {:.1f} GB, which is more than this machine has", tokens,
         bytes / 1e9);
  return (tokens + kPageTokens - 1) / kPageTokens;
}

std::shared_ptr<Module> compile_step(const Checkpoint& model, const EngineOptions& options) {
  const DType cache_type = cache_type_for(model, options);
  return nn::cached_compile(options.platform, digest_of(model, cache_type), [&] {
    return trace_step(model, cache_type, options.platform.options.mesh);
  });
}

Tensor vector_of(const Batch::Numbers& numbers) {
  return {DType::I32, {std::ssize(numbers)}, numbers.data(), nullptr};
}

}  // namespace

Network::Network(const Checkpoint& model, const EngineOptions& options)
    : mesh_(options.platform.options.mesh),
      pages_(pages_for(model.architecture, cache_type_for(model, options), options)),
      model_(compile_step(model, options), model.weights) {
  allocate_cache(options.reserves_cache);
  if (mesh_.size == 1) return;
  const auto of_first = [&](const nn::Array& x) {
    return slice(stack_of_processes(x, mesh_), 0, 0, 1);
  };
  const nn::Platform on_host{.options = {.mesh = mesh_}, .module = {.threads = 1}};
  broadcast_ = on_host.load({of_first, {nn::Shape(DType::I32, {{"number", "count"}})}});
}

Network::~Network() {
  if (!broadcast_ || mesh_.rank > 0) return;
  try {
    Batch none;
    share(none);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): mpirun then ends the others.
  }
}

void Network::allocate_cache(bool is_reserved) {
  for (const TensorInfo& input : model_.inputs().subspan(kFirstCacheInput)) {
    std::vector<int64_t> shape = input.shape;
    shape[0] = pages_;
    const size_t bytes = Tensor(input.dtype, shape, nullptr, nullptr).byte_size();
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
      fail("there is not enough memory for the KV cache; use a shorter context");
    const Tensor pages(input.dtype, shape, memory,
                       {memory, [bytes](void* x) { munmap(x, bytes); }});
    // A short text shouldn't wait for a large page of each layer to be cleared.
    const size_t small = is_reserved ? 0 : std::min<size_t>(bytes, 256 << 10);
    madvise(static_cast<char*>(memory) + small, bytes - small, MADV_HUGEPAGE);
    if (model_.module().device() == DeviceKind::Cuda) {
      cache_.push_back(to_device(pages, DeviceKind::Cuda));
      continue;
    }
    if (is_reserved) std::ranges::fill(pages.bytes(), std::byte());
    cache_.push_back(pages);
  }
}

int64_t Network::vocabulary_size() const { return model_.module().function().outputs[0].shape[1]; }

size_t Network::packed_bytes() const {
  size_t bytes = 0;
  for (const TensorInfo& x : model_.module().function().inputs) {
    if (x.name.starts_with(kPackedPrefix))
      bytes += Tensor(x.dtype, x.shape, nullptr, nullptr).byte_size();
  }
  return bytes;
}

Tensor Network::run(Batch& batch) {
  if (broadcast_ && mesh_.rank == 0) share(batch);
  return model_(joined(
      transformed(Batch::kParts, [&](auto part) { return vector_of(batch.*part); }), cache_))[0];
}

void Network::follow() {
  if (mesh_.rank == 0) fail("only the other processes of a mesh follow the first");
  for (Batch batch; share(batch), !batch.tokens.empty();) run(batch);
}

void Network::share(Batch::Numbers& numbers) {
  if (numbers.empty()) return;
  std::ranges::copy((*broadcast_)({vector_of(numbers)})[0].elements<int32_t>(), numbers.begin());
}

void Network::share(Batch& batch) {
  Batch::Numbers sizes =
      transformed(Batch::kParts, [&](auto part) -> int32_t { return (batch.*part).size(); });
  share(sizes);
  for (int i = 0; const auto part : Batch::kParts) {
    (batch.*part).resize(sizes[i++]);
    share(batch.*part);
  }
}

}  // namespace ingot::generate
