#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "commands/gates.h"
#include "diagnose/diagnose.h"
#include "engine/engine.h"
#include "result/result.h"
#include "samples/samples.h"
#include "target/backend.h"

namespace layerscope {

struct InspectOptions {
  std::string model;  // The reference, or vendor artifacts to inspect alone.
  std::vector<std::string> targets;
  std::string output;  // A folder; empty to write nothing.
  SampleOptions samples;
  Settings settings;  // The backends' options.
  std::string map;
  std::string labels;
  std::vector<std::string> task;  // Each "KIND" or "OUTPUT=KIND".
  bool sample_data = true;        // Whether the result may show some of the samples.
  std::vector<std::string> include;
  std::vector<std::string> exclude;
  bool diagnose = true;
  bool timing = true;
  DiagnoseOptions diagnosis;
  int threads = 0;
  GateOptions gates;
  std::string shard;  // "K/N", with K from 1: compare only that part of the samples, and save it for `merge`.
  std::string plan;   // The file of the plan that shards share. It is made if it does not exist.
  LAYERSCOPE_FIELDS(model, targets, output, samples, settings, map, labels, task, sample_data, include, exclude,
                    diagnose, timing, diagnosis, threads, gates, shard, plan);
};

// What a caller in the same process can supply in place of files.
struct InspectHooks {
  std::shared_ptr<const SampleSource> samples;
  // Gives the target for an entry of `InspectOptions::targets`, or null to leave it to the backends.
  std::function<std::shared_ptr<Target>(const TargetRequest&)> target;
  SampleObserver on_sample;
  // Last changes before the result is written, such as notes.
  std::function<void(Result&)> amend;
  Branches branches = Branches::inlined;
  // The user's own metric. Merging needs neither.
  std::string metric_name;
  MetricFunction metric;
};

// If a device fails after some samples, this writes and returns a result with `run.partial` and `run.failure` set.
Result inspect(const InspectOptions& options, Progress& progress, const InspectHooks& hooks = {});

struct MergeOptions {
  std::vector<std::string> shards;  // Their output folders.
  std::string output;
  int threads = 0;
  GateOptions gates;  // Each that is set replaces the shards' own.
  LAYERSCOPE_FIELDS(shards, output, threads, gates);
};

// Concludes a sharded run. Diagnosis runs the models again, so the paths that the shards were given must be readable.
Result merge(const MergeOptions& options, Progress& progress, const InspectHooks& hooks = {});

// Prints the summary and where the report is, and returns the exit status.
int conclude_run(const Result& result, const std::string& output, Progress& progress,
                 const char* report = "report.html");

// Stages `result.json`, `layers.csv` and `report.html`.
void save_result(const Result& result, const Path& folder, FileTransaction& transaction);

}  // namespace layerscope
