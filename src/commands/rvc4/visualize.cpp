#include "backends/dumps/dump_folder.h"
#include "base/error.h"
#include "base/version.h"
#include "commands/rvc4.h"
#include "commands/rvc4/tables.h"
#include "report/html.h"

namespace layerscope {
namespace {

// One page for all the tables of one kind, each labelled by its folder. Empty if there are none.
std::string chart_tables(const Path& folder, const std::string& file_name, void (*read)(const Path&, Result&)) {
  std::vector<std::string> results;
  std::vector<std::string> labels;
  for (const Path& path : list_tree(folder)) {
    if (path.filename() != file_name) continue;
    const Path inner = path.lexically_relative(folder).parent_path();
    labels.push_back(inner.empty() ? folder_name(folder) : inner.string());
    Result result{
        .run = {.version = std::string(version()),
                .command = "rvc4 visualize",
                .models = {{.role = "target", .path = labels.back()}}},
        .notes = {NoteKind::fact, "The figures come from " + file_name + ", where each is a mean over the samples."}};
    read(path, result);
    results.push_back(result_to_json(result));
  }
  return results.empty() ? "" : render_html(results, labels);
}

}  // namespace

std::vector<Path> rvc4_visualize(const Path& folder) {
  FileTransaction transaction;
  std::vector<Path> pages;
  const auto add_page = [&](const char* name, const std::string& html) {
    if (!html.empty()) transaction.write(pages.emplace_back(folder / name), html);
  };
  add_page("layer_outputs_visual.html", chart_tables(folder, rvc4::comparison_file, rvc4::read_comparison_csv));
  add_page("layer_cycles_visual.html", chart_tables(folder, rvc4::cycles_file, rvc4::read_cycles_csv));
  if (pages.empty()) {
    fail("{} holds no {} or {}, at any depth; run `layerscope rvc4 analyze` first", folder.string(),
         rvc4::comparison_file, rvc4::cycles_file);
  }
  transaction.commit();
  return pages;
}

}  // namespace layerscope
