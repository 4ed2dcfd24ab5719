#include "diagnose/measure/specimen.h"

#include "base/error.h"
#include "diagnose/measure/replay.h"
#include "tensor/convert.h"

namespace layerscope::diagnosis {

Specimen::Specimen(const Subject& subject, const Site& site, std::span<const Observation> samples)
    : subject(subject),
      site(site),
      span(subject.regions().span(site.name)),
      model(subject.regions().model_of(span.nodes, {site.name})) {
  std::optional<Session> session;
  if (site.node != nullptr) session.emplace(model);
  for (const Observation& seen : samples) {
    std::optional<TensorMap> inputs = feeds_of(subject, span, seen);
    std::optional<Triple> triple;
    if (!inputs) continue;
    failure_of([&] {
      triple = make_triple(site, seen, session ? session->run(*inputs).at(site.name) : seen.fed.at(site.name));
    });
    if (!triple) continue;
    observations.push_back(&seen);
    feeds.push_back(std::move(*inputs));
    triples.push_back(*triple);
    reference.push_back(judged(triple->reference, triples.size() - 1));
    replay.push_back(judged(triple->replay, triples.size() - 1));
    target.push_back(judged(triple->target, triples.size() - 1));
  }
}

Tensor Specimen::judged(const Tensor& value, size_t sample) const {
  const Triple& triple = triples[sample];
  if (value.shape() != triple.replay.shape()) fail("a replay of '{}' changed its shape", site.name);
  Tensor result = convert(value, DType::f32).clone();
  const auto values = result.mutable_values<float>();
  const auto r = triple.reference.values<float>();
  const auto p = triple.replay.values<float>();
  const auto t = triple.target.values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    const bool counts = is_judged(site, r[i], p[i]) && std::isfinite(t[i]) && std::isfinite(values[i]);
    values[i] = counts ? site.kept.clamp(values[i]) : 0;
  }
  return result;
}

Series Specimen::run(const Graph& variant, const std::function<void(size_t, TensorMap&)>& change) const {
  throw_if_cancelled();
  const Session session(variant, {site.name});
  Series result;
  for (size_t i = 0; i < feeds.size(); ++i) {
    TensorMap inputs = feeds[i];
    if (change) change(i, inputs);
    result.push_back(judged(session.run(inputs).at(site.name), i));
  }
  return result;
}

Finding Specimen::finding(const char* cause, const char* pattern) const {
  Finding finding = subject.finding_at(site, cause);
  if (pattern != nullptr) finding.pattern = pattern;
  return finding;
}

size_t Specimen::worst_sample(const Series& expected) const {
  std::vector<double> errors;
  for (size_t i = 0; i < target.size(); ++i) errors.push_back(distance({expected[i]}, {target[i]}));
  return std::ranges::max_element(errors) - errors.begin();
}

}  // namespace layerscope::diagnosis
