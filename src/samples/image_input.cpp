#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "files/image.h"
#include "samples/media.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

struct Extent {
  int64_t height = -1;  // Negative where the model takes any.
  int64_t width = -1;
};

struct ImageLayout {
  Extent extent;
  int64_t channels = 1;
  bool channels_first = true;
};

Interpolation interpolation_of(const ImageOptions& options) {
  static const std::map<std::string, Interpolation> known = {{"nearest", Interpolation::nearest},
                                                             {"bilinear", Interpolation::bilinear},
                                                             {"bicubic", Interpolation::bicubic},
                                                             {"lanczos", Interpolation::lanczos},
                                                             {"area", Interpolation::area}};
  const auto found = known.find(to_lower(options.interpolation));
  if (found == known.end()) {
    fail("--interpolation {}: expected nearest, bilinear, bicubic, lanczos or area", options.interpolation);
  }
  return found->second;
}

bool is_channel_count(int64_t size) { return size == 1 || size == 3 || size == 4; }

ImageLayout layout_of(const InputSpec& spec, const Path& path, const SampleContext& context) {
  const std::string chosen = to_lower(context.options.image.layout);
  Shape shape = spec.shape.value_or(Shape{-1, -1, -1});
  while (shape.size() > 3) shape.erase(shape.begin());
  if (shape.size() == 2 && !spec.is_free_batch(0) && shape[0] != 1) return {{shape[0], shape[1]}};
  if (shape.size() == 3 && spec.is_free_batch(0) && spec.shape->size() == 3) return {{shape[1], shape[2]}};
  if (shape.size() == 3) {
    const bool first = is_channel_count(shape[0]);
    const bool last = is_channel_count(shape[2]);
    const bool channels_first = chosen.empty() ? first || (!last && shape[0] < 0) : chosen == "nchw";
    const int64_t channels = channels_first ? shape[0] : shape[2];
    if (channels < 0 || is_channel_count(channels)) {
      if (chosen.empty() && first == last) {
        context.notes.guess(
            "The shape of input '{}' does not tell its layout; images were given as {}. Set "
            "it with --layout.",
            spec.name, channels_first ? "NCHW" : "NHWC");
      }
      return {channels_first ? Extent{shape[1], shape[2]} : Extent{shape[0], shape[1]}, channels < 0 ? 3 : channels,
              channels_first};
    }
  }
  fail(
      "{}: is an image, but input '{}' takes {}, which has no axis of 1, 3 or 4 channels{}. Save the preprocessed "
      "arrays as .npy",
      path.string(), spec.name, spec.describe(), chosen.empty() ? "" : " where --layout puts it");
}

Extent extent_of(const std::vector<int64_t>& sizes) { return {sizes.front(), sizes.back()}; }
Extent extent_of_image(const Tensor& image) { return {image.shape()[0], image.shape()[1]}; }
int64_t scale_side(int64_t side, double factor) {
  return std::max<int64_t>(1, std::llrint(static_cast<double>(side) * factor));
}
double side_ratio(int64_t to, int64_t from) { return static_cast<double>(to) / static_cast<double>(from); }

// A side that the model leaves open keeps the aspect ratio.
Extent fill_open_sides(Extent wanted, Extent image) {
  if (wanted.height < 0 && wanted.width < 0) return image;
  if (wanted.height < 0) wanted.height = scale_side(image.height, side_ratio(wanted.width, image.width));
  if (wanted.width < 0) wanted.width = scale_side(image.width, side_ratio(wanted.height, image.height));
  return wanted;
}

std::vector<int64_t> crop_size(const ImageOptions& options) {
  return options.crop.size() == 4 ? std::vector(options.crop.begin() + 2, options.crop.end()) : options.crop;
}

// The picture is resized to `resized` and drawn on `canvas` at (`top`, `left`), which are negative for a crop.
struct ImagePlacement {
  Extent resized;
  Extent canvas;
  int64_t top = 0;
  int64_t left = 0;
};

ImagePlacement resize_placement(Extent image, Extent model, const ImageOptions& options) {
  Extent box = options.resize.empty() ? fill_open_sides(model, image) : extent_of(options.resize);
  if (!options.letterbox.empty()) {
    if (options.resize.empty() && !options.crop.empty()) box = extent_of(crop_size(options));
    const double factor = std::min(side_ratio(box.height, image.height), side_ratio(box.width, image.width));
    const Extent inner{scale_side(image.height, factor), scale_side(image.width, factor)};
    if (options.letterbox == "corner") return {inner, box};
    return {inner, box, (box.height - inner.height) / 2, (box.width - inner.width) / 2};
  }
  if (options.resize.size() == 1) {
    const int64_t shorter = std::min(image.height, image.width);
    box = {image.height * options.resize[0] / shorter, image.width * options.resize[0] / shorter};
  }
  if (options.resize.empty() && !options.crop.empty()) box = image;
  return {box, box};
}

ImagePlacement place_image(Extent image, Extent model, const ImageOptions& options) {
  ImagePlacement placement = resize_placement(image, model, options);
  const Extent before = placement.canvas;
  if (!options.crop.empty()) {
    placement.canvas = extent_of(crop_size(options));
  } else {
    placement.canvas = {model.height < 0 ? before.height : model.height, model.width < 0 ? before.width : model.width};
  }
  if (options.crop.size() == 4)
    return {placement.resized, placement.canvas, placement.top - options.crop[0], placement.left - options.crop[1]};
  // Halves round to even in torchvision's centre crop.
  const auto offset = [&](int64_t excess) {
    const double half = static_cast<double>(excess) / 2;
    return std::llrint(options.crop_rounding == "up" ? std::ceil(half) : half);
  };
  placement.top -= offset(before.height - placement.canvas.height);
  placement.left -= offset(before.width - placement.canvas.width);
  return placement;
}

double channel_value(const char* flag, const std::vector<double>& values, int64_t channel, int64_t channels,
                     double fallback) {
  if (values.empty()) return fallback;
  if (values.size() != 1 && std::ssize(values) != channels) {
    fail("{}: has {} values, but the model takes {}", flag, values.size(),
         count_of(static_cast<size_t>(channels), "channel"));
  }
  return values[values.size() == 1 ? 0 : static_cast<size_t>(channel)];
}

// Channels x height x width. `level` takes the file's levels to the range that the options speak of.
Tensor draw_normalized(const Tensor& image, const ImagePlacement& placement, double level,
                       const ImageOptions& options) {
  const int64_t channels = image.shape()[2];
  const auto [height, width] = placement.resized;
  const Tensor floats = convert(image, DType::f32);
  const float* pixels = floats.values<float>().data();
  Tensor canvas(DType::f32, {channels, placement.canvas.height, placement.canvas.width});
  float* into = canvas.mutable_values<float>().data();
  for (int64_t c = 0; c < channels; ++c) {
    const int64_t source = to_lower(options.channel_order) == "bgr" && channels >= 3 && c < 3 ? 2 - c : c;
    const double pad = channel_value("--pad-color", options.pad_color, c, channels, 0);
    const double mean = channel_value("--mean", options.mean, c, channels, 0);
    const double scale =
        channel_value("--scale", options.scale, c, channels, 1) / channel_value("--std", options.std, c, channels, 1);
    for (int64_t y = -placement.top; y < placement.canvas.height - placement.top; ++y) {
      for (int64_t x = -placement.left; x < placement.canvas.width - placement.left; ++x) {
        const bool inside = y >= 0 && y < height && x >= 0 && x < width;
        const double pixel = inside ? pixels[(y * width + x) * channels + source] * level : pad;
        *into++ = static_cast<float>((pixel - mean) * scale);
      }
    }
  }
  return canvas;
}

Tensor to_integer_pixels(const Tensor& values, const InputSpec& spec, const Path& path) {
  const auto [low, high] = value_range(spec.dtype);
  const auto [least, most] = std::ranges::minmax(values.values<float>());
  if (least < low - 0.5 || most > high + 0.5) {
    fail(
        "{}: gives values from {} to {}, but input '{}' takes {}. Set --mean and --scale to fit, such as --mean 128 "
        "for int8",
        path.string(), least, most, spec.name, to_string(spec.dtype));
  }
  return convert(values, spec.dtype);
}

void note_image_defaults(const InputSpec& spec, Extent image, const ImagePlacement& placement,
                         const SampleContext& context) {
  const ImageOptions& options = context.options.image;
  if (is_float(spec.dtype) && options.mean.empty() && options.scale.empty() && options.std.empty()) {
    context.notes.guess(
        "Images reach input '{}' unscaled, from 0 to 255. If the model expects another range, "
        "set --mean and --scale.",
        spec.name);
  }
  const bool was_resized = image.height != placement.resized.height || image.width != placement.resized.width;
  if (was_resized && options.resize.empty() && options.letterbox.empty()) {
    context.notes.gap(
        "Images were stretched to the size of input '{}'. To keep their aspect ratio, use "
        "--resize N or --letterbox.",
        spec.name);
  }
}

void check_choice(const char* flag, const std::string& value, const char* one, const char* other) {
  const std::string lower = to_lower(value);
  if (!lower.empty() && lower != one && lower != other) fail("{} {}: expected {} or {}", flag, value, one, other);
}

void check_sizes(const char* flag, const std::vector<int64_t>& sizes) {
  if (sizes.size() > 2) fail("{}: has {} sizes; expected N or HxW", flag, sizes.size());
  if (!sizes.empty()) check_image_size(sizes.front(), sizes.back(), flag);
}

}  // namespace

void check_image_options(const ImageOptions& options) {
  interpolation_of(options);
  check_sizes("--resize", options.resize);
  check_sizes("--crop", crop_size(options));
  if (options.crop.size() == 4) {
    if (std::min(options.crop[0], options.crop[1]) < 0) fail("--crop: expected a top and a left of 0 or more");
    check_image_size(std::max<int64_t>(options.crop[0], 1), std::max<int64_t>(options.crop[1], 1), "--crop");
  }
  check_choice("--crop-rounding", options.crop_rounding, "even", "up");
  check_choice("--layout", options.layout, "nchw", "nhwc");
  check_choice("--channel-order", options.channel_order, "rgb", "bgr");
  check_choice("--letterbox", options.letterbox, "center", "corner");
  if (std::ranges::count(options.std, 0.0) > 0) fail("--std: cannot divide by 0");
}

PictureFrame picture_frame(int64_t height, int64_t width, int64_t input_height, int64_t input_width,
                           const ImageOptions& options) {
  const ImagePlacement placement = place_image({height, width}, {input_height, input_width}, options);
  return {side_ratio(placement.resized.width, width), side_ratio(placement.resized.height, height),
          static_cast<double>(placement.left), static_cast<double>(placement.top)};
}

Tensor image_input(const Path& path, const InputSpec& spec, const SampleContext& context) {
  const ImageOptions& options = context.options.image;
  context.has_read_image = true;
  const ImageLayout layout = layout_of(spec, path, context);
  const Tensor image = with_channels(parse_image(MappedFile(path).bytes(), path.string()), layout.channels);
  const ImagePlacement placement = place_image(extent_of_image(image), layout.extent, options);
  const auto [height, width] = placement.resized;
  check_image_size(height, width, path.string());
  check_image_size(placement.canvas.height, placement.canvas.width, path.string());
  note_image_defaults(spec, extent_of_image(image), placement, context);

  const bool is_narrowed = image.dtype() == DType::u16 && spec.dtype != DType::u16;
  if (is_narrowed) context.notes.fact("16-bit images were scaled to the range 0 to 255.");
  const Tensor resized = resize_image(image, height, width, interpolation_of(options), options.antialias);
  Tensor values = draw_normalized(resized, placement, is_narrowed ? 255.0 / 65535 : 1, options);
  if (!layout.channels_first) values = transpose(values, {1, 2, 0});
  return is_integer(spec.dtype) ? to_integer_pixels(values, spec, path) : values;
}

}  // namespace layerscope
