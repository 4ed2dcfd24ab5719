// Time that goes to moving and converting data.

#include <algorithm>

#include "base/text.h"
#include "model/operators.h"
#include "speed/findings/causes.h"

namespace layerscope::speed {
namespace {

// Vendors have their own names for the layers that they insert.
bool only_converts(const Layer& layer, const std::vector<const GraphNode*>& nodes) {
  const std::string type = to_lower(layer.type);
  const bool is_inserted = type == "layout" || type.ends_with("quantize") || type.find("convert") != std::string::npos;
  const auto rearranges = [](const GraphNode* node) { return is(node->op, trait::rearranges); };
  const auto transposes = [](const GraphNode* node) { return is(node->op, trait::transposes); };
  return is_inserted || is(layer.type, trait::encodes | trait::decodes | trait::casts) ||
         (std::ranges::all_of(nodes, rearranges) && std::ranges::any_of(nodes, transposes));
}

SpeedFinding find_float_kernels(Timetable& table) {
  SpeedFinding finding =
      table.claim(speed_cause::conversion,
                  table.where([](const Entry& entry) { return entry.share > 0 && entry.timing->in_float; }));
  if (finding.layers.empty()) return finding;
  finding.evidence =
      fmt::format("The runtime has no integer kernel for {}, so it dequantizes and computes in float: {}.",
                  layers_text(finding), table.time_text(finding.share));
  finding.advice =
      "Its integer kernels need 8-bit roundings on the input, the weights and the output. Give such a layer all three, "
      " "
      "or leave it in float without any.";
  return finding;
}

SpeedFinding find_conversion_layers(Timetable& table) {
  SpeedFinding finding = table.claim(speed_cause::conversion, table.where([&](const Entry& entry) {
    return entry.share > 0 && only_converts(*entry.layer, table.nodes_of(*entry.layer));
  }));
  for (Entry* entry : table.where([](const Entry& one) { return one.share > 0 && one.timing->conversion_us > 0; })) {
    const double part = std::min(1.0, entry->timing->conversion_us.value_or(0) / entry->timing->time_us.value_or(1));
    finding.layers.push_back(entry->layer->name);
    finding.source = entry->timing->source;
    finding.share += part * entry->share;
    entry->share *= 1 - part;
  }
  if (finding.layers.empty()) return finding;
  finding.evidence = fmt::format("Quantizing, dequantizing and changing layouts take {}, in {}.",
                                 table.time_text(finding.share), layers_text(finding));
  finding.advice =
      "Feed the model and read its outputs in the device's own type and layout, and keep neighbouring layers in one "
      "precision. `layerscope fix --faster` cancels Transposes.";
  return finding;
}

SpeedFinding describe_spill(Timetable& table, const std::vector<Entry*>& group) {
  const Spill& worst = group.front()->timing->spill.value();
  SpeedFinding finding = table.claim(speed_cause::memory, group);
  const std::string where = worst.level.empty() ? "memory" : worst.level;
  finding.evidence =
      fmt::format(fmt::runtime(worst.of_weights ? "The weights of {} stay in {}, and the kernels wait for them: {}."
                                                : "The transfers of {} to and from {} outlast the computing: {}."),
                  layers_text(finding), where, table.time_text(finding.share));
  if (worst.room_bytes && worst.bytes > worst.room_bytes) {
    finding.evidence +=
        fmt::format(" The slowest has {} of {}, where {} would fit on the chip.", size_text(*worst.bytes),
                    worst.of_weights ? "weights" : "tensors", size_text(*worst.room_bytes));
  }
  const bool is_wide = std::ranges::any_of(group, [](const Entry* entry) { return entry->layer->bits > 8; });
  if (is_wide) finding.advice = "Give these layers 8 bits, which halves their size. ";
  finding.advice += worst.of_weights
                        ? "Split a layer that is too large by its output channels, or retrain it with fewer."
                        : "A smaller input or an earlier stride shrinks the tensors, after retraining.";
  return finding;
}

}  // namespace

Findings find_conversions(Timetable& table) { return {find_float_kernels(table), find_conversion_layers(table)}; }

Findings find_spills(Timetable& table) {
  Findings findings;
  for (const bool of_weights : {true, false}) {
    const std::vector<Entry*> group = table.where([&](const Entry& entry) {
      return entry.share > 0 && entry.timing->spill && entry.timing->spill->of_weights == of_weights;
    });
    if (!group.empty()) findings.push_back(describe_spill(table, group));
  }
  return findings;
}

}  // namespace layerscope::speed
