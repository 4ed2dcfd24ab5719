#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "diagnose/hypotheses/slips.h"

namespace layerscope::diagnosis {
namespace {

// One image of a batch, in either layout.
class Picture {
 public:
  Picture(const Tensor& tensor, size_t item) : shape_(tensor.shape().end() - 3, tensor.shape().end()) {
    const int64_t axis = colour_axis(tensor.shape()).value_or(std::ssize(tensor.shape()) - (shape_[2] == 1 ? 1 : 3));
    planar_ = axis + 1 < std::ssize(tensor.shape());
    channels = shape_[planar_ ? 0 : 2];
    height = shape_[planar_ ? 1 : 0];
    width = shape_[planar_ ? 2 : 1];
    values_ = tensor.values<float>().subspan(item * element_count(shape_), element_count(shape_));
  }

  int64_t index(int64_t c, int64_t y, int64_t x) const {
    return planar_ ? (c * height + y) * width + x : (y * width + x) * channels + c;
  }
  float flat(int64_t i) const { return i < std::ssize(values_) ? values_[i] : 0; }
  // The edge goes on beyond the picture.
  float at(int64_t c, int64_t y, int64_t x) const {
    return values_[index(c, std::clamp<int64_t>(y, 0, height - 1), std::clamp<int64_t>(x, 0, width - 1))];
  }
  // Bilinear, where pixel (0, 0) covers 0 to 1.
  float between(int64_t c, double y, double x) const {
    const double top = std::floor(y - 0.5);
    const double left = std::floor(x - 0.5);
    const auto row = [&](double r) {
      return std::lerp(at(c, std::lround(r), std::lround(left)), at(c, std::lround(r), std::lround(left) + 1),
                       x - 0.5 - left);
    };
    return static_cast<float>(std::lerp(row(top), row(top + 1), y - 0.5 - top));
  }
  // The elements in one row of the buffer.
  int64_t row_length() const { return planar_ ? width : width * channels; }

  int64_t channels, height, width;

 private:
  Shape shape_;
  bool planar_;
  std::span<const float> values_;
};

using Pixel = std::function<float(int64_t c, int64_t y, int64_t x)>;

Transform by_picture(std::function<Pixel(const Picture&)> prepare) {
  return [prepare = std::move(prepare)](const Tensor& tensor) {
    Tensor result(DType::f32, tensor.shape());
    for (size_t item = 0, first = 0; first < tensor.size(); ++item) {
      const Picture picture(tensor, item);
      const Pixel pixel = prepare(picture);
      for (int64_t c = 0; c < picture.channels; ++c) {
        for (int64_t at = 0; at < picture.height * picture.width; ++at) {
          result.mutable_values<float>()[first + picture.index(c, at / picture.width, at % picture.width)] =
              pixel(c, at / picture.width, at % picture.width);
        }
      }
      first += picture.channels * picture.height * picture.width;
    }
    return result;
  };
}

Transform by_pixel(const std::function<float(const Picture&, int64_t c, int64_t y, int64_t x)>& pixel) {
  return by_picture([pixel](const Picture& picture) { return std::bind_front(pixel, std::cref(picture)); });
}

// The part inside a letterbox's bands of one colour.
struct Content {
  int64_t top = 0, left = 0, height = 0, width = 0;

  explicit Content(const Picture& p) : height(p.height), width(p.width) {
    const auto is_band = [&](int64_t y, int64_t x, int64_t rows, int64_t columns) {
      for (int64_t i = 0; i < p.channels * rows * columns; ++i) {
        const int64_t c = i / (rows * columns);
        if (p.at(c, y + i / columns % rows, x + i % columns) != p.at(c, p.height - 1, p.width - 1)) return false;
      }
      return true;
    };
    for (; height > 1 && is_band(top, 0, 1, p.width); --height) ++top;
    while (height > 1 && is_band(top + height - 1, 0, 1, p.width)) --height;
    for (; width > 1 && is_band(0, left, p.height, 1); --width) ++left;
    while (width > 1 && is_band(0, left + width - 1, p.height, 1)) --width;
  }
  bool holds(int64_t y, int64_t x) const { return y >= top && y < top + height && x >= left && x < left + width; }
};

// `share` of the padding comes before the picture.
Transform placed(double share, std::optional<float> colour = {}) {
  return by_picture([=](const Picture& p) -> Pixel {
    const Content content(p);
    const auto before = [&](int64_t padding, int64_t now) {
      return share < 0 ? now : static_cast<int64_t>(share * static_cast<double>(padding));
    };
    const int64_t down = content.top - before(p.height - content.height, content.top);
    const int64_t right = content.left - before(p.width - content.width, content.left);
    return [=, &p](int64_t c, int64_t y, int64_t x) {
      return content.holds(y + down, x + right) ? p.at(c, y + down, x + right)
                                                : colour.value_or(p.at(c, p.height - 1, p.width - 1));
    };
  });
}

void add_letterboxes(const Tensor& example, std::vector<Candidate>& all) {
  const Picture picture(example, 0);
  if (const Content content(picture); content.height == picture.height && content.width == picture.width) return;
  all.push_back({"in the top left corner of its letterbox, with all the padding after it", placed(0)});
  all.push_back({"in the centre of its letterbox, with padding on both sides", placed(0.5)});
  const Interval range = extent({example});
  const float white = range.high > 16 ? 255 : 1;
  for (const float colour : {0.0F, 114 * white / 255, 128 * white / 255, white, range.low}) {
    all.push_back({fmt::format("with the padding of its letterbox at {:.3g}", colour), placed(-1, colour)});
  }
  all.push_back({.words = "stretched to fill the frame, without the letterbox's padding",
                 .apply = by_picture([](const Picture& p) -> Pixel {
                   return [&p, content = Content(p)](int64_t c, int64_t y, int64_t x) {
                     return p.between(c, content.top + (y + 0.5) * content.height / p.height,
                                      content.left + (x + 0.5) * content.width / p.width);
                   };
                 }),
                 .resamples = true});
}

void add_geometry(const Picture& picture, std::vector<Candidate>& all) {
  all.push_back(
      {"mirrored", by_pixel([](const Picture& p, auto c, auto y, auto x) { return p.at(c, y, p.width - 1 - x); })});
  all.push_back({"upside down, with its rows in reverse order",
                 by_pixel([](const Picture& p, auto c, auto y, auto x) { return p.at(c, p.height - 1 - y, x); })});
  if (picture.height == picture.width) {
    all.push_back({"with its width and height swapped",
                   by_pixel([](const Picture& p, auto c, auto y, auto x) { return p.at(c, x, y); })});
    all.push_back({"turned a quarter to the right",
                   by_pixel([](const Picture& p, auto c, auto y, auto x) { return p.at(c, p.height - 1 - x, y); })});
    all.push_back({"turned a quarter to the left",
                   by_pixel([](const Picture& p, auto c, auto y, auto x) { return p.at(c, x, p.width - 1 - y); })});
  }
  // The usual centre crop keeps 224 of 256 pixels.
  for (const double zoom : {256.0 / 224, 224.0 / 256}) {
    all.push_back({.words = zoom > 1 ? "cropped to the central 87.5%" : "resized without the centre crop to 87.5%",
                   .apply = by_pixel([zoom](const Picture& p, int64_t c, int64_t y, int64_t x) {
                     return p.between(c, (y + 0.5 - p.height / 2.0) / zoom + p.height / 2.0,
                                      (x + 0.5 - p.width / 2.0) / zoom + p.width / 2.0);
                   }),
                   .resamples = true});
  }
  for (const auto& [down, right] : {std::pair(0, 1), {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, -1}}) {
    all.push_back(
        {.words = fmt::format("with its crop moved by {} down and {} to the right", down, right),
         .apply = by_pixel([=](const Picture& p, auto c, auto y, auto x) { return p.at(c, y + down, x + right); }),
         .resamples = true});
  }
  int64_t tried = picture.width;
  for (const int64_t unit : {4, 8, 16, 32, 64}) {
    const int64_t aligned = (picture.width + unit - 1) / unit * unit;
    if (aligned == std::exchange(tried, aligned)) continue;
    for (const bool is_padded : {true, false}) {
      all.push_back({fmt::format("with rows {} at a stride of {} pixels but {} at {}", is_padded ? "written" : "read",
                                 aligned, is_padded ? "read" : "written", picture.width),
                     by_pixel([=](const Picture& p, int64_t c, int64_t y, int64_t x) {
                       const int64_t row = p.row_length();
                       const int64_t stride = row / p.width * aligned;
                       const int64_t i = p.index(c, y, x);
                       if (!is_padded) return p.flat(i / row * stride + i % row);
                       return i % stride < row ? p.flat(i / stride * row + i % stride) : 0;
                     })});
    }
  }
}

// Cameras and video hold colour at half the resolution. `weights` make the brightness from the normalised channels.
void add_colour_formats(std::vector<Candidate>& all) {
  using Triplet = std::array<float, 3>;
  const char* advice =
      "This is what the format loses, and no layer's fault. Feed RGB if the device allows it, or calibrate and train "
      "on such pictures. To judge the layers alone, give the reference the same.";
  for (const Triplet& spread : {Triplet{1, 1, 1}, Triplet{0.229F, 0.224F, 0.225F}}) {
    for (const Triplet& share : {Triplet{0.299F, 0.587F, 0.114F}, Triplet{0.114F, 0.587F, 0.299F}}) {
      const auto luma = [=](const Picture& p, int64_t y, int64_t x) {
        return share[0] * spread[0] * p.at(0, y, x) + share[1] * spread[1] * p.at(1, y, x) +
               share[2] * spread[2] * p.at(2, y, x);
      };
      for (const int64_t averaged : {1, 4}) {
        all.push_back({"with one colour (chroma) for each 2x2 pixels, as NV12 holds it",
                       by_pixel([=](const Picture& p, int64_t c, int64_t y, int64_t x) {
                         float chroma = 0;
                         for (int64_t i = 0; i < averaged; ++i) {
                           chroma += spread[c] * p.at(c, y / 2 * 2 + i / 2, x / 2 * 2 + i % 2) -
                                     luma(p, y / 2 * 2 + i / 2, x / 2 * 2 + i % 2);
                         }
                         return (luma(p, y, x) + chroma / static_cast<float>(averaged)) / spread[c];
                       }),
                       advice, false, pattern::colour_format});
      }
      if (spread[0] == 1)
        all.push_back({"in grey", by_pixel([=](const Picture& p, auto, auto y, auto x) { return luma(p, y, x); })});
    }
  }
}

}  // namespace

std::vector<Candidate> picture_slips(const Tensor& example) {
  const Shape& shape = example.shape();
  std::vector<Candidate> all;
  if (example.size() == 0 || (!colour_axis(shape) && (shape.size() != 4 || (shape[1] != 1 && shape[3] != 1))))
    return all;
  const Picture picture(example, 0);
  add_letterboxes(example, all);
  add_geometry(picture, all);
  if (picture.channels == 3) add_colour_formats(all);
  return all;
}

}  // namespace layerscope::diagnosis
