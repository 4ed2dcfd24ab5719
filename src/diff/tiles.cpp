#include "diff/tiles.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/integers.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "stats/pair_stats.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// Both sides of a tile stay in the second-level cache. Across layouts, larger tiles keep each read long.
constexpr int64_t straight_tile = int64_t{1} << 15;
constexpr int64_t crossed_tile = int64_t{1} << 18;
constexpr int64_t window_elements = int64_t{1} << 20;  // Mapped at a time; mapped pages count as memory in use.
constexpr int64_t elements_per_task = int64_t{1} << 20;
constexpr int64_t most_tasks = 256;

// The shared axes from the slowest in storage to the fastest.
Permutation storage_order(const TiledSide& side) {
  Permutation order(side.strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int64_t axis) { return side.strides[axis]; });
  return order;
}

// The index that is `flat` places into `shape`.
Shape index_at(int64_t flat, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) index[axis] = flat % shape[axis];
  return index;
}

struct Tile {
  Shape start;
  Shape extent;
};

class Tiling {
 public:
  // A tile grows in turn along each side's fastest axis that it does not yet span.
  Tiling(const Shape& shape, const Permutation& first, const Permutation& second)
      : shape_(shape), extent_(shape.size(), 1) {
    const int64_t wanted = std::min(first == second ? straight_tile : crossed_tile, element_count(shape));
    for (int turn = 0; element_count(extent_) < wanted; ++turn) {
      const Permutation& order = turn % 2 == 0 ? first : second;
      const int64_t axis =
          *std::find_if(order.rbegin(), order.rend(), [&](int64_t a) { return extent_[a] < shape[a]; });
      extent_[axis] = std::min(2 * extent_[axis], shape[axis]);
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) grid_.push_back(divide_up(shape[axis], extent_[axis]));
  }

  int64_t count() const { return element_count(grid_); }
  int64_t largest() const { return element_count(extent_); }

  Tile tile(int64_t number) const {
    Tile tile{index_at(number, grid_), extent_};
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      tile.start[axis] *= extent_[axis];
      tile.extent[axis] = std::min(extent_[axis], shape_[axis] - tile.start[axis]);
    }
    return tile;
  }

  // From a place in a tile to the place in the whole.
  void globalize(std::optional<Position>& position, const Tile& tile) const {
    if (!position) return;
    const Shape index = index_at(position->index, tile.extent);
    position = Position{};
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      position->index = position->index * shape_[axis] + tile.start[axis] + index[axis];
    }
  }

 private:
  Shape shape_;
  Shape extent_;
  Shape grid_;
};

class TileReader {
 public:
  TileReader(const TiledSide& side, const Shape& shape, int64_t largest)
      : side_(side),
        order_(storage_order(side)),
        shape_(permuted(shape, order_)),
        strides_(permuted(side.strides, order_)),
        buffer_(side.array->dtype, {largest}) {}

  // Tiles come in rising order. The result is valid until the next call.
  Tensor read(const Tile& tile) {
    const Shape start = permuted(tile.start, order_);
    const Shape extent = permuted(tile.extent, order_);
    // A run is what lies together in storage: the axes that the tile spans, and one more.
    size_t outer = extent.size() - 1;
    while (outer > 0 && extent[outer] == shape_[outer]) --outer;
    const Shape runs(extent.begin(), extent.begin() + static_cast<ptrdiff_t>(outer));
    const int64_t run = extent[outer] * strides_[outer];
    const int64_t origin = std::inner_product(start.begin(), start.end(), strides_.begin(), int64_t{0});
    std::vector<int64_t> firsts(element_count(runs));
    for (int64_t i = 0; i < std::ssize(firsts); ++i) {
      const Shape index = index_at(i, runs);
      firsts[i] = std::inner_product(index.begin(), index.end(), strides_.begin(), origin);
    }
    Tensor values = fetch(firsts, run);
    if (side_.rounded_to) values = convert(values, *side_.rounded_to);
    if (side_.encoding) values = dequantize(values, encoding_of(firsts, run));
    return transpose(values.reshaped(extent), inverse(order_));
  }

 private:
  // Runs of stored elements, joined into a flat tensor.
  Tensor fetch(const std::vector<int64_t>& firsts, int64_t run) {
    const StoredArray& array = *side_.array;
    const size_t width = element_size(array.dtype);
    if (shape_.size() == 1 && array.size > 2 * straight_tile) {
      if (!window_ || firsts[0] + run > window_first_ + static_cast<int64_t>(window_->size())) {
        window_first_ = firsts[0];
        window_ = array.map(window_first_, std::min(window_elements, array.size - window_first_));
      }
      if (window_)
        return {array.dtype, {run}, window_->bytes().data() + (firsts[0] - window_first_) * width, window_->owner()};
    }
    char* const buffer = static_cast<char*>(buffer_.mutable_data());
    for (size_t i = 0; i < firsts.size(); ++i) array.read(firsts[i], run, buffer + i * run * width);
    return {array.dtype, {std::ssize(firsts) * run}, buffer, buffer_.owner()};
  }

  // Per-channel scales spelled out for each element of the runs.
  Encoding encoding_of(const std::vector<int64_t>& firsts, int64_t run) const {
    const Encoding& whole = *side_.encoding;
    if (whole.is_per_tensor()) return whole;
    Encoding part{.axis = 0};
    for (const int64_t first : firsts) {
      for (int64_t at = first; at < first + run; ++at) {
        const size_t channel = at / side_.channel_run % whole.scale.size();
        part.scale.push_back(whole.scale[channel]);
        part.zero_point.push_back(whole.zero_point_at(channel));
      }
    }
    return part;
  }

  const TiledSide& side_;
  Permutation order_;
  Shape shape_;
  Shape strides_;
  Tensor buffer_;
  std::optional<Tensor> window_;
  int64_t window_first_ = 0;
};

// Tells -0 from 0, and one NaN from another.
void count_bit_mismatches(const Tensor& reference, const Tensor& target, Tally& tally) {
  if (reference.bytes() == target.bytes()) return;
  const size_t width = element_size(reference.dtype());
  const char* const left = reference.bytes().data();
  const char* const right = target.bytes().data();
  tally.sums.mismatches = 0;
  for (size_t at = 0; at < reference.size(); ++at) {
    if (std::memcmp(left + at * width, right + at * width, width) == 0) continue;
    if (tally.sums.mismatches++ == 0) tally.first_mismatch = Position{.index = static_cast<int64_t>(at)};
  }
}

Tally tally_tile(const Tensor& reference, const Tensor& target, const Tiling& tiling, const Tile& tile, bool by_bits) {
  Tally tally = tally_sample(reference, target, {.plain = true}, 0);
  if (by_bits) count_bit_mismatches(reference, target, tally);
  tiling.globalize(tally.first_mismatch, tile);
  tiling.globalize(tally.exclusions.first_non_finite_mismatch, tile);
  for (Point& point : tally.outliers.points) {
    std::optional<Position> position = Position{.index = point.place};
    tiling.globalize(position, tile);
    point.place = position->index;
  }
  return tally;
}

}  // namespace

Figures compare_in_tiles(const Shape& shape, const TiledSide& reference, const TiledSide& target, bool by_bits) {
  const int64_t size = element_count(shape);
  if (size == 0) return compare(Tensor(DType::f32, {0}), Tensor(DType::f32, {0}));
  const Tiling tiling(shape, storage_order(reference), storage_order(target));
  const int64_t tiles = tiling.count();
  // The split depends only on the shape, so the sums do not depend on the thread count.
  const int64_t tasks = std::min({divide_up(size, elements_per_task), most_tasks, tiles});
  std::vector<Tally> parts(tasks);
  parallel_for(parts.size(), [&](size_t task) {
    TileReader references(reference, shape, tiling.largest());
    TileReader targets(target, shape, tiling.largest());
    const auto bound = [&](size_t part) { return tiles * static_cast<int64_t>(part) / tasks; };
    for (int64_t number = bound(task); number < bound(task + 1); ++number) {
      throw_if_cancelled();
      const Tile tile = tiling.tile(number);
      parts[task].add(tally_tile(references.read(tile), targets.read(tile), tiling, tile, by_bits));
    }
  });
  PairStats stats;
  for (const Tally& part : parts) stats.tally.add(part);
  Figures figures = stats.figures();
  figures.samples = 1;
  figures.worst_sample.reset();
  return figures;
}

}  // namespace layerscope
