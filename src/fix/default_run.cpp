#include "fix/default_run.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/error.h"
#include "result/repair.h"

namespace layerscope {
namespace {

// Each side's fastest run counts. They take turns for this long, so that both meet the same disturbances.
constexpr std::chrono::milliseconds timing_span(100);
constexpr int least_timed_runs = 3;

}  // namespace

DefaultRun::DefaultRun(const Graph& graph, const Judge& judge) {
  try {
    accuracy = judge.measure(session.emplace(judge.session_for(graph, {.optimize = true})));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    session.reset();
    failure = error.what();
  }
}

Figure time_beside(const DefaultRun& first, const DefaultRun& second, const SampleStream& samples) {
  if (!first.session || !second.session) return std::nullopt;
  using Clock = std::chrono::steady_clock;
  const TensorMap inputs = samples.source->load(samples.indices.front()).inputs;
  const auto time = [&](const Session& session, double& fastest) {
    const Clock::time_point start = Clock::now();
    session.run(inputs);
    fastest = std::min(fastest, std::chrono::duration<double>(Clock::now() - start).count());
  };
  double of_first = HUGE_VAL;
  double of_second = HUGE_VAL;
  const Clock::time_point end = Clock::now() + timing_span;
  for (int runs = 0; runs < least_timed_runs || Clock::now() < end; ++runs) {
    time(*first.session, of_first);
    time(*second.session, of_second);
  }
  return 100 * of_second / of_first;
}

Edits with_seven_bit_weights(const EditableModel& model, Edits edits) {
  for (const Product& product : model.products) {
    if (!product.weights || edits.contains(*product.weights)) continue;
    const Site& site = model.sites[*product.weights];
    if (!site.weight || site.encoding.dtype != DType::i8 || !has_plain_codes(site)) continue;
    (edits[*product.weights] = rounded_anew(model, *product.weights, change_kind::weights)).rule.seven_bits = true;
  }
  return edits;
}

}  // namespace layerscope
