#include "commands/report.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/io.h"
#include "report/comparison_summary.h"
#include "report/html.h"
#include "result/result.h"

namespace layerscope {
namespace {

Path saved_result_file(const Path& run) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(run, ignored)) return run;
  Path file = run / "result.json";
  if (!std::filesystem::exists(file, ignored)) {
    fail("{}: found no result.json in this folder; give the folder that `layerscope inspect -o` wrote", run.string());
  }
  return file;
}

// Each run's folder or file name, or the paths as given where those names are not all different.
std::vector<std::string> saved_run_labels(const std::vector<Path>& files, const std::vector<std::string>& given) {
  std::vector<std::string> labels;
  for (const Path& file : files) {
    const Path whole = std::filesystem::absolute(file).lexically_normal();
    labels.push_back((whole.filename() == "result.json" ? whole.parent_path().filename() : whole.stem()).string());
  }
  return std::set(labels.begin(), labels.end()).size() == labels.size() ? labels : given;
}

Path report_destination(const ReportOptions& options, const std::vector<Path>& files) {
  const bool single = files.size() == 1;
  const char* name = single ? "report.html" : "comparison.html";
  if (options.output.empty()) return single ? files[0].parent_path() / name : Path(name);
  std::error_code ignored;
  Path output = options.output;
  if (!output.has_filename() || std::filesystem::is_directory(output, ignored)) return output / name;
  if (std::ranges::any_of(files,
                          [&](const Path& file) { return std::filesystem::equivalent(file, output, ignored); })) {
    fail("{}: the report would replace the result that it is made from; give -o a name that ends in .html",
         options.output);
  }
  return output;
}

}  // namespace

WrittenReport report(const ReportOptions& options) {
  if (options.runs.empty()) fail("no run was given; give one or more folders that `layerscope inspect -o` wrote");
  std::vector<Path> files;
  for (const std::string& run : options.runs) files.push_back(saved_result_file(run));
  const std::vector<std::string> labels = saved_run_labels(files, options.runs);
  std::vector<LabelledResult> runs;
  std::vector<std::string> texts;
  for (size_t at = 0; at < files.size(); ++at) {
    // Loading checks every field's type, which the page relies on.
    runs.push_back({labels[at], load_result(files[at])});
    texts.push_back(result_to_json(runs.back().result));
  }
  const Path destination = report_destination(options, files);
  const bool single = runs.size() == 1;
  // A single run takes no label, so that its page is the one that `inspect` wrote.
  write_file(destination, single ? render_html(texts) : render_html(texts, labels));
  return {destination.string(), single ? "" : format_comparison(runs)};
}

}  // namespace layerscope
