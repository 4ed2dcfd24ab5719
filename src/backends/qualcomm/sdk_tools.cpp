#include "backends/qualcomm/sdk_tools.h"

#include "base/error.h"
#include "base/text.h"
#include "device/process.h"

namespace layerscope::qualcomm {
namespace {

// Runs a tool in a scratch folder, where it sees its input under a plain name and may leave what files it likes.
class ToolRun {
 public:
  ToolRun(const Path& input, const std::string& plain_name) {
    std::filesystem::create_symlink(std::filesystem::absolute(input), scratch_.path() / plain_name);
  }

  ProcessResult run(const std::vector<std::string>& argv) const {
    return run_process({.argv = argv, .folder = scratch_.path()});
  }
  bool wrote(const std::string& name) const { return std::filesystem::exists(scratch_.path() / name); }
  std::string text_of(const std::string& name, const std::string& tool, const ProcessResult& result) const {
    require_success(result, tool);
    if (!wrote(name)) fail_device("{} wrote no table{}", tool, last_words(result));
    return read_text(scratch_.path() / name);
  }

 private:
  TempFolder scratch_;
};

}  // namespace

Network describe_dlc(const Path& dlc) {
  const std::string tool = find_program("snpe-dlc-info") ? "snpe-dlc-info" : "qairt-dlc-info";
  if (!find_program(tool)) {
    fail_device(
        "reading a DLC needs snpe-dlc-info or qairt-dlc-info, and neither is on PATH; source the SDK's "
        "bin/envsetup.sh, or save the tool's output elsewhere and pass it with --metadata");
  }
  const ToolRun scratch(dlc, "model.dlc");
  const ProcessResult result = scratch.run({tool, "-i", "model.dlc", "-s", "info.csv"});
  require_success(result, tool);
  // The printed table is the form that most releases have been seen to write.
  const bool is_printed = result.out.find("| Id") != std::string::npos;
  return parse_dlc_info(is_printed ? decode_text(result.out) : scratch.text_of("info.csv", tool, result),
                        "the output of " + tool);
}

Profile view_snpe_log(const Path& log) {
  const ToolRun scratch(log, "SNPEDiag.log");
  const std::string origin = std::string("the output of ") + snpe_log_viewer;
  ProcessResult result =
      scratch.run({snpe_log_viewer, "--input_log", "SNPEDiag.log", "--csv_format_version", "2", "--output", "new.csv"});
  if (result.ok() && scratch.wrote("new.csv")) {
    return parse_profile(scratch.text_of("new.csv", snpe_log_viewer, result), origin);
  }
  // In older releases the CSV has every inference and the printed text has the names.
  result = scratch.run({snpe_log_viewer, "--input_log", "SNPEDiag.log", "--output", "old.csv"});
  Profile profile = parse_profile(scratch.text_of("old.csv", snpe_log_viewer, result), origin);
  std::map<std::optional<int64_t>, ProfiledLayer> printed;
  for (const ProfiledLayer& layer : parse_profile(decode_text(result.out), origin).layers) printed[layer.id] = layer;
  for (ProfiledLayer& layer : profile.layers) {
    if (!printed.contains(layer.id)) continue;
    layer.label = printed[layer.id].label;
    layer.unit = printed[layer.id].unit;
  }
  return profile;
}

Profile view_qnn_log(const Path& log) {
  const ToolRun scratch(log, "profile.log");
  const ProcessResult result = scratch.run({qnn_log_viewer, "--input_log", "profile.log", "--output", "profile.csv"});
  return parse_profile(scratch.text_of("profile.csv", qnn_log_viewer, result), log.string());
}

}  // namespace layerscope::qualcomm
