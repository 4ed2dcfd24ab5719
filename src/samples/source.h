#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/notes.h"
#include "samples/feed.h"

namespace layerscope {

// Feeds side by side: sample i joins the i-th sample of each.
class JoinedSource final : public SampleSource {
 public:
  // `items` come before those that the context's options name.
  JoinedSource(std::shared_ptr<const SampleContext> context, std::vector<FeedItem> items);

  size_t size() const override { return size_; }
  Sample load(size_t index) const override;
  Notes notes() const override;

  // A sample's name, without reading it.
  std::string name(size_t index) const { return feeds_.front()->name(index); }
  void add_notes(const Notes& notes) const { context_->notes.add(notes); }
  bool is_limited() const { return context_->options.limit.has_value(); }

 private:
  void add_feed(const std::string& label, std::vector<FeedItem> items);
  void add_named_feeds(std::vector<FeedItem> unnamed);
  void add_random_feed();
  void settle_size();

  std::shared_ptr<const SampleContext> context_;
  std::vector<std::unique_ptr<Feed>> feeds_;  // The first names the samples.
  std::map<const Feed*, std::string> labels_;
  TensorMap constants_;
  TensorMap initial_state_;
  size_t size_ = 1;
};

}  // namespace layerscope
