#include "schedule/micro/slide.hpp"

#include "schedule/nest.hpp"

namespace ingot::schedule {

Kernel slide_kernel(const plan::Stream::Window& window, const Core& core) {
  constexpr int kMovesInRound = 4;
  Kernel kernel{.schedule = "slide", .tasks = 1};
  loops::Builder b(kernel.function);
  const loops::BufferId bytes = b.add_buffer({loops::Buffer::Space::Argument, DType::I8, 0});
  const int lanes = window.row_bytes % core.bytes_in_dot == 0 ? core.bytes_in_dot : 1;
  unrolled_loop(b, window.kept * window.row_bytes / lanes, kMovesInRound, [&](const Sym& i) {
    b.store({bytes, i * lanes},
            b.load({bytes, i * lanes + window.period * window.row_bytes}, {DType::I8, lanes}));
  });
  return kernel;
}

}  // namespace ingot::schedule
