#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/io.h"
#include "base/notes.h"
#include "tensor/encoding.h"

namespace layerscope::qualcomm {

// AIMET's encodings and the converters' quantization overrides, in ONNX's convention.
struct EncodingsFile {
  // Activations and weights, by the source model's names. An entry kept in float32 has that type and no scale.
  std::map<std::string, Encoding> tensors;
  // Before version 2 the files give no axis. These tensors' `axis` assumes output channels first, as in a Conv.
  std::set<std::string> assumed_axis;
  Notes notes;  // Entries that were left out, or that contradict themselves.
};

// Versions 0.6.1 (or none), 1.0.0, 2.0.0 and 2.1.0.
EncodingsFile parse_encodings(std::string_view bytes, const std::string& origin);
EncodingsFile read_encodings(const Path& path);

// Qualcomm's convention is real = (code + offset) * scale. Empty unless both numbers are usable.
std::optional<Encoding> from_scale_and_offset(DType dtype, double scale, double offset);

}  // namespace layerscope::qualcomm
