// What an earlier stage's model file says about the dumps that were made from it.

#include <algorithm>
#include <cctype>
#include <cmath>

#include "align/alignment.h"
#include "base/text.h"
#include "model/operators.h"
#include "model/topology.h"
#include "tensor/convert.h"

namespace layerscope {
namespace {

// File names lose punctuation in many ways.
std::string letters_and_digits(std::string_view name) {
  std::string kept = to_lower(name);
  std::erase_if(kept, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return kept;
}

// How surely a dump's name is this tensor's, or 0. Scripts put the tensor's number in front, and cut long names short.
int naming_rank(const std::string& dump, const std::string& name, const std::string& number) {
  if (dump == number || dump == "tensor" + number || dump == name + number) return 3;
  std::string_view rest = dump;
  if (rest.starts_with("tensor")) rest.remove_prefix(std::string_view("tensor").size());
  while (rest.starts_with('0') && rest.size() > 1 && !rest.starts_with(number)) rest.remove_prefix(1);
  if (rest.starts_with(number) && name.starts_with(rest.substr(number.size()))) return 3;
  if (dump == name) return 2;
  return !dump.empty() && name.starts_with(dump) ? 1 : 0;
}

bool may_hold(const Tensor& dumped, const TargetTensor& dump, const StoredTensor& stored) {
  if (!is_fixed(stored.shape)) return true;
  const auto count = static_cast<size_t>(element_count(stored.shape));
  return dump.dtype ? dumped.size() == count : count > 0 && dumped.size() % count == 0;
}

// Floats may be real values, or codes that were only cast.
bool has_encoding(const Tensor& dumped, const TargetTensor& dump, const Encoding& encoding) {
  if (!dump.dtype) return true;
  if (!is_float(*dump.dtype)) return *dump.dtype == encoding.dtype;
  return std::ranges::any_of(to_doubles(dumped), [](double value) { return value != std::round(value); });
}

// The reference's tensor for each of the model's, which was paired as it is or after its rounding.
std::map<std::string, std::string> reference_names(const Graph& model, const Alignment& alignment) {
  const Topology topology(model);
  std::map<std::string, std::string> names;
  for (const Pair& pair : alignment.pairs) {
    std::string name = pair.target;
    for (const Node* node = topology.producer(name); is(node, trait::encodes | trait::decodes);
         node = topology.producer(name)) {
      names.emplace(name, pair.reference);
      name = node->input(0);
    }
    names.emplace(name, pair.reference);
  }
  return names;
}

}  // namespace

std::vector<TargetTensor> described_by_model(const std::vector<TargetTensor>& dumps, const TensorMap& sample,
                                             const TargetInfo& model, const Alignment& alignment, Notes& notes) {
  const std::map<std::string, std::string> partners = reference_names(*model.graph, alignment);
  std::vector<std::string> names;
  for (const StoredTensor& stored : model.stored_tensors) names.push_back(letters_and_digits(stored.name_in_file));
  std::vector<TargetTensor> described;
  size_t encoded = 0;
  for (TargetTensor dump : dumps) {
    const auto dumped = sample.find(dump.name);
    const std::string name = letters_and_digits(dump.name);
    std::vector<const StoredTensor*> best;
    int best_rank = 1;
    for (size_t i = 0; i < names.size() && dumped != sample.end() && dumped->second.is_numeric(); ++i) {
      const StoredTensor& stored = model.stored_tensors[i];
      const int rank = naming_rank(name, names[i], std::to_string(stored.number));
      if (rank < best_rank || !may_hold(dumped->second, dump, stored)) continue;
      if (rank > std::exchange(best_rank, rank)) best.clear();
      best.push_back(&stored);
    }
    if (best.size() == 1) {
      const StoredTensor& stored = *best.front();
      if (stored.is_constant) continue;
      if (partners.contains(stored.name)) dump.aliases.insert(dump.aliases.begin(), partners.at(stored.name));
      if (!dump.encoding && stored.encoding && has_encoding(dumped->second, dump, *stored.encoding))
        dump.encoding = stored.encoding;
      encoded += dump.encoding ? 1 : 0;
    }
    described.push_back(std::move(dump));
  }
  if (encoded == 0 && !dumps.empty() && std::ranges::any_of(model.stored_tensors, [](const StoredTensor& stored) {
        return stored.encoding && !stored.is_constant;
      })) {
    notes.gap(
        "No dump is named after a quantized tensor of {}, by its name or its number, so none takes its scale from "
        "there.",
        model.name);
  }
  return described;
}

}  // namespace layerscope
