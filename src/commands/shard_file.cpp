#include "commands/shard_file.h"

#include <algorithm>
#include <iterator>
#include <random>

#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "commands/backends.h"
#include "commands/run_record.h"
#include "device/fetch.h"

namespace layerscope {
namespace {

// JSON holds only Unicode, but paths and names must come back byte for byte. Those that are not UTF-8 are stored as a
// NUL and a list of numbers.
std::string to_stored_text(const std::string& text) {
  return is_utf8(text) ? text : '\0' + dump_json(Json(std::vector<uint8_t>(text.begin(), text.end())));
}

std::string from_stored_text(const std::string& text) {
  if (!text.starts_with('\0')) return text;
  std::vector<int64_t> bytes;
  from_json(parse_json(text.substr(1), "a stored name"), bytes, "a stored name");
  return {bytes.begin(), bytes.end()};
}

Json with_strings(Json json, std::string (*change)(const std::string&)) {
  if (json.is_string()) return change(json.get<std::string>());
  if (json.is_array()) {
    for (Json& item : json) item = with_strings(std::move(item), change);
  }
  if (!json.is_object()) return json;
  Json::object_t changed;
  for (auto& [key, value] : json.get_ref<Json::object_t&>())
    changed.emplace_back(change(key), with_strings(std::move(value), change));
  return changed;
}

std::string stored_json(Json json) { return dump_json(with_strings(std::move(json), to_stored_text)) + "\n"; }

template <typename T>
T load_versioned(const Path& file, const char* what) {
  const Json json = with_strings(parse_json(read_file(file), file.string()), from_stored_text);
  T value;
  if (!json.is_object() || !json.contains("plan")) fail("{}: not a layerscope {}", file.string(), what);
  if (json.value("format", Json()) != value.format) {
    fail("{}: found {} format {}, but this version reads format {}; upgrade layerscope", file.string(), what,
         dump_json(json.value("format", Json())), value.format);
  }
  from_json(json, value, file.string());
  return value;
}

void check_plan(const SavedPlan& saved, const std::string& origin) {
  const auto is_whole = [](const StagePlan& stage) { return stage.stats.size() == stage.alignment.pairs.size(); };
  if (saved.plan.stages.size() + 1 != saved.models.size() || !std::ranges::all_of(saved.plan.stages, is_whole)) {
    fail("{}: its plan is damaged", origin);
  }
}

std::string hash_sample(const SampleSource& samples, size_t index) {
  const Sample sample = samples.load(index);
  std::vector<std::string_view> parts;
  for (const auto& [name, tensor] : sample.inputs) parts.push_back(tensor.bytes());
  return sha256(parts);
}

// What is hashed may lie at another path on each machine, and each shard may have a device of its own.
std::map<std::string, std::string> shaping_options(const InspectOptions& given, const Job& job) {
  InspectOptions kept{.samples = given.samples,
                      .settings = given.settings,
                      .labels = given.labels,
                      .task = given.task,
                      .sample_data = given.sample_data,
                      .include = given.include,
                      .exclude = given.exclude};
  kept.samples.inputs.clear();
  for (const Backend& backend : all_backends()) {
    for (const OptionSpec& option : backend.options) {
      if (option.per_shard) kept.settings.erase(option.name);
    }
  }
  if (!job.overrides.empty()) kept.map = sha256({dump_json(to_json(job.overrides))});
  if (!std::ranges::all_of(job.targets, [](const auto& target) { return target->info().sha256.has_value(); })) {
    for (const std::string& target : given.targets) kept.targets.push_back(public_form(target));
  }
  return changed_options(to_json(kept), to_json(InspectOptions()));
}

}  // namespace

Shard parse_shard_flag(const std::string& text) {
  const std::vector<std::string_view> parts = split(text, '/');
  Shard shard{.number = parse_int(parts.front()).value_or(0), .count = parse_int(parts.back()).value_or(0)};
  if (parts.size() != 2 || shard.number < 1 || shard.number > shard.count) {
    fail("--shard: found '{}', expected K/N with K from 1 to N, such as 2/8", text);
  }
  return shard;
}

std::string shard_to_json(const Shard& shard) { return stored_json(to_json(shard)); }

std::vector<Shard> load_shards(const std::vector<std::string>& folders) {
  std::map<int64_t, std::pair<std::string, Shard>> found;
  std::string first_plan;
  for (const std::string& folder : folders) {
    const Path file = Path(folder) / shard_file_name;
    if (!std::filesystem::exists(file))
      fail("{}: found no {}; expected the output of `inspect --shard K/N`", folder, shard_file_name);
    const auto shard = load_versioned<Shard>(file, "shard");
    check_plan(shard.plan, file.string());
    if (shard.number < 1 || shard.number > shard.count) fail("{}: its number is damaged", file.string());
    if (!shard.complete) fail("{}: shard {}/{} stopped early; run it again", folder, shard.number, shard.count);
    const std::string plan = dump_json(to_json(shard.plan.plan));
    if (found.empty()) first_plan = plan;
    if (!found.empty()) {
      const auto& [other_folder, other] = found.begin()->second;
      require_same_job(shard.plan, other.plan, folder);
      if (shard.count != other.count)
        fail("{} is one of {} shards, but {} is one of {}", folder, shard.count, other_folder, other.count);
      if (plan != first_plan)
        fail("{} and {} followed different plans; give all shards the same options and the same --plan FILE", folder,
             other_folder);
    }
    if (found.contains(shard.number)) {
      fail("shard {}/{} is repeated: in {} and in {}", shard.number, shard.count, found.at(shard.number).first, folder);
    }
    found.emplace(shard.number, std::pair(folder, shard));
  }
  if (found.empty()) fail("no shards were given");
  const int64_t count = found.begin()->second.second.count;
  std::vector<Shard> shards;
  for (int64_t number = 1; number <= count; ++number) {
    if (!found.contains(number)) fail("shard {}/{} is missing; {} were given", number, count, found.size());
    shards.push_back(std::move(found.at(number).second));
  }
  return shards;
}

SavedPlan identify(const InspectOptions& options, const Job& job, size_t sample_count) {
  if (!job.reference || sample_count == 0)
    fail("shards and plans need a reference model, inputs and a target with values");
  SavedPlan saved{.models = {job.reference->sha256}, .samples = static_cast<int64_t>(sample_count)};
  for (const auto& target : job.targets) saved.models.push_back(target->info().sha256.value_or(target->info().kind));
  std::vector<std::string> files = job.reference->weight_files;
  for (const auto& target : job.targets) {
    const TargetInfo& info = target->info();
    if (info.sha256 && info.graph) std::ranges::copy(info.graph->weight_files, std::back_inserter(files));
  }
  for (const std::string& file : files) saved.weights.push_back(sha256({MappedFile(file).bytes()}));
  saved.first_sample = hash_sample(*job.samples, 0);
  saved.options = shaping_options(options, job);
  return saved;
}

std::string hash_end_samples(const Shard& shard, const SampleSource& samples) {
  if (shard.first() == shard.stop()) return "";
  return sha256({hash_sample(samples, shard.first()), hash_sample(samples, shard.stop() - 1)});
}

void require_same_job(const SavedPlan& saved, const SavedPlan& current, const std::string& origin) {
  if (saved.models != current.models) fail("{}: it was made from other models", origin);
  if (!saved.weights.empty() && !current.weights.empty() && saved.weights != current.weights)
    fail("{}: it was made from models with other external weights", origin);
  if (saved.samples != current.samples)
    fail("{}: it was made for {} samples, not {}", origin, saved.samples, current.samples);
  if (saved.first_sample != current.first_sample) fail("{}: it was made from other inputs", origin);
  std::map<std::string, std::string> differing;
  std::ranges::set_symmetric_difference(saved.options, current.options, std::inserter(differing, differing.end()));
  if (!differing.empty()) {
    fail("{}: it was made with another value of '{}'; give all shards the same options, and a plan made with those",
         origin, differing.begin()->first);
  }
}

SavedPlan shared_plan(const Path& file, const std::function<SavedPlan()>& make) {
  if (!std::filesystem::exists(file)) {
    // A link, unlike a rename, fails if another shard was first.
    const Path draft = file.parent_path() / (".layerscope-plan-" + std::to_string(std::random_device()()));
    write_file(draft, stored_json(to_json(make())));
    std::error_code error;
    std::filesystem::create_hard_link(draft, file, error);
    if (error && !std::filesystem::exists(file)) std::filesystem::rename(draft, file);  // A disk without links.
    std::filesystem::remove(draft, error);
  }
  auto saved = load_versioned<SavedPlan>(file, "plan");
  check_plan(saved, file.string());
  return saved;
}

}  // namespace layerscope
