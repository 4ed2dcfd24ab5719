#include <algorithm>
#include <cstdio>
#include <memory>

#include <unistd.h>
#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "commands/diff.h"

namespace layerscope::cli {
namespace {

// A flag that takes numbers parted by commas, or by "x" as in a shape.
template <typename T>
void number_list(Flags& flags, const std::string& name, std::vector<T>& values, const std::string& value_name,
                 const std::string& help, std::optional<T> (*parse)(std::string_view)) {
  flags.callback(name, value_name, help, [name, &values, parse](const std::string& text) {
    const std::string list = replace_all(to_lower(text), "x", ",");
    values.clear();
    for (const std::string_view part : split(list, ',')) {
      const std::optional<T> value = parse(part);
      if (!value)
        fail("{}: found '{}', expected {} parted by commas", name, text,
             std::is_integral_v<T> ? "integers" : "numbers");
      values.push_back(*value);
    }
  });
}

void add_side_flags(Flags& flags, DiffSide& side, const std::string& name) {
  const std::string flag = "--" + name;
  flags.group("Reading the " + name + " side");
  flags.option(flag + "-type", side.type, "TYPE",
               "Element type of raw files: float32 (default), float16, int8, uint8, ...");
  number_list(flags, flag + "-shape", side.shape, "SHAPE", "Shape of raw and text files, such as 1x56x56x64",
              parse_int);
  flags.option(flag + "-layout", side.layout, "LAYOUT", "Order of the axes, such as NHWC or NCHW");
  number_list(flags, flag + "-scale", side.scale, "S[,S...]", "Scale of the stored codes, or one for each channel",
              parse_double);
  number_list(flags, flag + "-zero-point", side.zero_point, "Z[,Z...]", "Zero point, or one for each channel",
              parse_int);
}

}  // namespace

Action define_diff(Flags& flags, const std::string& default_output) {
  const auto options = std::make_shared<DiffOptions>();
  flags.option("left", options->left.path, "LEFT", "A tensor file (text, raw, .npy, .npz or .pb), or a folder of them");
  flags.required();
  flags.option("right", options->right.path, "RIGHT", "The file or folder to compare it with");
  flags.required();
  flags.option("-o,--output-file,--output", options->output, "FILE",
               "Write the figures as CSV; - is standard output" +
                   (default_output.empty() ? "" : " (default: " + default_output + ")"));
  flags.option("--columns", options->columns, "NAME",
               "Whose CSV to write: " + join(diff_column_sets(), " or ") + " (default: the first)");
  flags.toggle("--all-columns", options->all_columns, "Add SQNR, mismatch counts, status and notes to the CSV");
  flags.toggle("--exact", options->exact, "Exit with status 1 unless both sides agree bit for bit");
  flags.option("--reference", options->reference, "SIDE",
               "The reference side (default: left, unless only its names say 'quanti' or 'calibrated')");
  flags.choices({"left", "right"});
  flags.option("--threads", options->threads, "N", "Threads to use (default: all cores, up to 8)");
  add_side_flags(flags, options->left, "left");
  add_side_flags(flags, options->right, "right");
  return [options, default_output](Progress& progress) {
    // Unasked, it must not keep the table from someone in a folder that is not theirs.
    const bool writes_default = options->output.empty() && !default_output.empty() && access(".", W_OK) == 0;
    if (writes_default) options->output = default_output;
    const DiffResult result = diff(*options, progress);
    std::fputs(diff_table(result).c_str(), options->output == "-" ? stderr : stdout);
    if (writes_default) progress.message("Wrote " + default_output);
    const auto unreadable = std::ranges::find(result.rows, diff_status::unreadable, &DiffRow::status);
    if (unreadable != result.rows.end()) fail("{}", unreadable->notes.texts().back());
    return options->exact && !result.identical ? 1 : 0;
  };
}

}  // namespace layerscope::cli
