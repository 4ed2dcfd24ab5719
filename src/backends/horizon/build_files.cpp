#include "backends/horizon/build_files.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"

namespace layerscope::horizon {
namespace {

// From "1,250 us (3.4% of model)", "<1 us" or "0". In a short model the share has more digits than the time.
double cost_in_us(const std::string& cell, double latency_us, const std::string& origin) {
  constexpr double share_is_finer_below_us = 1000;
  const std::string text = replace_all(cell, ",", "");
  const std::vector<std::string_view> words = split_words(text);
  if (words.empty() || words[0].starts_with('<')) return 0;
  const std::optional<double> amount = parse_double(words[0]);
  if (!amount || !std::isfinite(*amount) || *amount < 0 || (words.size() > 1 && words[1] != "us")) {
    fail("{}: found the cost '{}', expected one such as '2 us'", origin, printable(cell));
  }
  const bool has_share = words.size() > 2 && glob_match("(?*%", words[2]) && latency_us < share_is_finer_below_us;
  const auto percent = has_share ? parse_double(words[2].substr(1, words[2].size() - 2)) : std::nullopt;
  return percent >= 0 && percent <= 100 ? *percent * latency_us / 100 : *amount;
}

std::optional<Shape> bracketed_shape(std::string_view text) {
  if (!glob_match("[?*]", text)) return std::nullopt;
  Shape shape;
  for (const std::string_view size : split(text.substr(1, text.size() - 2), ',')) {
    shape.push_back(parse_int(size).value_or(-1));
  }
  return is_fixed(shape) ? std::optional(shape) : std::nullopt;
}

LayerEstimate estimate_of_row(const Json& header, const Json& row, double latency_us, const std::string& origin) {
  // "computing cost" may be followed by a remark.
  const auto cell = [&](std::string_view heading) -> std::string {
    for (size_t i = 0; i < header.size(); ++i) {
      if (header[i].get<std::string>().starts_with(heading)) return row.at(i);
    }
    return "";
  };
  const std::optional<int64_t> operations = parse_int(replace_all(cell("ops"), ",", ""));
  return {.name = cell("layer"),
          .macs = operations ? std::optional(*operations / 2) : std::nullopt,
          .shape = bracketed_shape(cell("original output shape")),
          .aligned_shape = cell("aligned output shape"),
          .compute_us = cost_in_us(cell("computing cost"), latency_us, origin),
          .load_store_us = cost_in_us(cell("load/store cost"), latency_us, origin),
          .active_period = cell("active period")};
}

}  // namespace

std::vector<CalibratedNode> parse_quant_info(std::string_view text, const std::string& origin) try {
  const Json root = parse_json(text, origin);
  if (!root.is_object() || root.empty()) fail("{}: found no nodes, expected hb_mapper's quantization info", origin);
  std::vector<CalibratedNode> nodes;
  for (const auto& [name, entry] : root.items()) {
    CalibratedNode node{name, entry.at("type"), entry.at("inputs"), entry.at("outputs")};
    for (const Json& listed : entry.value("thresholds", Json::array())) {
      const double threshold = listed.is_array() && listed.size() == 1 ? listed[0].get<double>() : 0;
      node.thresholds.push_back(threshold > 0 ? std::optional(threshold) : std::nullopt);
    }
    node.thresholds.resize(node.inputs.size());
    if (const Json cosine = entry.value("cosine_similarity", Json()); cosine.is_string()) node.cosine = cosine;
    nodes.push_back(std::move(node));
  }
  return nodes;
} catch (const Json::exception& error) {
  fail("{}: expected a type, inputs, outputs and thresholds for each node: {}", origin, error.what());
}

std::string unrounded_name(const std::string& tensor) {
  constexpr std::string_view ending = "_calibrated";
  return tensor.ends_with(ending) ? tensor.substr(0, tensor.size() - ending.size()) : tensor;
}

SubgraphEstimate parse_subgraph_estimate(std::string_view text, const std::string& origin) try {
  const Json summary = parse_json(text, origin).at("summary");
  SubgraphEstimate estimate{.speed = {summary.at("latency (us)")}};
  if (summary.contains("DDR bytes per run")) estimate.speed.ddr_bytes = summary["DDR bytes per run"].get<double>();
  const Json rows = summary.value("layer details", Json::array());
  for (size_t i = 1; i < rows.size(); ++i) {
    estimate.layers.push_back(estimate_of_row(rows.at(0), rows.at(i), estimate.speed.latency_us, origin));
  }
  return estimate;
} catch (const Json::exception& error) {
  fail("{}: expected a summary with the latency and a table of layers: {}", origin, error.what());
}

}  // namespace layerscope::horizon
