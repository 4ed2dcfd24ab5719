#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/notes.h"
#include "base/progress.h"
#include "samples/samples.h"

namespace layerscope {

struct DumpOptions {
  std::string model;
  std::string output;  // A folder.
  SampleOptions samples;
  std::string format = "npy";        // Or "raw" or "text".
  std::vector<std::string> include;  // Patterns for tensors' names; none means all.
  std::vector<std::string> exclude;
  int threads = 0;
  LAYERSCOPE_FIELDS(model, output, samples, format, include, exclude, threads);
};

struct DumpResult {
  std::string manifest;  // Its path.
  int64_t samples = 0;
  int64_t tensors = 0;
  int64_t bytes = 0;
  Notes notes;
  LAYERSCOPE_FIELDS(manifest, samples, tensors, bytes, notes);
};

// Writes every tensor of a model, one folder for each sample, and a manifest. `samples` stands in for the files that
// `options.samples` would name. Replaces only the files of an earlier dump, and only once all new ones are on disk.
DumpResult dump(const DumpOptions& options, Progress& progress, std::shared_ptr<const SampleSource> samples = nullptr);

}  // namespace layerscope
