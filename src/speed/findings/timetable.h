#pragma once

#include <functional>
#include <span>

#include <fmt/format.h>
#include "base/units.h"
#include "result/result.h"

namespace layerscope::speed {

// A layer, with its time from the one source that speaks best for the target.
struct Entry {
  const Layer* layer = nullptr;
  const Timing* timing = nullptr;
  double share = 0;  // The part of the whole time that no finding has claimed yet.
};

class Timetable {
 public:
  explicit Timetable(const Result& result);

  const Result& result() const { return *result_; }
  // The slowest first.
  std::vector<Entry*> where(const std::function<bool(const Entry&)>& test);
  // Makes a finding of the entries, and takes their time out of the table.
  SpeedFinding claim(const char* cause, std::span<Entry* const> entries) const;
  // Such as "12 ms of 40 ms by the compiler's estimate".
  std::string time_text(double share) const;
  // The nodes of the reference that a layer stands for.
  std::vector<const GraphNode*> nodes_of(const Layer& layer) const;
  bool is_of_this_computer() const { return sample_ != nullptr && sample_->on_host; }

 private:
  const Result* result_;
  std::vector<Entry> entries_;
  std::map<std::string, const GraphNode*> nodes_;
  const Timing* sample_ = nullptr;  // Any one from the source in use.
  double total_us_ = 0;
};

// Such as "3 layers ('a', 'b' and 1 more)".
std::string layers_text(const SpeedFinding& finding);

}  // namespace layerscope::speed
