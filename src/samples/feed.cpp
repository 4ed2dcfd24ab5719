#include "samples/feed.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "samples/fit.h"

namespace layerscope {
namespace {

// Threads work on neighbouring samples, which lie in one file or across one boundary.
constexpr size_t clips_kept_open = 2;

std::vector<std::string> array_names(const TensorMap& arrays) {
  std::vector<std::string> names;
  for (const auto& [name, array] : arrays) names.push_back(name);
  return names;
}

std::map<std::string, FittedArray> fit_arrays(const TensorMap& arrays, bool split_batch, const std::string& origin,
                                              const SampleContext& context) {
  std::map<std::string, FittedArray> fitted;
  std::vector<std::string> unused;
  for (const auto& [name, array] : arrays) {
    const InputSpec* spec = name.empty() ? &sole_input(context, origin) : find_spec(context.specs, name);
    if (spec == nullptr) {
      unused.push_back(name);
      continue;
    }
    fitted.emplace(spec->name, FittedArray(array, *spec, split_batch, origin, context.notes));
  }
  if (fitted.empty()) {
    fail("{}: holds {}, but the model's inputs are {}. Name each array after its input", origin,
         arrays.empty() ? "no arrays" : list_some(array_names(arrays)), list_some(spec_names(context.specs), 12));
  }
  if (!unused.empty()) context.notes.gap("Arrays that name no input were ignored: {}.", list_some(unused));
  return fitted;
}

}  // namespace

std::pair<std::string, std::string> split_input_argument(const std::string& text, const std::vector<InputSpec>& specs) {
  for (size_t at = text.find('='); at != std::string::npos; at = text.find('=', at + 1)) {
    if (find_spec(specs, text.substr(0, at)) != nullptr) return {text.substr(0, at), text.substr(at + 1)};
  }
  return {"", text};
}

std::vector<const InputSpec*> unnamed_inputs(const SampleContext& context) {
  std::vector<const InputSpec*> inputs;
  for (const InputSpec& spec : context.specs) {
    const auto names_it = [&](const std::string& text) { return text.starts_with(spec.name + "="); };
    if (!spec.is_state && std::ranges::none_of(context.options.inputs, names_it)) inputs.push_back(&spec);
  }
  return inputs;
}

const InputSpec& sole_input(const SampleContext& context, const std::string& origin) {
  const std::vector<const InputSpec*> inputs = unnamed_inputs(context);
  if (inputs.size() == 1) return *inputs.front();
  if (inputs.empty()) fail("{}: the model has no input left for this data", origin);
  fail(
      "{}: does not say which of the inputs {} it is for. Give each as --input NAME=PATH, use .npz files keyed by "
      "input name, or link recurrent inputs with --state OUTPUT=INPUT",
      origin, list_some(spec_names(context.specs), 12));
}

Clip clip_of_arrays(const TensorMap& arrays, bool split_batch, const std::string& origin,
                    const SampleContext& context) {
  auto fitted =
      std::make_shared<const std::map<std::string, FittedArray>>(fit_arrays(arrays, split_batch, origin, context));
  const auto most = std::ranges::max_element(*fitted, {}, [](const auto& entry) { return entry.second.count(); });
  const size_t count = most->second.count();
  for (const auto& [name, array] : *fitted) {
    if (array.count() == 1 || array.count() == count) continue;
    // Then the first axes were not a batch after all.
    if (split_batch) return clip_of_arrays(arrays, false, origin, context);
    fail("{}: holds {} for input '{}', but {} for '{}'", origin, count_of(count, "sample"), most->first, array.count(),
         name);
  }
  return {count, [fitted](size_t index) {
            TensorMap inputs;
            for (const auto& [name, array] : *fitted) inputs[name] = array.at(array.count() == 1 ? 0 : index);
            return inputs;
          }};
}

Feed::Feed(std::vector<FeedItem> items, size_t limit) : items_(std::move(items)) {
  for (size_t item = 0; item < items_.size() && starts_.back() < limit; ++item) {
    throw_if_cancelled();
    const Clip clip = items_[item].is_single ? Clip{} : items_[item].open();
    if (clip.count > 1 && recent_.empty()) recent_.emplace_back(item, clip);
    starts_.push_back(starts_.back() + clip.count);
  }
  size_ = std::min(limit, starts_.back());
  is_constant_ = items_.size() == 1 && starts_.back() == 1;
}

size_t Feed::item_of(size_t index) const {
  return static_cast<size_t>(std::ranges::upper_bound(starts_, index) - starts_.begin()) - 1;
}

std::string Feed::name(size_t index) const {
  const size_t item = item_of(index);
  return count_in(item) == 1 ? items_[item].name : fmt::format("{}[{}]", items_[item].name, index - starts_[item]);
}

Clip Feed::open_item(size_t item) const {
  if (count_in(item) == 1) return items_[item].open();
  const std::scoped_lock lock(mutex_);
  for (const auto& [opened, clip] : recent_) {
    if (opened == item) return clip;
  }
  if (recent_.size() == clips_kept_open) recent_.pop_front();
  return recent_.emplace_back(item, items_[item].open()).second;
}

Sample Feed::load(size_t index) const {
  const size_t item = item_of(index);
  const Clip clip = open_item(item);
  if (clip.count != count_in(item)) fail("{}: changed while it was being read", items_[item].name);
  const bool continues_stream =
      item > 0 && count_in(item) == 1 && count_in(item - 1) == 1 && items_[item].stream == items_[item - 1].stream;
  return {index, name(index), clip.at(index - starts_[item]), index == starts_[item] && !continues_stream};
}

}  // namespace layerscope
