#pragma once

#include <memory>
#include <vector>

#include "backends/qualcomm/metadata.h"
#include "target/target.h"

namespace layerscope::qualcomm {

// The `Result_N` folders of a run, at index N, in `root` or its one subfolder that has any. A number that the run
// skipped gets a path that does not exist.
std::vector<Path> find_result_folders(const Path& root);
// The SDK's files in `root`, and beside its `Result_N` folders.
std::vector<MetadataFile> find_run_metadata(const Path& root);

// What snpe-net-run or qnn-net-run left in a folder. `expected` is the number of inputs, if there are any.
std::shared_ptr<Target> open_run_folder(const Path& root, const std::vector<MetadataFile>& metadata,
                                        std::optional<size_t> expected);
// A graph and its times, without values.
std::shared_ptr<Target> open_description(TargetInfo info, Network network, Profile profile);

}  // namespace layerscope::qualcomm
