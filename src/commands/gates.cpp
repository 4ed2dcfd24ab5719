#include "commands/gates.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <pugixml.hpp>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/task_gates.h"

namespace layerscope {
namespace {

constexpr double default_sqnr_tolerance = 1;
constexpr double default_time_tolerance = 25;

bool simulates_nothing(const Result& result) {
  const auto is_untouched = [](const TensorRow& row) { return !row.encoding && row.status != Status::compared; };
  return result.run.simulated && result.samples > 0 && std::ranges::all_of(result.inputs, is_untouched) &&
         std::ranges::all_of(result.tensors, is_untouched) && std::ranges::all_of(result.weights, is_untouched);
}

// Masks are made of infinities, but NaN never belongs in an output.
Gate whole_run_gate(const Result& result) {
  std::vector<std::string> failures;
  if (result.run.partial)
    failures.push_back("the run is partial" + (result.run.failure ? ": " + *result.run.failure : ""));
  if (result.samples == 0) failures.emplace_back("nothing was compared");
  if (simulates_nothing(result))
    failures.emplace_back("nothing was quantized, so the float model was compared with itself");
  for (const TensorRow& row : result.outputs) {
    if (result.samples > 0 && row.status == Status::unpaired)
      failures.push_back(fmt::format("output '{}' has no value", row.name));
    if (row.target_non_finite > 0) failures.push_back(fmt::format("output '{}' holds NaN or Inf", row.name));
  }
  for (const TensorRow& row : result.tensors) {
    if (row.has(Flag::missing_samples)) {
      const char* problem = row.shape_mismatches > 0 ? "is cut short or of another shape in" : "is missing from";
      failures.push_back(fmt::format("'{}' {} some samples", row.name, problem));
    }
    if (row.non_finite_mismatches > 0) failures.push_back(fmt::format("'{}' holds NaN or Inf on one side", row.name));
  }
  return gate_from("whole run", failures, count_of(result.samples, "sample") + ", with no NaN and nothing missing");
}

// Indices and booleans have no SQNR; they are judged through the float outputs, and alone must be identical.
Gate minimum_gate(const Result& result, const char* name, Figure Figures::* figure, double minimum, const char* unit) {
  const auto is_exempt = [](const TensorRow& row) { return row.has(Flag::not_float); };
  const bool has_floats = !std::ranges::all_of(result.outputs, is_exempt);
  std::vector<std::string> failures;
  if (result.outputs.empty()) failures.emplace_back("there is no output to judge");
  for (const TensorRow& row : result.outputs) {
    if (row.status == Status::identical || (has_floats && is_exempt(row))) continue;
    if (!(row.*figure)) {
      failures.push_back(fmt::format("'{}' has no figure ({})", row.name,
                                     row.reason.value_or(fmt::format("{}", fmt::join(row.flags, ", ")))));
    } else if (*(row.*figure) < minimum) {
      failures.push_back(fmt::format("'{}' has {:.6g}{}, below {}{}", row.name, *(row.*figure), unit, minimum, unit));
    }
  }
  return gate_from(name, failures, fmt::format("every output reaches {}{}", minimum, unit));
}

Gate coverage_gate(const Result& result, double minimum) {
  const double share = result.coverage.share.value_or(0);
  return {"min-coverage", share >= minimum,
          fmt::format("{:.4g} of the tensors were compared; the least allowed is {}", share, minimum)};
}

Gate accuracy_gate(const Result& result, const Result& baseline, double tolerance_db) {
  // Float32 rounding alone differs this much between two right answers.
  constexpr double equal_db = 120;
  const auto quality = [&](const TensorRow& row) {
    return row.status == Status::identical ? equal_db
           : row.sqnr_db                   ? Figure(std::min(*row.sqnr_db, equal_db))
                                           : std::nullopt;
  };
  const auto in_words = [&](const TensorRow& row) {
    return row.sqnr_db ? fixed(*row.sqnr_db, 2) + " dB" : row.status == Status::identical ? "identical" : "no figure";
  };
  std::vector<std::string> failures;
  for (const TensorRow& before : baseline.outputs) {
    const auto now = std::ranges::find(result.outputs, before.name, &TensorRow::name);
    if (now == result.outputs.end()) {
      failures.push_back(fmt::format("output '{}' is gone", before.name));
    } else if (quality(before) && (!quality(*now) || *quality(*now) < *quality(before) - tolerance_db)) {
      failures.push_back(fmt::format("'{}' fell from {} to {} (tolerance {} dB)", before.name, in_words(before),
                                     in_words(*now), tolerance_db));
    }
  }
  if (std::ranges::none_of(baseline.outputs, [&](const TensorRow& row) { return quality(row).has_value(); })) {
    failures.emplace_back("the baseline has no output figures to compare with");
  }
  return gate_from("baseline accuracy", failures, fmt::format("no output lost more than {} dB", tolerance_db));
}

std::optional<Gate> placement_gate(const Result& result, const Result& baseline) {
  std::map<std::string, std::string> placements;
  for (const Layer& layer : result.layers) {
    for (const std::string& node : layer.nodes) placements[node] = layer.placement.value_or("");
  }
  std::vector<std::string> failures;
  bool any = false;
  for (const Layer& layer : baseline.layers) {
    if (layer.placement != placement::accelerator) continue;
    any = true;
    for (const std::string& node : layer.nodes) {
      if (placements.contains(node) && placements.at(node) != placement::accelerator) {
        failures.push_back(fmt::format("node '{}' left the accelerator", node));
      }
    }
  }
  if (!any) return std::nullopt;
  if (result.layers.empty()) failures.emplace_back("this run has no placement");
  if (result.subgraphs.size() > baseline.subgraphs.size()) {
    failures.push_back(
        fmt::format("it runs in {} subgraphs, not {}", result.subgraphs.size(), baseline.subgraphs.size()));
  }
  return gate_from("baseline placement", failures, "no node left the accelerator");
}

std::optional<Gate> time_gate(const Result& result, const Result& baseline, double tolerance) {
  std::vector<std::string> failures;
  bool any = false;
  for (const Timing& before : baseline.total_times) {
    for (const Timing& now : result.total_times) {
      if (before.side != "target" || now.side != before.side || now.source != before.source) continue;
      const bool in_time = before.time_us && now.time_us;
      const Figure was = in_time ? before.time_us : before.cycles;
      const Figure is = in_time ? now.time_us : now.cycles;
      if (!was || !is) continue;
      any = true;
      if (*is > *was * (1 + tolerance / 100)) {
        failures.push_back(fmt::format("the {} time rose from {:.0f} to {:.0f} {} (tolerance {}%)", now.source, *was,
                                       *is, in_time ? "us" : "cycles", tolerance));
      }
    }
  }
  if (!any) return std::nullopt;
  return gate_from("baseline time", failures, fmt::format("no total rose by more than {}%", tolerance));
}

}  // namespace

Gate gate_from(const std::string& name, const std::vector<std::string>& failures, const std::string& success) {
  constexpr size_t most_named = 8;
  if (failures.empty()) return {name, true, success};
  const auto shown = static_cast<ptrdiff_t>(std::min(failures.size(), most_named));
  const std::string rest =
      failures.size() > most_named ? fmt::format("; and {} more", failures.size() - most_named) : "";
  return {name, false, join({failures.begin(), failures.begin() + shown}, "; ") + rest};
}

Gates::Gates(GateOptions options) : options_(std::move(options)), causes_(parse_causes(options_.fail_on)) {
  const auto require = [](const char* flag, std::optional<double> value, double low, double high) {
    if (value && !(*value >= low && *value <= high))
      fail("{}: found {}, expected a number from {} to {}", flag, *value, low, high);
  };
  require("--min-sqnr", options_.min_sqnr, -1000, 1000);
  require("--min-cosine", options_.min_cosine, -1, 1);
  require("--min-coverage", options_.min_coverage, 0, 1);
  require("--max-drop", options_.max_drop, 0, 1e9);
  require("--metric-tolerance", options_.metric_tolerance, 0, 1e9);
  require("--sqnr-tolerance", options_.sqnr_tolerance, 0, 1000);
  require("--time-tolerance", options_.time_tolerance, 0, 1e6);
  if (!options_.baseline.empty()) baseline_ = load_result(options_.baseline);
}

std::vector<Gate> Gates::check(const Result& result) const {
  if (!options_.min_sqnr && !options_.min_cosine && !options_.min_coverage && !options_.max_drop && causes_.empty() &&
      !baseline_ && options_.junit.empty())
    return {};
  std::vector<Gate> gates = {whole_run_gate(result)};
  if (options_.min_sqnr)
    gates.push_back(
        with_caveat(minimum_gate(result, "min-sqnr", &Figures::sqnr_db, *options_.min_sqnr, " dB"), result));
  if (options_.min_cosine)
    gates.push_back(
        with_caveat(minimum_gate(result, "min-cosine", &Figures::cosine, *options_.min_cosine, ""), result));
  if (options_.min_coverage) gates.push_back(coverage_gate(result, *options_.min_coverage));
  if (options_.max_drop) gates.push_back(drop_gate(result, *options_.max_drop));
  if (!causes_.empty()) gates.push_back(cause_gate(result, causes_));
  if (!baseline_) return gates;
  gates.push_back(accuracy_gate(result, *baseline_, options_.sqnr_tolerance.value_or(default_sqnr_tolerance)));
  const double time_tolerance = options_.time_tolerance.value_or(default_time_tolerance);
  for (const auto& gate : {baseline_metric_gate(result, *baseline_, options_.metric_tolerance),
                           placement_gate(result, *baseline_), time_gate(result, *baseline_, time_tolerance)}) {
    if (gate) gates.push_back(*gate);
  }
  return gates;
}

std::string format_junit(const std::vector<Gate>& gates) {
  pugi::xml_document document;
  pugi::xml_node suite = document.append_child("testsuites").append_child("testsuite");
  suite.append_attribute("name") = "layerscope";
  suite.append_attribute("tests") = gates.size();
  suite.append_attribute("failures") = std::ranges::count(gates, false, &Gate::passed);
  for (const Gate& gate : gates) {
    const std::string detail = printable(gate.detail);
    pugi::xml_node test = suite.append_child("testcase");
    test.append_attribute("classname") = "layerscope";
    test.append_attribute("name") = gate.name.c_str();
    if (!gate.passed) test.append_child("failure").append_attribute("message") = detail.c_str();
    test.append_child("system-out").text() = detail.c_str();
  }
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

int exit_status(const Result& result) {
  if (result.run.failure) return static_cast<int>(ErrorKind::device);
  return std::ranges::all_of(result.gates, &Gate::passed) ? 0 : 1;
}

}  // namespace layerscope
