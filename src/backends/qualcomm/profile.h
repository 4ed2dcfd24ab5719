#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/notes.h"

namespace layerscope::qualcomm {

struct ProfiledLayer {
  std::optional<int64_t> id;  // The profile's own, which need not be the DLC's.
  std::string label;          // As printed: "a/Relu:OpId_20 (cycles)". Empty in old files.
  std::string runtime;        // "CPU", "GPU", "DSP" or "AIP"; empty if the file does not say.
  std::string unit;           // As printed.
  std::vector<double> times;  // One for each inference, in order.

  bool counts_cycles() const;
  // The op's name within the label.
  std::string op_name() const;
};

struct Profile {
  std::vector<ProfiledLayer> layers;
  std::vector<double> total_us;  // Like `times`, for the whole model.
  std::vector<double> total_cycles;
  bool averaged = false;  // The tool gave one mean over all inferences, the first included.
  Notes notes;

  // Drops the first inference, which runs on cold caches and clocks, unless it is the only one. True if it did.
  bool drop_cold_run();
  // Adds the inferences of another run of the same model.
  void append(const Profile& more);
};

// The text or CSV of snpe-diagview or qnn-profile-viewer, or the CSV of ONNX Runtime's QNN provider.
Profile parse_profile(std::string_view text, const std::string& origin);

double mean_of(const std::vector<double>& values);

}  // namespace layerscope::qualcomm
