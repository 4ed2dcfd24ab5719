#include <algorithm>

#include "align/alignment.h"
#include "align/structure/matcher.h"
#include "align/structure/side.h"
#include "align/structure/storage.h"
#include "base/error.h"
#include "model/ports.h"
#include "runtime/evaluate.h"
#include "runtime/exact.h"

namespace layerscope {
namespace structure {
namespace {

// The same encoding, for a tensor whose axes were permuted or reshaped; empty if it has no such form.
std::optional<Encoding> reoriented(std::optional<Encoding> encoding, const Reading& reading, const Shape& stored,
                                   const Shape& wanted) {
  if (!encoding || encoding->scale.size() <= 1 || (!reading.permutation && !reading.reshape)) return encoding;
  if (!reading.permutation || encoding->block_size > 0 || permuted(stored, *reading.permutation) != wanted) {
    return std::nullopt;
  }
  encoding->axis = inverse(*reading.permutation)[(encoding->axis + std::ssize(stored)) % std::ssize(stored)];
  return encoding;
}

// The conversions from a value's first member to this one, without those that change nothing.
std::string conversion_path(const LogicalGraph& graph, std::string member) {
  std::string path;
  for (; !graph.source_of(member).empty(); member = graph.source_of(member)) {
    const std::string& op = graph.topology().producer(member)->op;
    if (!is(op, trait::passes) && !is_synthetic(graph.source_of(member))) path += op + " ";
  }
  return path;
}

// Turns matched roots into a pair or a reason for every tensor of the reference.
class PairBuilder {
 public:
  PairBuilder(const LogicalGraph& reference, const LogicalGraph& target)
      : reference_(&reference),
        target_(&target),
        our_side_(reference),
        their_side_(target),
        matching_(match_graphs(reference, target)),
        partner_(reference.values().size(), none) {}

  Alignment build(const PairOverrides& overrides) {
    for (int root = 0; root < std::ssize(partner_); ++root) {
      if (matching_.target_of[root] != none) pair_family(root);
    }
    pair_namesakes();
    drop_clamped_inputs();
    pair_outputs();
    apply(overrides);
    return finish();
  }

 private:
  void add_pair(const std::string& ours, const std::string& theirs, PairedBy by, Reading reading) {
    const Storage storage = storage_of(*target_, theirs);
    const Shape& stored = target_->tensor(theirs).shape();
    const Shape& wanted = reference_->tensor(ours).shape();
    Pair pair{.reference = ours, .target = theirs, .paired_by = by};
    if (is_float(reference_->tensor(ours).dtype())) {
      reading.decoding = reoriented(storage.decoding, reading, stored, wanted);
      if (storage.decoding && !reading.decoding) return;
      pair.encoding = reoriented(storage.encoding, reading, stored, wanted);
      pair.read_back = reoriented(storage.read_back, reading, stored, wanted);
      pair.unrounded = storage.unrounded;
    }
    pair.reading = reading;
    pairs_[ours] = pair;
    absent_.erase(ours);
  }

  void add_oriented_pair(const std::string& ours, const std::string& theirs, PairedBy by) {
    const Storage storage = storage_of(*target_, theirs);
    const Tensor& stored = target_->tensor(theirs);
    const bool decodes = storage.decoding && is_float(reference_->tensor(ours).dtype());
    add_pair(ours, theirs, by,
             orient(reference_->tensor(ours), decodes ? dequantize(stored, *storage.decoding) : stored).reading);
  }

  // Quantizing again after a mere reshape, with the same encoding, changes nothing: the float tensor is as good.
  std::string plainest_member(int theirs) const {
    std::string seen = seen_member(*target_, theirs);
    const Value& value = target_->value(theirs);
    if (value.root == theirs || target_->source_of(seen) != value.members.front()) return seen;
    const int parent = target_->operation(value.producer).inputs.front();
    const std::optional<Encoding> before = storage_of(*target_, seen_member(*target_, parent)).encoding;
    const bool requantizes = before && before->is_per_tensor() && before == storage_of(*target_, seen).decoding;
    return requantizes && is_float(target_->tensor(value.members.front()).dtype()) ? value.members.front() : seen;
  }

  // A reference with conversions of its own is paired conversion by conversion, where the target has the same.
  void pair_members(int ours, int theirs, PairedBy by, const Reading& reading) {
    partner_[ours] = theirs;
    taken_.insert(target_->value(theirs).members.front());
    const std::string final_path = conversion_path(*reference_, seen_member(*reference_, ours));
    const std::string seen = plainest_member(theirs);
    const std::vector<std::string>& candidates = target_->value(theirs).members;
    for (const std::string& member : reference_->value(ours).members) {
      if (is_synthetic(member)) continue;
      const std::string path = conversion_path(*reference_, member);
      const auto is_twin = [&](const std::string& other) {
        return !is_synthetic(other) && conversion_path(*target_, other) == path &&
               target_->tensor(other).dtype() == reference_->tensor(member).dtype();
      };
      auto twin = std::ranges::find(candidates, member);
      if (twin == candidates.end() || !is_twin(*twin)) twin = std::ranges::find_if(candidates, is_twin);
      if (path == final_path && (path.empty() || twin == candidates.end())) {
        add_pair(member, seen, by, reading);
      } else if (twin != candidates.end()) {
        add_pair(member, *twin, by, reading);
      } else {
        absent_[member] = {Status::fused, "a conversion that the target does differently; see '" +
                                              seen_member(*reference_, ours) + "'"};
      }
    }
  }

  // True if both apply the same reshape or transpose to values that were paired as they are.
  bool are_twins(int ours, int theirs) const {
    if (reference_->root_of(ours) == ours || target_->root_of(theirs) == theirs) return false;
    const Operation& our_step = reference_->operation(reference_->value(ours).producer);
    const Operation& their_step = target_->operation(target_->value(theirs).producer);
    const Shape no_order;
    return partner_[our_step.inputs.front()] == their_step.inputs.front() &&
           !permuted_.contains(reference_->value(our_step.inputs.front()).members.front()) &&
           is(our_step.kind, trait::transposes) == is(their_step.kind, trait::transposes) &&
           our_step.node->get("perm", no_order) == their_step.node->get("perm", no_order) &&
           reference_->shape_of(ours) == target_->shape_of(theirs);
  }

  void pair_family(int root) {
    const int their_root = matching_.target_of[root];
    const std::vector<int>& family = target_->value(their_root).family;
    for (const int ours : reference_->value(root).family) {
      std::vector<int> free = family;
      std::erase_if(free, [&](int theirs) { return taken_.contains(target_->value(theirs).members.front()); });
      PairedBy by = matching_.paired_by[root];
      if (const auto twin = std::ranges::find_if(free, [&](int theirs) { return are_twins(ours, theirs); });
          twin != free.end()) {
        pair_members(ours, *twin, by, {});
      } else {
        pair_by_layout(ours, free, by);
      }
    }
  }

  void pair_by_layout(int ours, const std::vector<int>& candidates, PairedBy by) {
    const Tensor our_values = our_side_.real_tensor(ours);
    const bool is_root = reference_->root_of(ours) == ours;
    int best = none;
    Reading best_reading;
    int best_rank = 0;
    for (const int theirs : candidates) {
      const Orientation found = orient(our_values, their_side_.real_tensor(theirs));
      const bool both_roots = is_root && target_->root_of(theirs) == theirs;
      const bool in_order = !reference_->value(ours).reordered && !target_->value(theirs).reordered;
      if (!both_roots && !in_order && found.fit_db < convincing_fit_db) continue;
      const bool as_it_is = !found.reading.reshape && !found.reading.permutation;
      const int rank = 1 + (as_it_is ? 2 : 0) + (both_roots ? 1 : 0);
      if (rank <= best_rank) continue;
      best = theirs;
      best_reading = found.reading;
      best_rank = rank;
    }
    if (best == none) return;
    if (best_reading.permutation) permuted_.insert(reference_->value(ours).members.front());
    pair_members(ours, best, by, best_reading);
  }

  // A last resort for what the walk cannot reach, such as a quantizer's own scale.
  void pair_namesakes() {
    for (int ours = 0; ours < std::ssize(partner_); ++ours) {
      const std::string& name = reference_->value(ours).members.front();
      const int theirs = target_->value_of(name);
      if (partner_[ours] != none || theirs == none || matching_.absorbed[reference_->root_of(ours)] ||
          taken_.contains(target_->value(theirs).members.front())) {
        continue;
      }
      const Node* our_node = reference_->topology().producer(name);
      const Node* their_node = target_->topology().producer(name);
      if (our_node != nullptr && their_node != nullptr && our_node->op == their_node->op &&
          reference_->shape_of(ours) == target_->shape_of(theirs)) {
        pair_members(ours, theirs, PairedBy::name, {});
      }
    }
  }

  // A tensor stored with the range of the activation after it is clipped on purpose.
  void drop_clamped_inputs() {
    for (const Operation& operation : reference_->operations()) {
      const Node& clamp = *operation.node;
      const auto before = pairs_.find(clamp.input(0));
      const auto after = pairs_.find(clamp.outputs.front());
      const std::optional<Bounds> bounds = clamp_bounds(&clamp, reference_->constants());
      if (!bounds || before == pairs_.end() || after == pairs_.end() ||
          reference_->topology().sole_consumer(clamp.input(0)) == nullptr ||
          reference_->topology().producer(clamp.input(0)) == nullptr) {
        continue;
      }
      const std::optional<Encoding>& encoding = before->second.encoding;
      if (!encoding || !encoding->is_per_tensor()) continue;
      const bool starts_at_clamp = encoding->range().first >= bounds->low - encoding->scale.front();
      if (!starts_at_clamp && encoding != after->second.encoding) continue;
      if (!after->second.encoding || before->second.read_back) continue;
      absent_[clamp.input(0)] = {Status::fused, "the target stores it with the range of the " + clamp.op +
                                                    " that follows; see '" + clamp.outputs.front() + "'"};
      pairs_.erase(before);
    }
  }

  // What the user gets from the target is its output, whatever lies just before it.
  void pair_outputs() {
    for (const auto& [ours, theirs] : match_ports(reference_->graph().outputs, target_->graph().outputs)) {
      const auto found = pairs_.find(ours);
      if (found != pairs_.end() && found->second.target == theirs) continue;
      // Unnamed outputs may come in another order, which the walk has then found.
      if (found != pairs_.end() && ours != theirs && leads_to_output(found->second.target)) continue;
      add_oriented_pair(ours, theirs, found != pairs_.end() || ours != theirs ? PairedBy::structure : PairedBy::name);
    }
  }

  bool leads_to_output(const std::string& theirs) const {
    const int value = target_->value_of(theirs);
    return value != none && std::ranges::any_of(target_->value(value).members, [&](const std::string& member) {
             return target_->graph().is_output(member);
           });
  }

  void apply(const PairOverrides& overrides) {
    for (const auto& [ours, theirs] : overrides) {
      pairs_.erase(ours);
      absent_[ours] = {Status::unpaired, "left unpaired by the map"};
      if (theirs.empty()) continue;
      if (target_->value_of(theirs) == none) {
        fail("the map pairs '{}' with '{}', but {} computes no such tensor", ours, theirs, target_->graph().origin);
      }
      add_oriented_pair(ours, theirs, PairedBy::user);
    }
  }

  Absence explain_absence(const std::string& name) const {
    const int value = reference_->value_of(name);
    if (value == none) return {Status::fused, "a constant; see the weights"};
    const int root = reference_->root_of(value);
    if (reference_->value(value).from_shapes) return {Status::fused, "it depends only on shapes, and was folded away"};
    if (matching_.target_of[root] != none) return {Status::fused, "the target has no such change of layout"};
    if (!matching_.absorbed[root]) {
      return {Status::unpaired, "no tensor of the target has its place in the graph or its values; --map can name one"};
    }
    const int producer = reference_->value(root).producer;
    const int host = producer == none ? none : matching_.target_operation[producer];
    if (host == none) return {Status::fused, "the target computes it inside a later node"};
    return {Status::fused, "the target computes it inside node '" + target_->operation(host).node->name + "'"};
  }

  bool is_reordered(const Operation& ours, const Operation& theirs) const {
    if (!is(ours.kind, trait::activation) || ours.kind != theirs.kind || ours.inputs.empty() || theirs.inputs.empty())
      return false;
    return (reference_->root_of(ours.inputs[0]) == ours.inputs[0]) !=
           (target_->root_of(theirs.inputs[0]) == theirs.inputs[0]);
  }

  Alignment finish() const {
    Alignment alignment;
    std::vector<bool> used(target_->values().size());
    for (const std::string& name : observable_tensors(reference_->graph())) {
      if (const auto pair = pairs_.find(name); pair != pairs_.end()) {
        alignment.pairs.push_back(pair->second);
        if (const int theirs = target_->value_of(pair->second.target); theirs != none) used[theirs] = true;
      } else if (!is_synthetic(name)) {
        alignment.absent[name] = absent_.contains(name) ? absent_.at(name) : explain_absence(name);
      }
    }
    for (int theirs = 0; theirs < std::ssize(used); ++theirs) {
      const Value& value = target_->value(theirs);
      const bool explained = used[theirs] || value.from_shapes || value.root != theirs;
      if (!explained && !taken_.contains(value.members.front())) {
        alignment.unpaired_targets.push_back(seen_member(*target_, theirs));
      }
    }
    for (int ours = 0; ours < std::ssize(matching_.target_operation); ++ours) {
      if (const int theirs = matching_.target_operation[ours]; theirs != none) {
        alignment.nodes[reference_->operation(ours).node->name] = target_->operation(theirs).node->name;
        if (is_reordered(reference_->operation(ours), target_->operation(theirs)))
          alignment.reordered.push_back(reference_->operation(ours).node->outputs.front());
      }
    }
    return alignment;
  }

  const LogicalGraph* reference_;
  const LogicalGraph* target_;
  Side our_side_;
  Side their_side_;
  Matching matching_;
  std::vector<int> partner_;  // For each reference value.
  NameSet taken_;             // Target values that have a partner, by their first member.
  NameSet permuted_;          // Reference values whose partner has another axis order, likewise.
  std::map<std::string, Pair> pairs_;
  std::map<std::string, Absence> absent_;
};

}  // namespace
}  // namespace structure

Alignment align_by_structure(const Graph& reference, const Graph& target, const Probe& probe,
                             const PairOverrides& overrides) {
  // The fullest sample tells the most, where samples differ in size.
  const auto elements = [](const TensorMap& tensors) {
    size_t count = 0;
    for (const auto& [name, tensor] : tensors) count += tensor.size();
    return count;
  };
  const auto fullest = std::ranges::max_element(probe.reference, {}, elements) - probe.reference.begin();
  const structure::LogicalGraph ours(reference, probe.reference.at(fullest));
  const structure::LogicalGraph theirs(target, probe.target.at(fullest), probe.target_constants);
  return structure::PairBuilder(ours, theirs).build(overrides);
}

}  // namespace layerscope
