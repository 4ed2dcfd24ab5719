#include "samples/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/text.h"

namespace layerscope {

JoinedSource::JoinedSource(std::shared_ptr<const SampleContext> context, std::vector<FeedItem> items)
    : context_(std::move(context)) {
  for (const InputSpec& spec : context_->specs) {
    if (spec.is_state) initial_state_[spec.name] = filled_input(spec, 0, *context_);
  }
  add_named_feeds(std::move(items));
  if (context_->options.random) add_random_feed();
  if (feeds_.empty()) {
    if (!unnamed_inputs(*context_).empty()) {
      fail("no data for the model's inputs ({}). Give --input PATH, or --random N for a first look",
           list_some(spec_names(context_->specs), 12));
    }
    add_feed("", {{.name = "constant", .open = [] { return Clip{1, [](size_t) { return TensorMap{}; }}; }}});
  }
  settle_size();
  // Bad data should fail before any slow work, and most notes arise from reading.
  load(0);
}

void JoinedSource::add_feed(const std::string& label, std::vector<FeedItem> items) {
  const auto limit = static_cast<size_t>(context_->options.limit.value_or(std::numeric_limits<int64_t>::max()));
  feeds_.push_back(std::make_unique<Feed>(std::move(items), limit));
  labels_[feeds_.back().get()] = label;
}

void JoinedSource::add_named_feeds(std::vector<FeedItem> unnamed) {
  std::map<std::string, std::vector<FeedItem>> named;
  for (const std::string& text : context_->options.inputs) {
    const auto [name, location] = split_input_argument(text, context_->specs);
    const InputSpec* spec = name.empty() ? nullptr : find_spec(context_->specs, name);
    std::error_code error;
    if (const auto number = parse_double(location);
        number && spec != nullptr && !std::filesystem::exists(location, error)) {
      constants_[name] = filled_input(*spec, *number, *context_);
      continue;
    }
    std::ranges::move(find_items(location, spec, *context_),
                      std::back_inserter(spec != nullptr ? named[name] : unnamed));
  }
  if (!unnamed.empty()) add_feed("the data without a name", std::move(unnamed));
  for (const InputSpec& spec : context_->specs) {
    if (named.contains(spec.name)) add_feed(fmt::format("input '{}'", spec.name), std::move(named[spec.name]));
  }
}

void JoinedSource::add_random_feed() {
  std::vector<const InputSpec*> inputs = unnamed_inputs(*context_);
  const bool had_inputs = !inputs.empty();
  for (const auto& feed : feeds_) {
    const TensorMap given = feed->load(0).inputs;
    std::erase_if(inputs, [&](const InputSpec* spec) { return given.contains(spec->name); });
  }
  if (inputs.empty() && (had_inputs || !feeds_.empty())) {
    fail("--random has no input left to fill, as --input covers them all. Use --limit N for fewer samples");
  }
  add_feed("--random", {random_item(inputs, *context_)});
}

void JoinedSource::settle_size() {
  std::ranges::stable_partition(feeds_, [](const auto& feed) { return !feed->is_constant(); });
  const Feed* first = feeds_.front().get();
  size_ = first->size();
  for (const auto& feed : feeds_) {
    if (feed->is_constant() && !first->is_constant()) {
      context_->notes.fact("The one value of {} is used for every sample.", labels_[feed.get()]);
    } else if (feed->size() != size_) {
      fail("{} has {}, but {} has {}. Give as many for each input, or use --limit {}", labels_[first],
           count_of(size_, "sample"), labels_[feed.get()], feed->size(), std::min(size_, feed->size()));
    }
  }
}

Notes JoinedSource::notes() const {
  Notes notes = context_->notes;
  notes.sort_by_text();
  const SampleOptions defaults;
  const SampleOptions& given = context_->options;
  if (given.seed != defaults.seed && !given.random) notes.gap("--seed had no effect: it is for --random.");
  if (!given.raw_dtype.empty() && !context_->has_read_raw)
    notes.gap("--raw-dtype had no effect: it is for .raw and .bin inputs.");
  if (!context_->has_read_image && context_->options.image.fields() != defaults.image.fields()) {
    notes.gap("The options for images, such as --mean, had no effect: they apply to image files only.");
  }
  if (!context_->has_read_audio && context_->options.audio.fields() != defaults.audio.fields()) {
    notes.gap("The options for audio had no effect: they apply to WAV and FLAC files only.");
  }
  return notes;
}

Sample JoinedSource::load(size_t index) const {
  if (index >= size_) fail("sample {} was asked for, but there are only {}", index, size_);
  Sample sample = feeds_.front()->load(index);
  // What the user named comes later, and wins over an archive's array for the same input.
  for (size_t i = 1; i < feeds_.size(); ++i) {
    const Feed& feed = *feeds_[i];
    for (auto& [name, tensor] : feed.load(feed.is_constant() ? 0 : index).inputs) sample.inputs[name] = tensor;
  }
  for (const auto& [name, tensor] : constants_) sample.inputs[name] = tensor;
  sample.inputs.insert(initial_state_.begin(), initial_state_.end());
  for (const InputSpec& spec : context_->specs) {
    if (sample.inputs.contains(spec.name)) continue;
    fail("{}: has no data for input '{}' ({}). Add --input {}=PATH, or --state OUTPUT={} if it is recurrent state",
         sample.name, spec.name, spec.describe(), spec.name, spec.name);
  }
  return sample;
}

}  // namespace layerscope
