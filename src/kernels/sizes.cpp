#include "kernels/sizes.hpp"

#include "base/check.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"

namespace ingot::kernels {

Shape dims_from(const Definition& kernel, std::span<const int> numbers,
                std::span<const Shape> given) {
  Shape sizes, values;
  for (size_t i = 0; i < numbers.size(); ++i) {
    sizes = joined(sizes, kernel.buffers[numbers[i]].type.shape);
    values = joined(values, given[i]);
  }
  Shape told, found;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (!contains(kernel.dims, sizes[i]) || contains(told, sizes[i])) continue;
    told.push_back(sizes[i]);
    found.push_back(values[i]);
  }
  for (size_t round = 0; round < kernel.dims.size(); ++round) {
    for (size_t i = 0; i < sizes.size(); ++i) {
      Shape unknown = variables(sizes[i]);
      std::erase_if(unknown, [&](const Sym& dim) { return contains(told, dim); });
      if (unknown.size() != 1) continue;
      const int64_t factor = slope(sizes[i], unknown[0]).value_or(0).constant().value_or(0);
      if (factor == 0) continue;
      const Sym excess =
          values[i] - substitute(sizes[i] - factor * unknown[0], bind_all(told, found));
      found.push_back(max(factor > 0 ? excess / factor : -excess / -factor, 0));
      told.push_back(unknown[0]);
    }
  }
  for (const Sym& dim : kernel.dims) {
    if (!contains(told, dim)) fail("no input tells the size {}", quote(dim.str()));
  }
  return substitute(kernel.dims, bind_all(told, found));
}

std::vector<Shape> argument_shapes(const Definition& kernel) {
  return transformed(part(kernel.buffers, 0, kernel.argument_count), [&](const Buffer& argument) {
    return transformed(argument.type.shape, [&](const Sym& size) {
      return size.constant() || contains(kernel.dims, size) ? size : Sym::dim(size.str());
    });
  });
}

}  // namespace ingot::kernels
