#include "diagnose/words/spread.h"

#include "base/text.h"
#include "diagnose/words/words.h"

namespace layerscope::diagnosis {
namespace {

constexpr size_t most_named_shares = 3;

}  // namespace

Finding explain_accumulation(const Subject& subject, const std::vector<const Suspect*>& rest, double error,
                             bool follows_others) {
  double sum = 0;
  for (const Suspect* suspect : rest) sum += suspect->estimate;
  std::vector<std::string> largest;
  for (const Suspect* suspect : std::span(rest).first(std::min(rest.size(), most_named_shares))) {
    largest.push_back(
        fmt::format("'{}' ({})", suspect->site->name, share_text(suspect->estimate / std::max(sum, error))));
  }
  const std::string tensors = count_of(rest.size(), "tensor");
  const std::string books =
      error > threshold::clearly * sum
          ? fmt::format("the errors of {} together leave {}, though one by one they add up to only {}", tensors,
                        decibels(error), decibels(sum))
          : fmt::format("the errors of {} add up to about {}", tensors, decibels(error));
  Finding finding{.cause = cause::accumulation, .stage = subject.info().name, .impact_db = share_to_db(error)};
  finding.evidence =
      fmt::format("{}: {}. The largest shares are those of {}.",
                  follows_others ? "Much of the error is spread" : "The error is spread", books, join(largest, ", "));
  finding.advice = "`layerscope fix` searches for the fewest changes that reach a goal.";
  return finding;
}

void blame_spread_clipping(Finding& finding, const std::vector<const Site*>& clipping) {
  std::vector<std::string> names;
  for (const Site* site : clipping) names.push_back(site->name);
  finding.cause = cause::clipping;
  finding.pattern = pattern::spread;
  finding.evidence = fmt::format(
      "The ranges of {} clip a little each, as after calibration by percentile or by a mean of extremes: {}. Together "
      "with the rounding, that leaves {} dB.",
      count_of(names.size(), "tensor"), list_some(names, most_named_shares), fixed(finding.impact_db.value_or(0), 1));
}

}  // namespace layerscope::diagnosis
