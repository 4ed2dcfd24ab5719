#pragma once

#include <optional>

#include "backends/qualcomm/network.h"
#include "backends/qualcomm/profile.h"
#include "base/io.h"

// The SDK's programs that run on this machine. A tool that fails gives Error(device).
namespace layerscope::qualcomm {

// Through snpe-dlc-info or qairt-dlc-info.
Network describe_dlc(const Path& dlc);

inline constexpr const char* snpe_log_viewer = "snpe-diagview";
inline constexpr const char* qnn_log_viewer = "qnn-profile-viewer";
// A binary SNPEDiag log.
Profile view_snpe_log(const Path& log);
// A binary qnn-profiling-data log.
Profile view_qnn_log(const Path& log);

}  // namespace layerscope::qualcomm
