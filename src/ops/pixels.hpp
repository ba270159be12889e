// Reading an image at positions that come from data.
#pragma once

#include "base/vectors.hpp"
#include "graph/builder.hpp"

namespace ingot {

/// An image [batch, channels, spatial...], laid out for gathers. With enough channels they come
/// last, so that one position gives a whole vector.
class Pixels {
 public:
  explicit Pixels(Value image)
      : has_channels_last_(estimate(image.dim(1)) >= kFewestChannelsLast),
        data_(has_channels_last_ ? stored(move_axis(image, 1, -1)) : image) {}

  /// The same pixels, in another graph.
  Pixels with_data(Value data) const {
    Pixels copy = *this;
    copy.data_ = data;
    return copy;
  }
  Value data() const { return data_; }
  const Sym& channels() const { return data_.dim(has_channels_last_ ? -1 : 1); }
  const Sym& size(int spatial_axis) const {
    return data_.dim(spatial_axis + (has_channels_last_ ? 1 : 2));
  }

  /// `shape` is [batch, channels, others...]. `images` replaces the batch's own index, if given.
  Value at(const Shape& shape, const Values& positions, Value images = {}) const {
    return gather(data_, shape, [&](const Index& i) {
      std::vector<GatherIndex> source =
          joined(std::vector{images ? GatherIndex(images) : i[0]}, positions);
      source.insert(has_channels_last_ ? source.end() : source.begin() + 1, i[1]);
      return source;
    });
  }

 private:
  static constexpr int64_t kFewestChannelsLast = 8;

  bool has_channels_last_;
  Value data_;
};

}  // namespace ingot
