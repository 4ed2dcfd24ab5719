#include <cstdio>
#include "backends/dumps/dump_folder.h"
#include "backends/qualcomm/modelconverter/commands.h"
#include "backends/qualcomm/modelconverter/tables.h"
#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "report/html.h"

namespace layerscope::qualcomm {
namespace {

// One page for all the tables of one kind, each labelled by its folder, and by its name if that is not the usual one.
// Empty if there are none.
std::string chart_tables(const Path& folder, const std::string& file_name, void (*read)(const Path&, Result&)) {
  std::vector<std::string> results;
  std::vector<std::string> labels;
  for (const Path& path : list_tree(folder)) {
    if (!glob_match("*" + Path(file_name).stem().string() + "*.csv", path.filename().string())) continue;
    const Path inner = path.lexically_relative(folder).parent_path();
    labels.push_back(inner.empty() ? folder_name(folder) : inner.string());
    if (path.filename() != file_name) labels.back() += "/" + path.stem().string();
    Result result{.run = {.version = std::string(version()),
                          .command = "rvc4 visualize",
                          .models = {{.role = "target", .path = labels.back()}}},
                  .notes = {NoteKind::fact, "The figures come from " + path.filename().string() +
                                                ", where each is a mean over the samples."}};
    read(path, result);
    results.push_back(result_to_json(result));
  }
  return results.empty() ? "" : render_html(results, labels);
}

int visualize(const Path& folder) {
  FileTransaction transaction;
  std::vector<Path> pages;
  const auto add_page = [&](const char* name, const std::string& html) {
    if (!html.empty()) transaction.write(pages.emplace_back(folder / name), html);
  };
  add_page("layer_outputs_visual.html", chart_tables(folder, comparison_file, read_comparison_csv));
  add_page("layer_cycles_visual.html", chart_tables(folder, cycles_file, read_cycles_csv));
  if (pages.empty()) {
    fail("{} holds no {} or {}, at any depth; run `layerscope rvc4 analyze` first", folder.string(), comparison_file,
         cycles_file);
  }
  transaction.commit();
  for (const Path& page : pages) std::puts(page.c_str());
  return 0;
}

}  // namespace

Command visualize_command() {
  return {"rvc4 visualize", "In place of `modelconverter visualize`: chart its CSV files", [](Flags& flags) {
            const auto folder = std::make_shared<std::string>("output/analysis");
            flags.option("folder", *folder, "DIR",
                         "Holds the CSV files of one model or several (default output/analysis)");
            return [folder](Progress&) { return visualize(*folder); };
          }};
}

}  // namespace layerscope::qualcomm
