#include "diagnose/measure/replay.h"

#include "tensor/convert.h"

namespace layerscope::diagnosis {
namespace {

Tensor as_reference_type(const Tensor& value, DType dtype) {
  return value.is_numeric() && dtype != DType::undefined ? convert(value, dtype) : value;
}

NameSet randomly_made(const Regions& regions) {
  NameSet made;
  NameSet hidden;
  for (const Node& node : regions.graph().nodes) {
    if (!is_random(node, regions.graph())) continue;
    for (const std::string& output : node.outputs) (regions.is_cut(output) ? made : hidden).insert(output);
  }
  made.merge(regions.next_to(hidden));
  return made;
}

}  // namespace

std::optional<TensorMap> feeds_of(const Subject& subject, const Span& span, const Observation& seen) {
  TensorMap feeds;
  for (const std::string& input : span.inputs) {
    const Tensor* value = seen.target_view(input);
    if (value == nullptr) return std::nullopt;
    feeds[input] = as_reference_type(*value, subject.regions().dtype(input));
  }
  return feeds;
}

Replay::Replay(const Subject& subject) : subject_(&subject), random_(randomly_made(subject.regions())) {
  Graph cut = subject.regions().graph();
  NameMaker names(cut);
  cut.outputs.clear();
  for (const Site& site : subject.sites()) {
    if (site.node == nullptr) continue;
    stand_ins_[site.name] = names.fresh(site.name + "/target");
    cut.inputs.push_back({.name = stand_ins_[site.name], .dtype = subject.regions().dtype(site.name)});
    cut.outputs.push_back({.name = site.name});
  }
  if (cut.outputs.empty()) return;
  for (Node& node : cut.nodes) rename_reads(node, stand_ins_);
  prune(cut);
  failure_of([&] { whole_.emplace(cut); });
}

TensorMap Replay::run(const Observation& seen) const {
  const Regions& regions = subject_->regions();
  TensorMap feeds;
  NameSet missing;
  for (const auto& [input, given] : seen.fed) {
    feeds[input] = as_reference_type(*seen.target_view(input), regions.dtype(input));
  }
  for (const auto& [tensor, stand_in] : stand_ins_) {
    const Tensor* value = seen.target_view(tensor);
    if (value == nullptr) missing.insert(tensor);
    feeds[stand_in] = as_reference_type(value != nullptr ? *value : seen.reference.at(tensor), regions.dtype(tensor));
  }
  TensorMap replayed;
  if (!whole_ || failure_of([&] { replayed = whole_->run(feeds); })) replayed = run_apart(seen);
  for (const std::string& tensor : regions.next_to(missing)) replayed.erase(tensor);
  for (const std::string& tensor : random_) replayed.erase(tensor);
  for (const auto& [input, given] : seen.fed) {
    if (regions.is_cut(input)) replayed[input] = given;
  }
  return replayed;
}

TensorMap Replay::run_apart(const Observation& seen) const {
  const Regions& regions = subject_->regions();
  std::call_once(apart_made_, [&] {
    for (const Site& site : subject_->sites()) {
      if (site.node == nullptr) continue;
      const Span span = regions.span(site.name);
      failure_of([&] { apart_.emplace_back(span, Session(regions.model_of(span.nodes, {site.name}))); });
    }
  });
  TensorMap replayed;
  for (const auto& [span, session] : apart_) {
    if (const auto feeds = feeds_of(*subject_, span, seen)) failure_of([&] { replayed.merge(session.run(*feeds)); });
  }
  return replayed;
}

}  // namespace layerscope::diagnosis
