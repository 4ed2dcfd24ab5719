#include "backends/qualcomm/network.h"

#include <fmt/format.h>

#include <set>

#include <cmath>
#include "base/text.h"

namespace layerscope::qualcomm {

NetTensor& Network::tensor(const std::string& name) {
  const auto [position, is_new] = positions_.try_emplace(name, tensors_.size());
  if (is_new) tensors_.push_back({.name = name});
  return tensors_[position->second];
}

const NetTensor* Network::find(const std::string& name) const {
  const auto position = positions_.find(name);
  return position == positions_.end() ? nullptr : &tensors_[position->second];
}

std::vector<const NetTensor*> Network::with_role(Role role) const {
  std::vector<const NetTensor*> found;
  for (const NetTensor& candidate : tensors_) {
    if (candidate.role == role) found.push_back(&candidate);
  }
  return found;
}

std::vector<const NetTensor*> Network::activations() const {
  std::vector<const NetTensor*> ordered = with_role(Role::input);
  std::set<const NetTensor*> listed(ordered.begin(), ordered.end());
  const auto add = [&](const NetTensor* candidate) {
    if (candidate != nullptr && candidate->role != Role::constant && listed.insert(candidate).second) {
      ordered.push_back(candidate);
    }
  };
  for (const NetOp& op : ops) {
    for (const std::string& output : op.outputs) add(find(output));
  }
  for (const NetTensor& candidate : tensors_) add(&candidate);
  return ordered;
}

void Network::complete_from(const Network& other) {
  if (ops.empty()) ops = other.ops;
  if (converter.empty()) converter = other.converter;
  if (command.empty()) command = other.command;
  notes.add(other.notes);
  for (const NetTensor& theirs : other.tensors_) {
    const bool is_new = find(theirs.name) == nullptr;
    NetTensor& ours = tensor(theirs.name);
    if (is_new) ours = theirs;
    if (!ours.dtype) ours.dtype = theirs.dtype;
    if (!ours.shape) ours.shape = theirs.shape;
    if (!ours.to_source && ours.shape == theirs.shape) ours.to_source = theirs.to_source;
    if (!ours.encoding && ours.dtype == theirs.dtype) ours.encoding = theirs.encoding;
    if (ours.source_names.empty()) ours.source_names = theirs.source_names;
  }
}

std::optional<DType> integer_type(int64_t bits, bool is_signed) {
  DType dtype = DType::undefined;
  return parse_name(fmt::format("{}int{}", is_signed ? "" : "u", bits), dtype) ? std::optional(dtype) : std::nullopt;
}

std::optional<DType> parse_data_type(std::string_view name) {
  const std::string text = replace_all(to_lower(trim(name)), "qnn_datatype_", "");
  const size_t last = text.rfind('_');
  const std::optional<int64_t> bits = last == std::string::npos ? std::nullopt : parse_int(text.substr(last + 1));
  if (!bits) return std::nullopt;
  const std::string family = text.substr(0, last);
  if (family == "ufxp" || family == "ufixed_point" || family == "uint") return integer_type(*bits, false);
  if (family == "sfxp" || family == "sfixed_point" || family == "int") return integer_type(*bits, true);
  if (family == "bool") return DType::boolean;
  DType dtype = DType::undefined;
  return parse_name(fmt::format("{}{}", family, *bits), dtype) ? std::optional(dtype) : std::nullopt;
}

std::optional<Encoding> from_scale_and_offset(DType dtype, double scale, double offset) {
  constexpr double widest_code = 0x1p32;
  const bool usable = is_integer(dtype) && std::isfinite(scale) && scale > 0 && std::abs(offset) <= widest_code;
  return usable ? std::optional(Encoding::per_tensor(dtype, scale, std::llround(-offset))) : std::nullopt;
}

}  // namespace layerscope::qualcomm
