#include "diagnose/words/advice.h"

#include <cctype>

#include "base/text.h"
#include "diagnose/words/words.h"

namespace layerscope::diagnosis {
namespace {

std::string gain_text(const TriedChange& tried, bool of_slice) {
  return fmt::format("{}gains {} dB{}", of_slice ? "that part " : "", fixed(tried.gain_db, 1),
                     tried.simulated ? " in a simulation" : " when tried");
}

std::string sentence(std::string text) {
  text[0] = static_cast<char>(std::toupper(text[0]));
  return text + ".";
}

}  // namespace

void advise(Finding& finding, const std::vector<Remedy>& remedies,
            const std::vector<std::optional<TriedChange>>& outcomes, bool is_first) {
  std::vector<std::string> options;
  std::string remark;
  Figure best;
  Figure best_advised;
  for (size_t i = 0; i < remedies.size(); ++i) {
    const std::optional<TriedChange>& tried = outcomes[i];
    if (!tried) {
      if (!remedies[i].words.empty() && finding.tensor)
        options.push_back(remedies[i].words + " (this could not be tried here)");
      continue;
    }
    finding.tried.push_back(*tried);
    best = std::max(best, Figure(tried->gain_db));
    if (remedies[i].words.empty()) {
      finding.tried.back().change = "remove this error";

      remark = tried->gain_db > threshold::whole_error_db
                   ? "In a simulation, this is nearly all of the outputs' error."
                   : sentence(tried->gain_db < threshold::worthwhile_db
                                  ? "removing only this error gains nothing in a simulation"
                                  : "removing this error " + gain_text(*tried, false));
      best_advised = best;
    } else if (tried->gain_db >= best_advised.value_or(0) + threshold::worthwhile_db) {
      options.push_back(fmt::format("{} ({})", tried->change, gain_text(*tried, remedies[i].slice.has_value())));
      best_advised = tried->gain_db;
      if (!finding.gain && finding.cause != cause::mismatch) finding.gain = tried->gain_db;
    }
  }
  if (!finding.gain && finding.cause != cause::mismatch) finding.gain = best;
  if (options.empty() && best && !best_advised) {
    remark = fmt::format("No change of {} that was tried gains more than {} dB{}.",
                         finding.tensor ? "this layer alone" : "ranges or bits", fixed(std::max(*best, 0.1), 1),
                         is_first ? "" : ", while the errors above remain");
  }
  std::vector<std::string> parts{options.empty() ? "" : sentence(join(options, ", or ")), finding.advice, remark};
  std::erase(parts, "");
  finding.advice = join(parts, " ");
}

}  // namespace layerscope::diagnosis
