#include <cstdlib>

#include "ingot/compile.hpp"

namespace ingot {

// MPI itself is started only by the first exchange, which checks these numbers.
Mesh Mesh::world() {
  const char* size = getenv("OMPI_COMM_WORLD_SIZE");
  const char* rank = getenv("OMPI_COMM_WORLD_RANK");
  return size && rank ? Mesh{std::stoi(size), std::stoi(rank)} : Mesh();
}

}  // namespace ingot
