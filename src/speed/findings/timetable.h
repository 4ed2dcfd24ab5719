#pragma once

#include <functional>
#include <span>

#include <fmt/format.h>
#include "base/units.h"
#include "hardware/profile.h"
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
  // Both must outlive the table.
  Timetable(const Result& result, const std::optional<DeviceProfile>& profile);

  const Result& result() const { return *result_; }
  // Null where no profile describes the device.
  const DeviceProfile* profile() const { return profile_; }
  // The slowest first.
  std::vector<Entry*> where(const std::function<bool(const Entry&)>& test);
  // Makes a finding of the entries, and takes their time out of the table.
  SpeedFinding claim(const char* cause, std::span<Entry* const> entries) const;
  // Such as "12 ms of the layers' 40 ms by the compiler's estimate".
  std::string time_text(double share) const;
  const SourceNodes& nodes() const { return nodes_; }
  bool is_of_this_computer() const { return sample_ != nullptr && sample_->on_host; }

 private:
  const Result* result_;
  const DeviceProfile* profile_;
  std::vector<Entry> entries_;
  SourceNodes nodes_;
  const Timing* sample_ = nullptr;  // Any one from the source in use.
  double total_us_ = 0;
};

// Such as "3 layers ('a', 'b' and 1 more)".
std::string layers_text(const SpeedFinding& finding);

}  // namespace layerscope::speed
