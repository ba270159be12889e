// A compiled transformer with its weights and the memory of its KV cache.
#pragma once

#include "generate/architecture.hpp"
#include "generate/batch.hpp"
#include "ingot/generate.hpp"

namespace ingot::generate {

class Network {
 public:
  Network(const Checkpoint& model, const EngineOptions& options);
  /// Lets the other processes of a mesh go.
  ~Network();
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  int64_t pages() const { return pages_; }
  int64_t vocabulary_size() const;
  size_t packed_bytes() const;

  /// float32 [wanted, vocabulary].
  Tensor run(Batch& batch);
  /// Runs the batches of the mesh's first process.
  void follow();

 private:
  void allocate_cache(bool is_reserved);
  /// All processes end up with the first one's.
  void share(Batch& batch);
  void share(Batch::Numbers& numbers);

  Mesh mesh_;
  int64_t pages_;
  nn::Model model_;
  std::optional<nn::Model> broadcast_;
  std::vector<Tensor> cache_;
};

}  // namespace ingot::generate
