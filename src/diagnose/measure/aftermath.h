#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <span>

#include "diagnose/measure/regions.h"
#include "runtime/session.h"

namespace layerscope::diagnosis {

// Follows a change of one tensor to the reference's outputs. Loading a long graph takes longer than running it on a
// few samples, so it is cut into stretches, and all changes share the stretches after their own.
class Aftermath {
 public:
  // `regions` must outlive it.
  explicit Aftermath(const Regions& regions);

  // Each sample holds all of the reference's tensors, with `tensor` changed. Brings the outputs up to date.
  // May be called from several threads at once.
  void follow(const std::string& tensor, std::span<TensorMap> samples) const;

 private:
  struct Stretch {
    std::span<const Node> nodes;
    mutable std::once_flag loading;
    mutable std::optional<Session> whole;
  };

  // What the stretch makes for later ones or for the user, of the tensors in `changed`; of all, if that is null.
  std::vector<std::string> results_of(const Stretch& stretch, const NameSet* changed) const;
  Session load(const Stretch& stretch, const NameSet* changed) const;

  const Regions* regions_;
  NameSet outputs_;
  std::deque<Stretch> stretches_;
};

}  // namespace layerscope::diagnosis
