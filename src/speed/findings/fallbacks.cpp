#include <algorithm>
#include <set>

#include "base/text.h"
#include "model/operators.h"
#include "speed/findings/causes.h"
#include "speed/findings/other_forms.h"

namespace layerscope::speed {
namespace {

// Which layers have one on the accelerator before them, and which after.
struct Neighbours {
  explicit Neighbours(const std::vector<Layer>& layers) {
    for (const Layer& layer : layers) {
      for (const std::string& input : layer.inputs) {
        readers[input].push_back(&layer);
        is_linked = true;
      }
      by_name[layer.name] = &layer;
    }
  }

  bool reaches_accelerator(const Layer& start, bool forwards) const {
    std::vector<const Layer*> waiting{&start};
    std::set<const Layer*> seen;
    while (!waiting.empty()) {
      const Layer* layer = waiting.back();
      waiting.pop_back();
      if (layer->placement == placement::accelerator) return true;
      if (!seen.insert(layer).second) continue;
      if (forwards && readers.contains(layer->name))
        std::ranges::copy(readers.at(layer->name), std::back_inserter(waiting));
      for (const std::string& input : layer->inputs) {
        if (!forwards && by_name.contains(input)) waiting.push_back(by_name.at(input));
      }
    }
    return false;
  }

  // What it takes from the accelerator, and hands to it.
  int64_t crossing_values(const Layer& layer) const {
    const auto values = [](const Layer& of) { return of.shape && is_fixed(*of.shape) ? element_count(*of.shape) : 0; };
    const auto is_accelerated = [](const Layer* other) { return other->placement == placement::accelerator; };
    int64_t count =
        readers.contains(layer.name) && std::ranges::any_of(readers.at(layer.name), is_accelerated) ? values(layer) : 0;
    for (const std::string& input : layer.inputs) {
      if (by_name.contains(input) && is_accelerated(by_name.at(input))) count += values(*by_name.at(input));
    }
    return count;
  }

  std::map<std::string, const Layer*> by_name;
  std::map<std::string, std::vector<const Layer*>> readers;
  bool is_linked = false;
};

SpeedFinding describe_fallback(Timetable& table, const Neighbours& around, const std::vector<Entry*>& group) {
  const Layer& first = *group.front()->layer;
  size_t breaks = 0;
  int64_t values = 0;
  bool is_last = around.is_linked;
  for (const Entry* entry : group) {
    const bool has_later = around.reaches_accelerator(*entry->layer, true);
    breaks += has_later && around.reaches_accelerator(*entry->layer, false) ? 1 : 0;
    values += around.crossing_values(*entry->layer);
    is_last = is_last && !has_later;
  }
  SpeedFinding finding = table.claim(speed_cause::fallback, group);
  const std::vector<const GraphNode*> nodes = table.nodes().of(first);
  const std::string op = nodes.empty() ? first.type : nodes.front()->op;
  const std::string reason = first.reason.value_or("The compiler does not say why");
  finding.evidence =
      fmt::format("The CPU runs the {} of {}{}. {}{}{}", op, layers_text(finding),
                  finding.source ? ": " + table.time_text(finding.share) : ", for a time that is not known",
                  first.reason ? "The reason: " : "", reason, reason.ends_with('.') ? "" : ".");
  if (breaks > 0) {
    finding.evidence +=
        fmt::format(" {} the accelerator's work in two.",
                    group.size() == 1        ? "It cuts"
                    : breaks == group.size() ? "Each cuts"
                                             : fmt::format("Of these, {} cut{}", breaks, breaks == 1 ? "s" : ""));
  }
  if (values > 0) finding.evidence += fmt::format(" Copies between the two sides: {}.", count_of(values, "value"));
  if (is_last && is(op, trait::view)) {
    finding.advice = "It moves no data. End the model before it, and let the application read that output's shape.";
  } else if (first.fallback == Fallback::asked_for) {
    finding.advice = "That was asked for. If it is for accuracy, try 16 bits on the accelerator.";
  } else {
    finding.advice = other_form_of(op, table.profile());
    if (is_last) finding.advice += " As nothing after it is accelerated, the model can also end before it.";
  }
  return finding;
}

}  // namespace

Findings find_fallbacks(Timetable& table) {
  const std::vector<Layer>& layers = table.result().layers;
  const auto is_accelerated = [](const Layer& layer) { return layer.placement == placement::accelerator; };
  const auto lacks_accelerator = [](const Layer& layer) { return layer.fallback == Fallback::no_accelerator; };
  if (std::ranges::none_of(layers, is_accelerated) && std::ranges::any_of(layers, lacks_accelerator)) return {};
  std::map<std::pair<std::string, std::optional<std::string>>, std::vector<Entry*>> groups;
  for (Entry* entry : table.where([](const Entry& one) { return one.layer->placement == placement::cpu; }))
    groups[{entry->layer->type, entry->layer->reason}].push_back(entry);
  const Neighbours around(layers);
  Findings findings;
  for (const auto& [key, group] : groups) findings.push_back(describe_fallback(table, around, group));
  return findings;
}

}  // namespace layerscope::speed
