#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "base/io.h"
#include "base/notes.h"
#include "tensor/encoding.h"

namespace layerscope {

// A quantizer's `.encodings` file, or a converter's quantization overrides, in ONNX's convention.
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

// By content.
bool is_encodings_file(const Path& path);

}  // namespace layerscope
