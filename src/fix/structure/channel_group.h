#pragma once

#include <map>
#include <optional>
#include <vector>

#include "fix/structure/surgery.h"

namespace layerscope {

// Tensors that can all take one gain for each channel without any change to the model's function, and what must
// change with them.
struct ChannelGroup {
  // A constant with one value for each channel, or a multiplication that is to be added before an input.
  struct Factor {
    NodeInput input;
    int64_t trailing_axes = 0;  // Behind the channels' own.
    int power = 1;              // Of the gain.
    bool undoes = false;        // It takes the gain out again.
  };

  int64_t channels = 0;
  std::map<size_t, int64_t> sites;   // Each with the axis of its channels.
  std::vector<const Node*> makers;   // Products whose results take the gain,
  std::vector<const Node*> readers;  // and those whose weights take it out.
  std::vector<Factor> constants;
  std::vector<Factor> added;
};

// How far a group may go where no constant can take the gain.
enum class NewSteps { none, allowed };

class GroupFinder {
 public:
  // `surgery` says which constants can change. Both must outlive this.
  GroupFinder(const EditableModel& model, const Surgery& surgery);
  // The group of an activation, if it has one.
  std::optional<ChannelGroup> find(size_t site, NewSteps steps) const;

 private:
  class Flood;

  const EditableModel& model_;
  const Surgery& surgery_;
  Topology topology_;
  SiteIndex sites_;
  std::map<std::string, int64_t> axes_;
  NameSet pinned_;  // Tensors whose values must not change.
};

void apply_gains(const ChannelGroup& group, const std::vector<double>& gains, Surgery& surgery);

}  // namespace layerscope
