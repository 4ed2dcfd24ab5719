#include "report/speed_summary.h"

#include <algorithm>

#include <fmt/format.h>
#include "base/text.h"
#include "base/units.h"

namespace layerscope {

namespace {

template <typename Test>
std::string findings_text(const Result& result, const ShortNames& names, Test is_shown) {
  constexpr size_t most_shown = 3;
  std::vector<SpeedFinding> findings = result.speed_findings;
  std::erase_if(findings, [&](const SpeedFinding& finding) { return !is_shown(finding.cause); });
  std::string text;
  for (size_t index = 0; index < std::min(findings.size(), most_shown); ++index) {
    const SpeedFinding& finding = findings[index];
    text += fmt::format("\nSpeed {}. {}{}\n", index + 1, finding.cause,
                        finding.source ? fmt::format("  {} of the time", share_text(finding.share)) : "");
    text += wrapped("   ", names.within(finding.evidence)) + wrapped("   ", finding.advice);
  }
  if (findings.size() > most_shown)
    text += fmt::format("\n{} more on speed in the report.\n", findings.size() - most_shown);
  return text;
}

}  // namespace

// The line of times has named the hotspot already.
std::string speed_section(const Result& result, const ShortNames& names) {
  // The default profile is no real chip, so only its fallbacks are worth the lines.

  return findings_text(result, names, [&](const std::string& cause) {
    return result.generic_device ? cause == speed_cause::fallback : cause != speed_cause::hotspot;
  });
}

std::string format_speedup_summary(const Result& result) {
  const Speedup& speedup = result.speedup.value();
  const ShortNames names(result);
  const std::string device = result.device.value_or("the device");
  if (speedup.steps.empty()) {
    return printable(
        wrapped("",
                fmt::format("No rewrite lowers the roofline on {}, so faster.onnx is the model as it was.", device)) +
        speed_section(result, names));
  }
  std::string text = fmt::format("Rewrites for {}, with what each saves by the roofline:\n\n", device);
  for (const SpeedStep& step : speedup.steps)
    text +=
        wrapped(fmt::format("{:>10}  ", duration_text(step.saved_us)), names.of(step.node) + ": " + step.change + ".");
  text += fmt::format("\nTime (roofline, a rough estimate): {} -> {}.\nLayers: {} -> {}. On the CPU: {} -> {}.\n",
                      duration_text(speedup.before_us), duration_text(speedup.after_us), speedup.layers_before,
                      speedup.layers_after, speedup.cpu_layers_before, speedup.cpu_layers_after);
  text += fmt::format("On {}, the outputs are {}.\n", count_of(speedup.samples, "sample"),
                      speedup.sqnr_db ? fmt::format("equal to {} dB", fixed(*speedup.sqnr_db, 0)) : "identical");
  for (const Note& note : speedup.notes) text += wrapped("Note: ", note.text);
  return printable(
      text + findings_text(result, names, [](const std::string& cause) { return cause == speed_cause::fallback; }));
}

}  // namespace layerscope
