#include <algorithm>
#include <set>

#include "base/text.h"
#include "model/operators.h"
#include "speed/findings/causes.h"

namespace layerscope::speed {
namespace {

constexpr const char* by_rewrite = "`layerscope fix --faster` does that where the device's profile shows a gain.";

std::string other_form_of(const std::string& op) {
  const auto rewritten = [](const char* how) { return fmt::format("{}. {}", how, by_rewrite); };
  if (op == "ConvTranspose") return rewritten("Write it as a Conv and a DepthToSpace");
  if (is(op, trait::convolves))
    return rewritten("Write a stride as a SpaceToDepth before a Conv, and pad an odd kernel with zeros");
  if (is(op, trait::recurrent)) return rewritten("Unroll it over its steps");
  if (is(op, trait::multiplies_matrices)) return rewritten("With constant weights, write it as a 1x1 Conv");
  if (is(op, trait::pools | trait::averages)) {
    return rewritten("Write a large window as a chain of small ones") +
           " For a window that is not square, retrain with a strided Conv.";
  }
  if (is(op, trait::transposes)) return rewritten("Cancel it against another, or split it into steps of four axes");
  if (is_among(op, "Softmax LogSoftmax")) return rewritten("Transpose its axis to the last place");
  if (is_among(op, "Gelu Reciprocal")) return rewritten("Spell it out in simpler operators");
  if (is(op, trait::resamples)) return "Retrain with nearest or linear resizing by a power of 2.";
  if (is(op, trait::activation)) return "Retrain with an activation that the device has, such as Relu.";
  if (is(op, trait::looks_up)) return "Look the rows up in the application, and give them to the model as an input.";
  if (is(op, trait::pointwise | trait::rearranges | trait::joins | trait::picks)) {
    return "Accelerators mostly take this on tensors of four axes with fixed sizes. Export the layers around it in "
           "that form, with constants folded.";
  }
  return "Export it as operators that the device has, or split the model here and run it in the application.";
}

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
  const std::vector<const GraphNode*> nodes = table.nodes_of(first);
  const std::string op = nodes.empty() ? first.type : nodes.front()->op;
  const std::string reason = first.reason.value_or("The compiler does not say why");
  finding.evidence =
      fmt::format("The CPU runs the {} of {}{}. {}{}{}", op, layers_text(finding),
                  finding.source ? ": " + table.time_text(finding.share) : ", for a time that is not known",
                  first.reason ? "The reason: " : "", reason, reason.ends_with('.') ? "" : ".");
  if (breaks > 0) {
    finding.evidence += fmt::format(" {} the accelerator's work in two.",
                                    group.size() == 1 ? "It cuts" : fmt::format("Of these, {} cut", breaks));
  }
  if (values > 0) finding.evidence += fmt::format(" Copies between the two sides: {}.", count_of(values, "value"));
  if (is_last && is(op, trait::view)) {
    finding.advice = "It moves no data. End the model before it, and let the application read that output's shape.";
  } else if (reason.find("deny list") != std::string::npos || reason.find("kept in float") != std::string::npos) {
    finding.advice = "That was asked for. If it is for accuracy, try 16 bits on the accelerator.";
  } else {
    finding.advice = other_form_of(op);
    if (is_last) finding.advice += " As nothing after it is accelerated, the model can also end before it.";
  }
  return finding;
}

}  // namespace

Findings find_fallbacks(Timetable& table) {
  const std::vector<Layer>& layers = table.result().layers;
  const auto is_accelerated = [](const Layer& layer) { return layer.placement == placement::accelerator; };
  const auto lacks_accelerator = [](const Layer& layer) {
    return layer.reason && layer.reason->ends_with("no accelerator");
  };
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
