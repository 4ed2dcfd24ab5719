#pragma once

// The state that the steps of align_by_evidence share. A slot is a tensor of the reference that a dump may fill.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "align/alignment.h"
#include "align/evidence/fit.h"
#include "align/evidence/names.h"
#include "base/notes.h"
#include "model/topology.h"

namespace layerscope::evidence {

// A slot's values in every probe sample.
struct Values {
  std::vector<Tensor> samples;
  Picks picks;
  Sketch sketch;
  bool steady = false;  // The same in every sample.
};

// Slots of one shape and type. They are compared at the same places, so a dump is read once for them all.
struct ShapeGroup {
  Tensor example;
  std::vector<Place> places;
  std::vector<size_t> slots;
};

struct Slot {
  std::string name;
  const Node* node = nullptr;  // Null for an input.
  std::vector<size_t> parents;
  size_t group = 0;
  uint64_t content = 0;  // Equal for slots that hold the same values, in any order.
  Values reference;
  std::optional<Values> replayed;  // What the float operators make of the dumps before it.
  std::optional<size_t> dump;
  bool excluded = false;  // By the user.

  bool is_free() const { return !dump && !excluded; }
};

// A dump, read in one form, as one slot.
struct Candidate {
  size_t slot = 0;
  Form form;
  Fit fit;
  bool codes = false;        // Integers with no known scale.
  bool replayed = false;     // The fit is to the slot's replayed values.
  bool layout_told = true;   // No other layout fits as well.
  bool layout_open = false;  // The sizes allow other layouts.
};

enum class Basis { user, name, values, consequences, order };

struct Match : Candidate {
  Basis basis = Basis::values;
  double confidence = 1;
  std::vector<std::string> doubts;
};

struct Dump {
  TargetTensor declared;
  std::vector<Tensor> samples;  // Dequantized where the encoding is declared.
  Tensor example;               // The first sample that has it.
  bool decoded = false;
  bool steady = false;  // It holds a pattern that is the same in every sample, as anchors and weights do.
  NameMatch name;
  std::optional<size_t> named_slot;  // Where a trusted name or the user puts it.
  bool named_by_user = false;
  bool set_aside = false;             // Known to be no slot's: a constant, or a second file for a tensor.
  std::optional<size_t> copy_of;      // The slot, filled by another dump, that it also holds.
  std::vector<Candidate> candidates;  // From the last search, best first.
  std::optional<Match> match;

  bool is_open() const { return !match && !set_aside; }
  bool could_be(const Slot& slot) const {
    return !steady || slot.reference.steady || (slot.replayed && slot.replayed->steady);
  }
};

class Board {
 public:
  Board(const Graph& reference, const std::vector<TargetTensor>& tensors, const Probe& probe);

  const Graph& graph;
  const Topology topology;
  std::vector<Slot> slots;  // Inputs first, then in graph order.
  std::vector<Dump> dumps;  // In the target's order.
  std::vector<ShapeGroup> groups;
  Notes notes;

  std::optional<size_t> find_slot(const std::string& name) const;
  std::vector<size_t> open_dumps() const;
  void pair(size_t dump, Match match);
  void release(size_t dump);
  // Wide once any pair has needed it.
  Reach reach_in_use() const;
  bool is_near_ancestor(size_t ancestor, size_t slot) const;
  // The slot of the activation, BatchNorm or bias that alone reads this one. Devices do the two as one layer.
  std::optional<size_t> fused_successor(size_t slot) const;

  Values make_values(size_t slot, std::vector<Tensor> samples) const;
  Picks picks_of(size_t dump, const Form& form, size_t group) const;
  std::vector<Form> forms_of(size_t dump, size_t group, Reach reach) const;
  bool holds_codes(size_t dump, const Form& form, const Picks& picks, size_t slot) const;
  // Against the reference's values or the replayed ones, whichever fit better.
  Candidate judge(size_t dump, const Form& form, const Picks& picks, size_t slot) const;
  // From 0 to 1: how well the form's type and layout agree with those of the pairs around the slot.
  double conformity(const Form& form, size_t slot) const;

 private:
  void add_slots(const Probe& probe);
  void add_dumps(const std::vector<TargetTensor>& tensors, const Probe& probe);

  std::unordered_map<std::string, size_t> slot_by_name_;
};

}  // namespace layerscope::evidence
