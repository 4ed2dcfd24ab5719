#include "backends/dumps/code_type.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "tensor/convert.h"

namespace layerscope {

bool settle_code_type(const std::vector<Path>& sample_folders, DumpFile& dump) {
  constexpr size_t most_samples_read = 4;
  Encoding& encoding = dump.tensor.encoding.value();
  learn_type(sample_folders, dump);
  if (!dump.tensor.dtype && !has_typed_header(dump)) {
    fail("tensor '{}' of the manifest has an encoding, but its file does not tell its type; add 'dtype'",
         printable(dump.tensor.name));
  }
  if (const DType stored = dump.tensor.dtype.value_or(DType::u8); is_integer(stored) && bit_width(stored) <= 32) {
    encoding.dtype = stored;
    return false;
  }
  auto lowest = static_cast<double>(encoding.zero_point_at(0));
  double highest = lowest;
  Encoding unbounded = encoding;
  unbounded.dtype = DType::i32;
  for (size_t sample = 0; sample < std::min(sample_folders.size(), most_samples_read); ++sample) {
    const std::optional<Tensor> value = read_dump(sample_folders[sample], dump);
    // Per-channel scales need the shape, which a headerless file may not have yet.
    if (!value || (!encoding.is_per_tensor() && value->shape().size() < 2)) continue;
    for (const double code : to_doubles(is_integer(value->dtype()) ? *value : quantize(*value, unbounded))) {
      lowest = std::min(lowest, code);
      highest = std::max(highest, code);
    }
  }
  encoding.dtype = DType::i32;
  for (const DType type : {DType::i16, DType::u16, DType::i8, DType::u8}) {
    if (value_range(type).first <= lowest && highest <= value_range(type).second) encoding.dtype = type;
  }
  return true;
}

}  // namespace layerscope
