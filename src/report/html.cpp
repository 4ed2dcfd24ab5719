// web/src/data/load.ts reads what this writes.
#include "report/html.h"

#include <fmt/format.h>
#include <simdutf.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <new>

#include <set>
#include "base/json.h"
#include "base/text.h"
#include "report/html_page.h"
#include "stats/figures.h"

namespace layerscope {
namespace {

// Plots are most of a result and few are ever opened, so they go into blocks that the page unpacks on demand.
constexpr size_t plots_per_block = 64;
// Up to this size a result stays plain JSON, in which text search finds names.
constexpr size_t plain_result_bytes = size_t{512} * 1024;
// Plotted points are rounded to a thousandth of their span or finer, which is less than a pixel.
constexpr int plotted_digits = 3;
// Scatter plots are most of a huge model's page, so its rows share this many points: about 4 MB.
constexpr size_t scatter_point_budget = 700'000;

std::string to_base64(std::string_view bytes) {
  std::string text(simdutf::base64_length_from_binary(bytes.size()), '\0');
  simdutf::binary_to_base64(bytes.data(), bytes.size(), text.data());
  return text;
}

std::string deflated(std::string_view text) {
  uLongf size = compressBound(text.size());
  std::string bytes(size, '\0');
  const int status = compress2(reinterpret_cast<Bytef*>(bytes.data()), &size,
                               reinterpret_cast<const Bytef*>(text.data()), text.size(), Z_DEFAULT_COMPRESSION);
  if (status != Z_OK) throw std::bad_alloc();
  bytes.resize(size);
  return bytes;
}

// Neither form holds a "<", so no name in the data can end the element.
std::string data_element(const std::string& id, const Json& data, size_t most_plain_bytes) {
  const std::string text = dump_json(data);
  const bool plain = text.size() <= most_plain_bytes;
  return fmt::format("<script type=\"application/{}\" id=\"{}\">{}</script>\n", plain ? "json" : "zlib", id,
                     plain ? replace_all(text, "<", "\\u003c") : to_base64(deflated(text)));
}

void round_for_plotting(Json& plot, const char* member) {
  const auto values = plot.find(member);
  if (values == plot.end() || !values->is_array()) return;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const Json& value : *values) {
    if (!value.is_number()) continue;
    low = std::min(low, value.get<double>());
    high = std::max(high, value.get<double>());
  }
  const double factor = std::pow(10.0, plotted_digits - std::floor(std::log10(high - low)));
  if (!std::isnormal(factor)) return;
  for (Json& value : *values) {
    if (value.is_number()) value = std::round(value.get<double>() * factor) / factor;
  }
}

// Keeps points from the worst error to the least, at even steps.
void thin_scatter(Json& plot, size_t most) {
  Scatter all;
  from_json(plot, all, "scatter");
  const size_t count = std::min(all.reference.size(), all.target.size());
  if (count <= most) return;
  std::vector<std::pair<double, size_t>> by_error;
  for (size_t at = 0; at < count; ++at) {
    const double error = std::abs(all.target[at] - all.reference[at]);
    if (!std::isnan(error)) by_error.emplace_back(-error, at);
  }
  std::ranges::sort(by_error);
  Scatter kept;
  for (size_t rank = 0; rank < by_error.size(); rank += (count + most - 1) / most) {
    kept.reference.push_back(all.reference[by_error[rank].second]);
    kept.target.push_back(all.target[by_error[rank].second]);
  }
  plot = to_json(kept);
}

Json take_plots(Json& row) {
  Json plots = Json::object();
  for (const char* name : {"histogram", "scatter", "by_channel", "by_sample"}) {
    const auto plot = row.find(name);
    if (plot == row.end() || !plot->is_object()) continue;
    plots[name] = std::move(*plot);
    row.erase(name);
  }
  return plots;
}

void shrink_plots(Json& plots, size_t most_points) {
  for (auto& [name, plot] : plots.items()) {
    if (name == "scatter") thin_scatter(plot, most_points);
    if (name == "histogram") continue;
    for (const char* member : {"reference", "target", "sqnr_db"}) round_for_plotting(plot, member);
  }
}

// Their pictures magnify the error, so their points keep every digit.
std::set<Json> blamed_names(const Json& result) {
  std::set<Json> names;
  for (const Json& finding : result.value("findings", Json::array())) {
    for (const char* member : {"tensor", "weight"}) names.insert(finding.value(member, Json()));
  }
  return names;
}

// Leaves in each row that had plots their place: `"plots_at": [block, index]`.
std::vector<Json> split_off_plots(Json& result) {
  std::vector<Json*> rows;
  for (const char* name : {"inputs", "outputs", "tensors", "weights"}) {
    const auto table = result.find(name);
    if (table == result.end() || !table->is_array()) continue;
    for (Json& row : *table) rows.push_back(&row);
  }
  const std::set<Json> blamed = blamed_names(result);
  std::vector<Json> blocks;
  for (Json* row : rows) {
    Json plots = take_plots(*row);
    if (plots.empty()) continue;
    if (!blamed.contains(row->value("name", ""))) shrink_plots(plots, 1 + scatter_point_budget / rows.size());
    if (blocks.empty() || blocks.back().size() == plots_per_block) blocks.push_back(Json::array());
    (*row)["plots_at"] = {blocks.size() - 1, blocks.back().size()};
    blocks.back().push_back(std::move(plots));
  }
  return blocks;
}

}  // namespace

bool is_own_page(std::string_view html) {
  return html.find("<title>layerscope report</title>") != std::string_view::npos;
}

std::string render_html(const std::vector<std::string>& result_json_texts, const std::vector<std::string>& labels) {
  std::string page(html_page_start());
  for (size_t run = 0; run < result_json_texts.size(); ++run) {
    Json result = parse_json(result_json_texts[run], "result.json");
    const std::vector<Json> blocks = split_off_plots(result);
    if (run < labels.size()) result["label"] = labels[run];
    page += data_element(fmt::format("run-{}", run), result, plain_result_bytes);
    for (size_t block = 0; block < blocks.size(); ++block) {
      page += data_element(fmt::format("plots-{}-{}", run, block), blocks[block], 0);
    }
  }
  return page + "</body>\n</html>\n";
}

}  // namespace layerscope
