#include "generate/shares.hpp"

#include "nn/tracing.hpp"
#include "ops/collectives.hpp"

namespace ingot::generate {

Share::Share(const Mesh& mesh, int64_t size, int64_t unit) : count(size) {
  const int64_t units = size / unit;
  if (mesh.size == 1 || units < mesh.size) return;
  const auto start = [&](int rank) {
    return rank == mesh.size ? size : units * rank / mesh.size * unit;
  };
  first = start(mesh.rank);
  count = start(mesh.rank + 1) - first;
  is_whole = false;
}

Share Share::times(int64_t factor) const {
  Share other = *this;
  other.first *= factor;
  other.count *= factor;
  return other;
}

Share Share::after(int64_t offset) const {
  Share other = *this;
  other.first += offset;
  return other;
}

nn::Array stack_of_processes(const nn::Array& x, const Mesh& mesh) {
  const std::vector<int> ranks = sequence(0, mesh.size);
  return nn::wrap(stack_of_all(nn::value_of(x), {{ranks.begin(), ranks.end()}}, mesh.rank),
                  joined(nn::Tags{"process"}, x.shape().tags()));
}

}  // namespace ingot::generate
