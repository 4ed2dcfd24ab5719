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
      "or leave it in float without any.";
  return finding;
}

SpeedFinding find_conversion_layers(Timetable& table) {
  SpeedFinding finding = table.claim(speed_cause::conversion, table.where([&](const Entry& entry) {
    return entry.share > 0 && only_converts(*entry.layer, table.nodes().of(*entry.layer));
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

enum class Waiting { for_large_weights, for_weights, for_tensors };

Waiting waiting_of(const Spill& spill) {
  if (!spill.of_weights) return Waiting::for_tensors;
  return spill.room_bytes ? Waiting::for_large_weights : Waiting::for_weights;
}

SpeedFinding describe_spill(Timetable& table, const std::vector<Entry*>& group) {
  const Spill& worst = group.front()->timing->spill.value();
  SpeedFinding finding = table.claim(speed_cause::memory, group);
  const auto say = [&](const char* evidence, const char* advice) {
    finding.evidence =
        fmt::format(fmt::runtime(evidence), layers_text(finding), worst.level, table.time_text(finding.share));
    const bool is_wide = group.front()->layer->bits == 16;
    finding.advice = std::string(is_wide ? "Give these layers 8 bits, which halves their size. " : "") + advice;
  };
  switch (waiting_of(worst)) {
    case Waiting::for_large_weights:
      say("The weights of {} stay in {}, and the kernels wait for them: {}.",
          "Split a layer that is too large by its output channels, or retrain it with fewer.");
      break;
    case Waiting::for_weights:
      say("Fetching the weights of {} from {} outlasts the computing: {}.",
          "Each weight is used too few times. Run several inputs as one batch, or retrain with fewer weights.");
      break;
    case Waiting::for_tensors:
      say("The transfers of {} to and from {} outlast the computing: {}.",
          "A smaller input or an earlier stride shrinks the tensors, after retraining.");
      break;
  }
  if (worst.room_bytes && worst.bytes > worst.room_bytes) {
    finding.evidence +=
        fmt::format(" The slowest has {} of {}, where {} would fit on the chip.", size_text(*worst.bytes),
                    worst.of_weights ? "weights" : "tensors", size_text(*worst.room_bytes));
  }
  return finding;
}

}  // namespace

Findings find_conversions(Timetable& table) { return {find_float_kernels(table), find_conversion_layers(table)}; }

Findings find_spills(Timetable& table) {
  Findings findings;
  for (const Waiting waiting : {Waiting::for_large_weights, Waiting::for_weights, Waiting::for_tensors}) {
    const std::vector<Entry*> group = table.where([&](const Entry& entry) {
      return entry.share > 0 && entry.timing->spill && waiting_of(*entry.timing->spill) == waiting;
    });
    if (!group.empty()) findings.push_back(describe_spill(table, group));
  }
  return findings;
}

}  // namespace layerscope::speed
