#pragma once

#include <map>
#include <string>
#include <vector>

#include "commands/inspect.h"
#include "engine/plan.h"

namespace layerscope {

// A plan, with what it was made for.
struct SavedPlan {
  int64_t format = 1;
  std::vector<std::string> models;   // Each one's hash; for a folder, its kind.
  std::vector<std::string> weights;  // The hash of each file of external weights. Earlier releases wrote none.
  std::string first_sample;          // A hash of its values.
  int64_t samples = 0;
  std::map<std::string, std::string> options;  // Those that shape the figures, where the hashes do not cover them.
  Plan plan;
  LAYERSCOPE_FIELDS(format, models, weights, first_sample, samples, options, plan);
};

// The content of `shard.json`.
struct Shard {
  int64_t format = 1;
  int64_t number = 1;  // From 1.
  int64_t count = 1;
  bool complete = false;
  InspectOptions options;
  SavedPlan plan;
  std::string end_samples;  // A hash of its own first and last sample.
  Totals totals;
  LAYERSCOPE_FIELDS(format, number, count, complete, options, plan, end_samples, totals);

  // Its samples run from `first()` to before `stop()`.
  size_t first() const { return boundary(number - 1); }
  size_t stop() const { return boundary(number); }
  size_t boundary(int64_t parts) const {
    return static_cast<size_t>(static_cast<__int128>(plan.samples) * parts / count);
  }
};

inline constexpr const char* shard_file_name = "shard.json";

// From "K/N".
Shard parse_shard_flag(const std::string& text);
std::string shard_to_json(const Shard& shard);
// The shards in order. Fails unless they are exactly the parts of one run.
std::vector<Shard> load_shards(const std::vector<std::string>& folders);

// A SavedPlan that holds no plan yet.
SavedPlan identify(const InspectOptions& options, const Job& job, size_t sample_count);
std::string hash_end_samples(const Shard& shard, const SampleSource& samples);
void require_same_job(const SavedPlan& saved, const SavedPlan& current, const std::string& origin);
// The plan in `file`. If there is none, `make` makes it; of shards that race to save theirs, all use the winner's.
SavedPlan shared_plan(const Path& file, const std::function<SavedPlan()>& make);

}  // namespace layerscope
