#include "backends/encodings/completed_target.h"

#include "backends/builtin/builtin_target.h"
#include "backends/builtin/options.h"
#include "base/error.h"
#include "base/text.h"
#include "runtime/evaluate.h"

namespace layerscope {
namespace {

// Takes over the activations' encodings, and the width and form that most of the weights' have.
void adopt_encodings(const std::map<std::string, Encoding>& given, const TargetRequest& request,
                     QuantizeOptions& options) {
  const std::vector<std::string> tensors = all_tensors(*request.reference);
  const NameSet activations(tensors.begin(), tensors.end());
  const Graph folded = fold_constants(*request.reference);
  size_t weights = 0;
  size_t wide_weights = 0;
  size_t per_channel_weights = 0;
  size_t wide_activations = 0;
  for (const auto& [name, encoding] : given) {
    const int bits = bit_width(encoding.dtype);
    if (const Tensor* constant = folded.find_constant(name)) {
      if (constant->shape().size() < 2) continue;
      ++weights;
      wide_weights += bits == 16 ? 1 : 0;
      per_channel_weights += encoding.scale.size() > 1 ? 1 : 0;
    } else if (activations.contains(name) && encoding.dtype == DType::f32) {
      options.placement.overrides.emplace_back(name, Precision::float32);
    } else if (activations.contains(name) && bits <= 16 && (encoding.is_per_tensor() || encoding.dtype == DType::f16)) {
      options.encodings[name] = encoding;
      wide_activations += bits == 16 ? 1 : 0;
    }
  }
  const bool wide = weights > 0 ? 2 * wide_weights > weights : 2 * wide_activations > options.encodings.size();
  if (wide && !setting(request.settings, builtin_option::bits)) options.placement.precision = Precision::int16;
  if (weights > 0 && per_channel_weights == 0) options.weight_scales = Granularity::per_tensor;
}

}  // namespace

std::shared_ptr<Target> make_completed_target(const std::map<std::string, Encoding>& given,
                                              const TargetRequest& request, Notes notes) {
  QuantizeOptions options = quantize_options(request.settings);
  adopt_encodings(given, request, options);
  if (options.encodings.empty()) {
    fail(
        "{}: found no encoding for any activation of {}. Check that it comes from this model, or leave it out to "
        "start from the built-in quantizer",
        request.location, request.reference->origin);
  }
  notes.fact(
      "The target simulates {}, with its {}. The built-in quantizer made the other encodings and rounded the weights.",
      request.location, count_of(options.encodings.size(), "activation encoding"));
  return make_builtin_target(request, options, std::move(notes));
}

}  // namespace layerscope
