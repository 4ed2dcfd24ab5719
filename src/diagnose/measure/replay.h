#pragma once

#include <mutex>

#include "diagnose/measure/subject.h"

namespace layerscope::diagnosis {

// The target's values of a span's inputs, in the reference's types. Empty if one is missing.
std::optional<TensorMap> feeds_of(const Subject& subject, const Span& span, const Observation& seen);

// Runs the float operators of every region on the target's values of that region's inputs, as one inference.
class Replay {
 public:
  explicit Replay(const Subject& subject);

  // By site. A site is left out if one of its inputs is missing, or its operators are random or refuse the values.
  TensorMap run(const Observation& seen) const;

 private:
  // For when the whole fails, as it does on an invalid index: the other regions still deserve a result.
  TensorMap run_apart(const Observation& seen) const;

  const Subject* subject_;
  std::unordered_map<std::string, std::string> stand_ins_;  // The input that takes each site's place.
  NameSet random_;
  std::optional<Session> whole_;
  mutable std::once_flag apart_made_;
  mutable std::vector<std::pair<Span, Session>> apart_;
};

}  // namespace layerscope::diagnosis
