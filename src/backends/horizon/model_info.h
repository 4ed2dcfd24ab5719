#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/encoding.h"

namespace layerscope::horizon {

// One input or output, as `hrt_model_exec model_info` prints it.
struct ModelTensor {
  std::string name;
  bool is_output = false;
  int64_t index = 0;
  Shape valid_shape;
  Shape aligned_shape;         // With padding.
  std::string type;            // "F32", "S32", "NV12", ...
  std::optional<DType> dtype;  // Empty for an image format.
  std::string layout;          // "NCHW" or "NHWC"; empty if not stated.
  std::optional<Encoding> encoding;
};

// These take decoded text.
bool looks_like_model_info(std::string_view text);
std::vector<ModelTensor> parse_model_info(std::string_view text, const std::string& origin);

}  // namespace layerscope::horizon
