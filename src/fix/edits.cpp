#include "fix/edits.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "model/edits.h"
#include "result/repair.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

bool is_signed(DType dtype) { return value_range(dtype).first < 0; }

std::optional<Encoding> input_encoding(const EditableModel& model, const Edits& edits, const Site& weights) {
  const std::optional<size_t> input =
      weights.products.empty() ? std::nullopt : model.products[weights.products[0]].input;
  if (!input) return std::nullopt;
  const std::optional<Encoding> encoding =
      edits.contains(*input) ? edits.at(*input).encoding : model.sites[*input].encoding;
  return encoding && is_integer(encoding->dtype) ? encoding : std::nullopt;
}

Encoding integer_encoding_like(const Site& site, Scales scales, ValueRange range, Precision precision) {
  const bool centred = is_signed(site.encoding.dtype) || site.encoding.zero_point_at(0) != 0;
  const bool is_symmetric = scales != Scales::asymmetric && centred;
  // Signed codes that start at their lowest are how some files spell unsigned ones.
  const bool has_negatives = site.encoding.range().first < 0;
  if (is_symmetric && has_negatives) range.min = std::min(range.min, -range.max);
  Encoding encoding = activation_encoding(range, precision, scales);
  if (is_signed(encoding.dtype) == is_signed(site.encoding.dtype)) return encoding;
  const bool wide = precision == Precision::int16;
  const DType dtype =
      is_signed(site.encoding.dtype) ? (wide ? DType::i16 : DType::i8) : (wide ? DType::u16 : DType::u8);
  encoding.zero_point[0] += static_cast<int64_t>(value_range(dtype).first - value_range(encoding.dtype).first);
  encoding.dtype = dtype;
  return encoding;
}

}  // namespace

Edit float_edit() { return {.kind = change_kind::to_float, .precision = Precision::float32}; }

double headroom_for(size_t samples) { return 1 + 1 / static_cast<double>(samples + 1); }

bool has_plain_codes(const Site& site) {
  const bool has_plain_scales = site.weight ? site.encoding.block_size == 0 : site.encoding.is_per_tensor();
  return is_integer(site.encoding.dtype) && has_plain_scales && site.precision() != Precision::int4;
}

Edit rounded_anew(const EditableModel& model, size_t index, const char* kind) {
  const Site& site = model.sites[index];
  if (site.precision() == Precision::float32) return float_edit();
  Edit edit{
      .kind = kind, .precision = site.precision(), .rule = {.precision = std::max(site.precision(), Precision::int8)}};
  if (site.encoding.is_per_tensor()) edit.rule.granularity = Granularity::per_tensor;
  if (model.scales == Scales::power_of_two) edit.rule.scales = Scales::power_of_two;
  if (!is_signed(site.encoding.dtype)) edit.rule.scales = Scales::asymmetric;
  if (!has_plain_codes(site) && site.weight.value().is_laid_out) edit.encoding = site.encoding;
  return edit;
}

Edit range_edit(const EditableModel& model, size_t index, ValueRange range, Precision precision, const char* kind) {
  const Site& site = model.sites[index];
  const ActivationSite& activation = site.activation.value();
  if (const std::optional<Bounds>& bounds = activation.bounds)
    range = {std::clamp(range.min, bounds->low, bounds->high), std::clamp(range.max, bounds->low, bounds->high)};
  Encoding encoding = site.encoding;
  if (is_integer(encoding.dtype)) {
    encoding = integer_encoding_like(site, model.scales, range, precision);
  } else if (const double largest = std::max(-range.min, range.max); largest > 0) {
    encoding.scale = {static_cast<float>(largest / value_range(encoding.dtype).second)};
  }
  if (activation.decodes_to_half) encoding.scale = to_doubles(convert(Tensor::from({1}, encoding.scale), DType::f16));
  if (encoding.scale[0] == 0) encoding = site.encoding;
  return {.kind = kind, .precision = precision, .encoding = encoding};
}

Edits all_in_float(const EditableModel& model) {
  Edits edits;
  for (size_t site = 0; site < model.sites.size(); ++site) edits[site] = float_edit();
  return edits;
}

Precision precision_at(const EditableModel& model, const Edits& edits, size_t site) {
  const auto edit = edits.find(site);
  return edit != edits.end() ? edit->second.precision : model.sites[site].precision();
}

bool is_needed_by_weights(const EditableModel& model, const Edits& edits, size_t site, Precision precision) {
  return std::ranges::any_of(model.sites[site].products, [&](size_t index) {
    const Product& product = model.products[index];
    return product.input == site && product.weights && model.sites[*product.weights].weight &&
           edits.contains(*product.weights) && edits.at(*product.weights).precision > precision;
  });
}

EditedWeights edited_weights(const EditableModel& model, const Edits& edits, size_t index) {
  const Site& site = model.sites[index];
  const WeightSite& weight = site.weight.value();
  const Edit& edit = edits.at(index);
  EditedWeights edited{edit.values.value_or(weight.expected), edit.encoding,
                       edit.values ? edit.bias : weight.expected_bias};
  if (edit.precision == Precision::float32) return edited;
  const std::optional<Encoding> input = input_encoding(model, edits, site);
  const Tensor* bias = edited.bias ? &*edited.bias : nullptr;
  if (!edited.encoding) {
    const Node& node = weight.reader;
    edited.encoding =
        is(node, trait::plain_product) && weight.input.slot == 1
            ? product_encodings(node, edited.weights, bias, input, edit.rule).weights
            : weight_encoding(edited.weights, scale_axis(node, weight.input.slot, edited.weights.shape()), edit.rule);
  }
  if (!edit.values) edited.weights = round_trip(edited.weights, *edited.encoding);
  // A float model's runtime keeps its biases in float too.
  const bool is_half = !site.products.empty() && input &&
                       model.sites[*model.products[site.products[0]].input].activation &&
                       model.sites[*model.products[site.products[0]].input].activation->decodes_to_half;
  if (bias != nullptr && input && !is_half)
    edited.bias_encoding = accumulator_encoding(*bias, *input, *edited.encoding);
  return edited;
}

EditableModel settled(EditableModel model, const Edits& edits) {
  std::vector<size_t> indices;
  for (const auto& [index, edit] : edits) indices.push_back(index);
  std::vector<Edit> made(indices.size());
  parallel_for(indices.size(), [&](size_t i) {
    Edit& edit = made[i] = edits.at(indices[i]);
    if (!model.sites[indices[i]].weight) return;
    const EditedWeights edited = edited_weights(model, edits, indices[i]);
    std::tie(edit.values, edit.encoding, edit.bias) = std::tie(edited.weights, edited.encoding, edited.bias);
  });
  for (size_t i = 0; i < indices.size(); ++i) {
    Site& site = model.sites[indices[i]];
    site.encoding = made[i].encoding.value_or(Encoding{.dtype = DType::f32});
    if (site.weight) {
      site.weight->actual = made[i].values.value();
      site.weight->actual_bias = made[i].bias;
      site.weight->is_laid_out = true;
    } else {
      site.activation.value().read_back.reset();
    }
    site.made = std::move(made[i]);
  }
  return model;
}

Edits with_settled(const EditableModel& model, Edits edits) {
  for (size_t index = 0; index < model.sites.size(); ++index) {
    if (const std::optional<Edit>& made = model.sites[index].made) edits.emplace(index, *made);
  }
  return edits;
}

}  // namespace layerscope
