#include <algorithm>

#include "base/text.h"
#include "diagnose/rewrites/rewrites.h"
#include "model/operators.h"
#include "model/topology.h"

namespace layerscope {
namespace {

const std::vector<std::pair<const char*, const char*>> rewrite_sentences = {
    {rewrite::equalisation, "Channels are scaled, and the next layers scale them back. Compared through that"},
    {rewrite::smoothing,
     "Channels of a product's input are scaled, and its weights take that back. Compared through that"},
    {rewrite::folding, "A constant or a BatchNorm is folded into a neighbouring layer. Compared through that"},
    {rewrite::reordering, "A function of each element is moved across a change of layout"},
    {rewrite::batch_norm, "A BatchNorm is restated with other statistics. Compared as the same gain and offset"},
    {rewrite::weight_only, "Weights are rounded in blocks, and the layers compute in float"},
    {rewrite::adaptive_rounding, "Weights are rounded up or down by choice, not to the nearest code"},
    {rewrite::bias_correction, "Biases are moved, to make up for the mean of other errors"},
    {rewrite::retraining, "Weights differ by more than rounding in many layers, as after quantization-aware training"},
};

const char* kind_of_rescaling(const Pair& pair, const Topology& topology) {
  const auto is_affine = [](const Node* reader) { return is(reader, trait::scales_channels); };
  if (pair.rescaling->gain.size() == 1 || std::ranges::any_of(topology.consumers(pair.reference), is_affine))
    return rewrite::folding;
  const auto multiplies = [](const Node* reader) { return is(reader, trait::multiplies_matrices); };
  const Node* maker = topology.producer(pair.reference);
  const bool smoothed = std::ranges::any_of(topology.consumers(pair.reference), multiplies) &&
                        !is(maker, trait::clamps | trait::reshapes);
  return smoothed ? rewrite::smoothing : rewrite::equalisation;
}

}  // namespace

std::vector<Rewrite> list_rewrites(const Graph& reference, const std::string& stage, const Alignment& alignment,
                                   const std::vector<WeightPair>& weights) {
  const Topology topology(reference);
  std::map<std::string_view, std::vector<std::string>> found = {{rewrite::reordering, alignment.reordered}};
  NameSet rounded;
  for (const Pair& pair : alignment.pairs) {
    if (pair.rescaling) found[kind_of_rescaling(pair, topology)].push_back(pair.reference);
    if (pair.encoding && pair.encoding->is_affine()) rounded.insert(pair.reference);
  }
  for (const WeightPair& pair : weights) {
    const auto list_if = [&](bool applies, const char* kind) {
      if (applies) found[kind].push_back(pair.name());
    };
    list_if(pair.rewrite != nullptr, pair.rewrite);
    list_if(!pair.folded.empty() && pair.slot == 1, rewrite::folding);
    list_if(pair.encoding && pair.encoding->block_size > 0 && !rounded.contains(pair.tensor), rewrite::weight_only);
    list_if(pair.relation == Relation::adapted, rewrite::adaptive_rounding);
    list_if(pair.relation == Relation::moved, rewrite::bias_correction);
    list_if(pair.relation == Relation::retrained, rewrite::retraining);
  }
  std::vector<Rewrite> rewrites;
  for (const auto& [kind, sentence] : rewrite_sentences) {
    if (!found[kind].empty())
      rewrites.push_back({kind, stage, found[kind], fmt::format("{}: {}.", sentence, list_some(found[kind], 3))});
  }
  return rewrites;
}

}  // namespace layerscope
