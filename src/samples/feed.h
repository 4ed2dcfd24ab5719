#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "samples/input_spec.h"

namespace layerscope {

// What every reader of one source needs. The source keeps it alive.
struct SampleContext {
  std::vector<InputSpec> specs;
  SampleOptions options;
  mutable Notes notes;
  mutable std::atomic<bool> has_read_raw = false;
  mutable std::atomic<bool> has_read_image = false;
  mutable std::atomic<bool> has_read_audio = false;
};

// The samples in one opened file, each holding some of the model's inputs.
struct Clip {
  size_t count = 1;
  std::function<TensorMap(size_t)> at;
};

// A file, a folder that makes one sample, or an array in memory.
struct FeedItem {
  std::string name;
  std::function<Clip()> open;
  std::string stream;      // Neighbouring items of one sample each form a stream if this is equal.
  bool is_single = false;  // Known to hold one sample without being opened.
};

// Arrays by input name as a clip; "" stands for the only input. Arrays that hold one value serve every sample.
Clip clip_of_arrays(const TensorMap& arrays, bool split_batch, const std::string& origin, const SampleContext& context);
// The only input that is neither state nor named by the user. Fails, naming `origin`, if there are several.
const InputSpec& sole_input(const SampleContext& context, const std::string& origin);
// Those inputs, however many.
std::vector<const InputSpec*> unnamed_inputs(const SampleContext& context);
// Splits an --input value. The name is "" unless the text begins with an input's name and "=".
std::pair<std::string, std::string> split_input_argument(const std::string& text, const std::vector<InputSpec>& specs);

// Items in a row, as one run of samples that can be read in any order.
class Feed {
 public:
  // Opens the items to count their samples, and stops at `limit`.
  Feed(std::vector<FeedItem> items, size_t limit);

  size_t size() const { return size_; }
  // Whether it holds exactly one sample, whatever the limit.
  bool is_constant() const { return is_constant_; }
  std::string name(size_t index) const;
  Sample load(size_t index) const;

 private:
  size_t item_of(size_t index) const;
  size_t count_in(size_t item) const { return starts_[item + 1] - starts_[item]; }
  Clip open_item(size_t item) const;

  std::vector<FeedItem> items_;
  std::vector<size_t> starts_{0};  // The first sample of each counted item, then the end.
  size_t size_ = 0;
  bool is_constant_ = false;
  mutable std::mutex mutex_;
  mutable std::deque<std::pair<size_t, Clip>> recent_;  // Items of many samples, so that each is decoded once a pass.
};

// The items under a path. `input` is null where the user named none.
std::vector<FeedItem> find_items(const Path& path, const InputSpec* input, const SampleContext& context);
// Noise for these inputs.
FeedItem random_item(const std::vector<const InputSpec*>& inputs, const SampleContext& context);
// The input with every element at `value`.
Tensor filled_input(const InputSpec& spec, double value, const SampleContext& context);

}  // namespace layerscope
