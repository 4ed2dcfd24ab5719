#pragma once

#include <string>
#include <vector>

#include "backends/qualcomm/network.h"
#include "backends/qualcomm/profile.h"
#include "base/io.h"

namespace layerscope::qualcomm {

// In falling order of trust, where several describe one thing.
enum class FileKind { net_json, dlc_info, execution_metadata, encodings, profile, snpe_log, qnn_log };

struct MetadataFile {
  Path path;
  FileKind kind;
  bool named = false;  // The user asked for it, so a fault in it is an error and not a note.
};

// By content.
std::optional<FileKind> kind_of_file(const Path& path);
// Those directly in a folder.
std::vector<MetadataFile> find_metadata(const Path& folder);
// Fails on a file of no known kind.
std::vector<MetadataFile> named_metadata(const std::vector<std::string>& paths);

// `known`, completed from the files. Encodings files reach only the tensors that it or `dumped` names.
Network load_network(const std::vector<MetadataFile>& files, Network known = {},
                     const std::vector<std::string>& dumped = {});
// Without the cold first inference, where the file tells them apart. Empty if no file holds times.
Profile load_profile(const std::vector<MetadataFile>& files);

}  // namespace layerscope::qualcomm
