#include "align/structure/matcher.h"

#include <algorithm>
#include <set>

#include "align/structure/side.h"
#include "model/ports.h"

namespace layerscope::structure {
namespace {

// No fusion spans more operations than this; the bound keeps matching linear in the graph's size.
constexpr size_t search_reach = 200;
// Quantized weights stay this close to their originals, and other layers' weights never are.
constexpr double same_constant = 0.9;
constexpr size_t telling_constant_size = 16;
// Among more candidates than this, not every pair is scored.
constexpr size_t crowd = 32;
// Of 31.5: the same inputs, size and attributes, and weights and values that differ only by rounding.
constexpr double doubtless_score = 31.48;

bool same_attributes(const Node& a, const Node& b) {
  return std::ranges::all_of(a.attributes, [&](const auto& entry) {
    const auto* list = std::get_if<std::vector<int64_t>>(&entry.second);
    const auto* number = std::get_if<int64_t>(&entry.second);
    return (list == nullptr || b.get(entry.first, *list) == *list) &&
           (number == nullptr || b.get(entry.first, *number) == *number);
  });
}

class Matcher {
 public:
  Matcher(const LogicalGraph& reference, const LogicalGraph& target)
      : reference_(reference),
        target_(target),
        reference_of_(target.values().size(), none),
        anchor_(target.values().size(), none),
        done_(target.operations().size()),
        matching_{std::vector<int>(reference.values().size(), none),
                  std::vector<PairedBy>(reference.values().size(), PairedBy::structure),
                  std::vector<int>(reference.operations().size(), none), std::vector<bool>(reference.values().size())} {
  }

  Matching run() {
    for (const auto& [ours, theirs] : match_ports(reference_->graph().inputs, target_->graph().inputs)) {
      link(reference_->value_of(ours), target_->value_of(theirs));
    }
    for (int operation = 0; operation < std::ssize(done_); ++operation) {
      if (target_->operation(operation).is_layout || target_.result(operation) == none) continue;
      if (!done_[operation]) match_with_siblings(operation);
      if (!done_[operation]) match_without_structure(operation);
    }
    for (const auto& [ours, theirs] : match_ports(reference_->graph().outputs, target_->graph().outputs)) {
      link_if_free(reference_->value_of(ours), target_->value_of(theirs));
    }
    fill_backwards();
    mark_absorbed();
    return matching_;
  }

 private:
  bool is_free(int reference_value) const { return matching_.target_of[reference_value] == none; }
  bool is_open(int reference_operation) const {
    const int result = reference_.result(reference_operation);
    return matching_.target_operation[reference_operation] == none && result != none && is_free(result);
  }
  bool same_size(int ours, int theirs) const { return reference_->size_of(ours) == target_->size_of(theirs); }
  double fit(int ours, int theirs) const {
    return same_size(ours, theirs) ? fit_db(reference_.value_sketch(ours), target_.value_sketch(theirs)) : 0;
  }

  void link(int ours, int theirs, PairedBy by = PairedBy::structure) {
    if (ours == none || theirs == none) return;
    matching_.target_of[ours] = theirs;
    matching_.paired_by[ours] = by;
    reference_of_[theirs] = anchor_[theirs] = ours;
  }

  void link_if_free(int ours, int theirs) {
    if (ours == none || theirs == none) return;
    ours = reference_->root_of(ours);
    theirs = target_->root_of(theirs);
    if (is_free(ours) && reference_of_[theirs] == none) link(ours, theirs);
  }

  // The reference's roots for a target operation's inputs; `none` for those not matched.
  std::vector<int> mapped_inputs(int theirs) const {
    std::vector<int> roots = target_.input_roots(theirs);
    for (int& root : roots) root = reference_of_[root];
    return roots;
  }

  // Open operations of one kind that read `root`, directly or after steps that the target may have folded forward.
  void collect_readers(int root, const std::string& kind, int skips, std::vector<int>& found) const {
    const size_t before = found.size();
    for (const int reader : reference_->value(root).readers) {
      if (is_open(reader) && reference_->operation(reader).kind == kind) found.push_back(reader);
    }
    if (found.size() > before || skips == 0) return;
    for (const int reader : reference_->value(root).readers) {
      if (is_open(reader) && (reference_.is_foldable(reader) || is(reference_->operation(reader).kind, trait::pads))) {
        collect_readers(reference_.result(reader), kind, skips - 1, found);
      }
    }
  }

  // The matched root that an input comes from, through steps that may have been folded forward.
  int matched_source(int root) const {
    while (is_free(root)) {
      const int producer = reference_->value(root).producer;
      if (producer == none || reference_->operation(producer).inputs.size() != 1) break;
      if (!reference_.is_foldable(producer) && !is(reference_->operation(producer).kind, trait::pads)) break;
      root = reference_.input_roots(producer).front();
    }
    return root;
  }

  // How likely two operations of one kind are the same; empty if they cannot be.
  std::optional<double> score(int ours, int theirs) const {
    const Node& our_node = *reference_->operation(ours).node;
    const Node& their_node = *target_->operation(theirs).node;
    std::vector<int> have = reference_.input_roots(ours);
    for (int& root : have) root = matched_source(root);
    const std::vector<int> want = mapped_inputs(theirs);
    const int our_result = reference_.result(ours);
    const int their_result = target_.result(theirs);
    const bool same_inputs = std::ranges::is_permutation(have, want);
    const bool takes_residual =
        is(their_node, trait::takes_residual) && have.size() == 1 && have.front() == want.front();
    if (!same_inputs && !takes_residual && (have.size() != want.size() || !same_size(our_result, their_result))) {
      return std::nullopt;
    }
    // With an unmatched input, the operation may be a piece of a decomposition: then its values must vouch for it.
    if (!same_inputs && std::ranges::count(want, none) > 0 && fit(our_result, their_result) < convincing_fit_db &&
        std::ranges::none_of(have, [&](int root) { return is_free(root); })) {
      return std::nullopt;
    }
    return (same_inputs ? 16 : 0) + (same_size(our_result, their_result) ? 8 : 0) +
           3 * closeness(reference_.constant_sketch(ours), target_.constant_sketch(theirs)) +
           2 * closeness(reference_.value_sketch(our_result), target_.value_sketch(their_result)) +
           (same_attributes(our_node, their_node) ? 2 : 0) + (have == want ? 0.5 : 0) +
           (our_node.name == their_node.name || our_node.outputs == their_node.outputs ? 0.01 : 0);
  }

  // Converters mostly keep the order, so the first open candidate is the one, and a crowd is matched in linear time.
  bool match_beyond_doubt(int theirs, const std::vector<int>& candidates) {
    const auto ours =
        std::ranges::find_if(candidates, [&](int op) { return is_open(op) && score(op, theirs) >= doubtless_score; });
    if (ours != candidates.end()) match(*ours, theirs);
    return ours != candidates.end();
  }

  // Operations with the same kind and inputs are assigned together, best first, so that a broken one gets the partner
  // that the healthy ones leave.
  void match_with_siblings(int theirs) {
    const std::string& kind = target_->operation(theirs).kind;
    const std::vector<int> inputs = target_.input_roots(theirs);
    // The input with the fewest readers keeps the search short.
    std::vector<int> matched = inputs;
    std::erase_if(matched, [&](int root) { return reference_of_[root] == none; });
    std::ranges::stable_sort(matched, {}, [&](int root) { return target_->value(root).readers.size(); });
    std::vector<int> candidates;
    for (const int root : matched) {
      if (candidates.empty()) collect_readers(reference_of_[root], kind, 3, candidates);
    }
    if (candidates.empty()) return;
    std::vector<std::tuple<double, int, int>> ranked;
    for (const int sibling : target_->value(matched.front()).readers) {
      if (done_[sibling] || target_->operation(sibling).kind != kind || target_.input_roots(sibling) != inputs ||
          target_.result(sibling) == none) {
        continue;
      }
      if (candidates.size() > crowd && match_beyond_doubt(sibling, candidates)) continue;
      for (const int ours : candidates) {
        if (const std::optional<double> points = score(ours, sibling)) ranked.emplace_back(-*points, ours, sibling);
      }
    }
    std::ranges::sort(ranked);
    for (const auto& [points, ours, sibling] : ranked) {
      if (is_open(ours) && !done_[sibling] && !awaits_better_partner(ours, sibling)) match(ours, sibling);
    }
  }

  // An operation whose inputs differ is taken only if the target has none that reads the very same ones.
  bool awaits_better_partner(int ours, int theirs) const {
    std::vector<int> wanted = reference_.input_roots(ours);
    for (int& root : wanted) root = matching_.target_of[matched_source(root)];
    if (std::ranges::is_permutation(wanted, target_.input_roots(theirs))) return false;
    const auto known = std::ranges::find_if(wanted, [](int root) { return root != none; });
    return known != wanted.end() && std::ranges::any_of(target_->value(*known).readers, [&](int other) {
             return other != theirs && !done_[other] &&
                    target_->operation(other).kind == target_->operation(theirs).kind &&
                    !std::ranges::is_permutation(target_.input_roots(other), target_.input_roots(theirs));
           });
  }

  void match(int ours, int theirs, PairedBy by = PairedBy::structure) {
    done_[theirs] = true;
    matching_.target_operation[ours] = theirs;
    const std::vector<int>& our_outputs = reference_->operation(ours).outputs;
    const std::vector<int>& their_outputs = target_->operation(theirs).outputs;
    for (size_t slot = 0; slot < std::min(our_outputs.size(), their_outputs.size()); ++slot) {
      if (our_outputs[slot] == none || their_outputs[slot] == none) continue;
      const int their_value = after_split_bias(ours, theirs, their_outputs[slot]);
      link(absorb_followers(our_outputs[slot], theirs, their_value), their_value, by);
    }
  }

  // Integer products and MatMul take no bias, so the target adds the layer's in a step of its own.
  int after_split_bias(int ours, int theirs, int their_value) {
    const Node& our_node = *reference_->operation(ours).node;
    const Node& their_node = *target_->operation(theirs).node;
    const bool has_bias = is(our_node, trait::product) && is(our_node, trait::takes_bias) && !our_node.input(2).empty();
    const bool lacks_bias = is(their_node, trait::sums_integers) || their_node.input(2).empty();
    const std::vector<int> readers = target_.data_readers(their_value);
    if (!has_bias || !lacks_bias || readers.size() != 1 || !target_.is_foldable(readers.front()) ||
        !is(target_->operation(readers.front()).kind, trait::adds)) {
      return their_value;
    }
    done_[readers.front()] = true;
    reference_of_[their_value] = reference_.result(ours);
    return target_.result(readers.front());
  }

  // Moves past the reference's steps that the target folded into operation `theirs`.
  int absorb_followers(int ours, int theirs, int their_value) {
    for (;;) {
      const std::vector<int> readers = reference_.data_readers(ours);
      if (readers.size() != 1 || reference_->value(ours).family_has_output || !is_open(readers.front()) ||
          !absorbs(theirs, their_value, ours, readers.front())) {
        return ours;
      }
      matching_.target_operation[readers.front()] = theirs;
      ours = reference_.result(readers.front());
    }
  }

  bool absorbs(int theirs, int their_value, int ours, int follower) const {
    const Operation& step = reference_->operation(follower);
    const Operation& host = target_->operation(theirs);
    if (host.node->get<std::string>("activation", "") == step.node->op) return true;
    if (is(host.node, trait::takes_residual) && host.inputs.size() == 2 && is(step.kind, trait::adds) &&
        step.inputs.size() == 2) {
      return true;
    }
    if (!reference_.is_foldable(follower) || reference_->value(ours).from_shapes) return false;
    const bool has_weights = is(host.kind, trait::product);
    const auto repeats_step = [&](int reader) {
      return target_->operation(reader).kind == step.kind && target_->operation(reader).inputs.size() == 1 &&
             (is(step.kind, trait::clamps) || !has_weights ||
              closeness(reference_.constant_sketch(follower), target_.constant_sketch(reader)) >= same_constant);
    };
    if (std::ranges::any_of(target_.data_readers(their_value), repeats_step)) return false;
    if (is(step.kind, trait::clamps)) return !clamps_after_pooling(their_value) && !is_replaced(follower, their_value);
    const double before = fit(ours, their_value);
    const double after = fit(reference_.result(follower), their_value);
    if (!has_weights) return after >= convincing_fit_db && after > before;
    if (is(step.kind, trait::adds) && host.node->input(2).empty()) return false;  // It has no bias to hold it.
    return before < convincing_fit_db || before < after + clear_margin_db;
  }

  // True if the target has another activation in this one's place.
  bool is_replaced(int activation, int their_value) const {
    const int theirs = target_.sole_activation(their_value);
    const int next = reference_.sole_activation(reference_.result(activation));
    return theirs != none && (next == none || reference_->operation(next).kind != target_->operation(theirs).kind);
  }

  bool clamps_after_pooling(int their_value) const {
    const std::vector<int> readers = target_.data_readers(their_value);
    const Node* pool = readers.size() == 1 ? target_->operation(readers.front()).node : nullptr;
    if (!is(pool, trait::pools) || !is(pool, trait::picks)) return false;
    const std::vector<int> next = target_.data_readers(target_.result(readers.front()));
    return next.size() == 1 && is(target_->operation(next.front()).kind, trait::clamps);
  }

  // Open operations downstream of the given roots, nearest first.
  std::vector<int> open_operations_after(std::vector<int> roots) const {
    std::vector<int> found;
    std::set<int> seen;
    for (size_t next = 0; next < roots.size() && found.size() < search_reach; ++next) {
      if (roots[next] == none) continue;
      for (const int reader : reference_->value(roots[next]).readers) {
        if (!is_open(reader) || !seen.insert(reader).second) continue;
        found.push_back(reader);
        const std::vector<int>& outputs = reference_->operation(reader).outputs;
        roots.insert(roots.end(), outputs.begin(), outputs.end());
      }
    }
    return found;
  }

  void match_without_structure(int theirs) {
    const Operation& operation = target_->operation(theirs);
    std::vector<int> anchors = target_.input_roots(theirs);
    for (int& root : anchors) root = anchor_[root];
    for (const int output : operation.outputs) {
      if (output != none && !anchors.empty()) anchor_[output] = std::ranges::max(anchors);
    }
    if (target_->value(target_.result(theirs)).from_shapes) return;
    const std::vector<int> nearby = open_operations_after(anchors);
    const auto is_twin = [&](int ours) {
      const Sketch& constants = reference_.constant_sketch(ours);
      return reference_->operation(ours).kind == operation.kind &&
             same_size(reference_.result(ours), target_.result(theirs)) && constants.size() >= telling_constant_size &&
             fit_db(constants, target_.constant_sketch(theirs)) >= convincing_fit_db;
    };
    if (const auto twin = std::ranges::find_if(nearby, is_twin); twin != nearby.end()) return match(*twin, theirs);
    if (const int input = operation.inputs.size() == 1 ? target_.input_roots(theirs).front() : none;
        input != none && reference_of_[input] != none && target_.sole_activation(input) == theirs) {
      const int ours = reference_.sole_activation(reference_of_[input]);
      if (ours != none && is_open(ours)) return match(ours, theirs);  // A wrong operator, for diagnosis to name.
    }
    for (const int output : operation.outputs) {
      if (output != none) match_by_values(output, anchors, nearby);
    }
    if (reference_of_[target_.result(theirs)] == none) follow_extra_step(theirs);
  }

  void match_by_values(int their_value, const std::vector<int>& anchors, const std::vector<int>& nearby) {
    int best = none;
    double best_fit = convincing_fit_db;
    const auto consider = [&](int ours) {
      if (ours == none || fit(ours, their_value) <= best_fit) return;
      best = ours;
      best_fit = fit(ours, their_value);
    };
    for (const int operation : nearby) {
      for (const int ours : reference_->operation(operation).outputs) consider(ours);
    }
    // An earlier piece of a decomposition may have been taken for the whole.
    for (const int ours : anchors) {
      if (ours != none && reference_->value(ours).producer != none &&
          fit(ours, their_value) > fit(ours, matching_.target_of[ours]) + clear_margin_db / 2) {
        consider(ours);
      }
    }
    if (best != none) link(best, their_value, PairedBy::values);
  }

  // A bias or a clamp that the target split off its layer: the layer's pair moves behind it.
  void follow_extra_step(int theirs) {
    if (!target_.is_foldable(theirs)) return;
    const int input = target_.input_roots(theirs).front();
    const int ours = reference_of_[input];
    if (ours == none || target_.data_readers(input).size() != 1 || reference_->value(ours).producer == none) return;
    const double before = fit(ours, input);
    const bool bears_its_name = target_->value_of(reference_->value(ours).members.front()) == target_.result(theirs);
    if (bears_its_name || before < convincing_fit_db || fit(ours, target_.result(theirs)) > before - clear_margin_db) {
      link(ours, target_.result(theirs));
    }
  }

  // Equal operations that end in a matched pair have matching inputs.
  void fill_backwards() {
    for (auto ours = static_cast<int>(matching_.target_of.size()); ours-- > 0;) {
      if (is_free(ours)) continue;
      const int theirs = target_->value(matching_.target_of[ours]).producer;
      int producer = reference_->value(ours).producer;
      if (theirs == none || producer == none) continue;
      while (matching_.target_operation[producer] == theirs && reference_.is_foldable(producer) &&
             reference_->operation(producer).kind != target_->operation(theirs).kind) {
        const int earlier = reference_->value(reference_.input_roots(producer).front()).producer;
        if (earlier == none) break;
        producer = earlier;
      }
      const std::vector<int> our_inputs = reference_.input_roots(producer);
      const std::vector<int> their_inputs = target_.input_roots(theirs);
      if (reference_->operation(producer).kind != target_->operation(theirs).kind ||
          our_inputs.size() != their_inputs.size()) {
        continue;
      }
      if (matching_.target_operation[producer] == none) matching_.target_operation[producer] = theirs;
      for (size_t slot = 0; slot < our_inputs.size(); ++slot) {
        if (same_size(our_inputs[slot], their_inputs[slot])) link_if_free(our_inputs[slot], their_inputs[slot]);
      }
    }
  }

  // Where one target operation goes from matched values to a matched value, the reference's steps between are fused.
  void mark_absorbed() {
    for (int ours = 0; ours < std::ssize(matching_.target_of); ++ours) {
      if (is_free(ours)) continue;
      const int theirs = target_->value(matching_.target_of[ours]).producer;
      if (theirs == none || std::ranges::count(mapped_inputs(theirs), none) > 0) continue;
      for (std::vector<int> pending = {ours}; !pending.empty();) {
        const int producer = reference_->value(pending.back()).producer;
        pending.pop_back();
        if (producer == none) continue;
        if (matching_.target_operation[producer] == none) matching_.target_operation[producer] = theirs;
        for (const int root : reference_.input_roots(producer)) {
          if (!is_free(root) || matching_.absorbed[root]) continue;
          matching_.absorbed[root] = true;
          pending.push_back(root);
        }
      }
    }
  }

  Side reference_;
  Side target_;
  std::vector<int> reference_of_;  // For each target value.
  std::vector<int> anchor_;        // For each target value, the reference value of its nearest matched ancestor.
  std::vector<bool> done_;         // For each target operation.
  Matching matching_;
};

}  // namespace

Matching match_graphs(const LogicalGraph& reference, const LogicalGraph& target) {
  return Matcher(reference, target).run();
}

}  // namespace layerscope::structure
