#include "align/evidence/replay.h"

#include <algorithm>
#include <cmath>

#include "align/evidence/explain.h"
#include "base/error.h"
#include "runtime/evaluate.h"
#include "tensor/convert.h"

namespace layerscope::evidence {
namespace {

constexpr size_t slots_tried = 12;  // Enough to get past a spelled-out LayerNorm, or a few missing dumps.
constexpr size_t pairs_heard = 3;
constexpr size_t witnesses_heard = 24;

// In decades. Small changes are noise, and all exact fits are equally good.
double improvement(const Fit& before, const Fit& after) {
  constexpr double exact = 1e-6;
  constexpr double least_ratio = 3;
  const double ratio = std::max(before.constant ? 1 : before.misfit, exact) / std::max(after.misfit, exact);
  // A classifier's few scores correlate well after almost any input, so they must fit far more closely.
  constexpr double few_values = 100;
  constexpr double close_for_few = 0.002;
  if (after.count < few_values && after.misfit > close_for_few) return 0;
  return after.is_close() && ratio > least_ratio ? std::log10(ratio) : 0;
}

// The open dumps that could be of this group, nearest after `dump` first.
std::vector<size_t> possible_witnesses(const Board& board, size_t dump, size_t slot, Reach reach) {
  std::vector<size_t> witnesses;
  for (size_t step = 1; step < board.dumps.size() && witnesses.size() < witnesses_heard; ++step) {
    const size_t other = (dump + step) % board.dumps.size();
    const Dump& witness = board.dumps[other];
    if (!witness.is_open() || witness.named_slot.value_or(slot) != slot) continue;
    // A second copy of the dump on trial would vouch for any operator that changes nothing.
    if (witness.example.bytes() == board.dumps[dump].example.bytes()) continue;
    if (!board.forms_of(other, board.slots[slot].group, reach).empty()) witnesses.push_back(other);
  }
  return witnesses;
}

// Raises each open dump's gain to what it gets from `picks` as the values of `slot`.
void hear_open_dumps(const Board& board, size_t dump, const Candidate& candidate, size_t slot, const Picks& picks,
                     std::map<size_t, double>& gains) {
  const size_t group = board.slots[slot].group;
  const Reach reach = candidate.form.guessed_padding ? Reach::wide : board.reach_in_use();
  const Sketch sketch(picks);
  const auto first_places = std::span(board.groups[group].places).first(std::min(Sketch::length, picks.size()));
  for (const size_t other : possible_witnesses(board, dump, slot, reach)) {
    const Dump& witness = board.dumps[other];
    const Fit before = witness.candidates.empty() ? Fit{} : witness.candidates.front().fit;
    for (const Form& form : board.forms_of(other, group, reach)) {
      constexpr double hopeless = 0.3;
      const Sketch rough(pick(witness.samples, witness.example.bytes().size(), form, first_places));
      if (std::min(sketch.misfit(rough, true), sketch.misfit(rough, false)) > hopeless) continue;
      const Picks theirs = board.picks_of(other, form, group);
      const Fit after = measure_fit(picks, theirs, board.holds_codes(other, form, theirs, slot));
      gains[other] = std::max(gains[other], improvement(before, after));
    }
  }
}

}  // namespace

Replayer::Samples Replayer::real_values(size_t dump, const Candidate& candidate) const {
  const Slot& slot = board_->slots[candidate.slot];
  const Reading reading = working_reading(*board_, dump, candidate);
  Samples samples = slot.reference.samples;
  for (size_t i = 0; i < samples.size(); ++i) {
    // Wrong indices and shapes would only make operators fail, or allocate without bound.
    if (!samples[i].is_numeric() || !is_float(samples[i].dtype())) continue;
    const Tensor value = apply_reading(reading, board_->dumps[dump].samples[i], samples[i].shape());
    if (value.is_numeric() && value.shape() == samples[i].shape()) samples[i] = convert(value, samples[i].dtype());
  }
  return samples;
}

const Replayer::Samples& Replayer::current_values(size_t slot, const Changes& changes) const {
  if (const auto changed = changes.find(slot); changed != changes.end()) return changed->second;
  if (const auto fed = fed_.find(slot); fed != fed_.end()) return fed->second.samples;
  const Slot& known = board_->slots[slot];
  return known.replayed ? known.replayed->samples : known.reference.samples;
}

const Session* Replayer::session_for(const Node& node) {
  const auto [entry, is_new] = sessions_.try_emplace(&node);
  if (!is_new) return entry->second ? &*entry->second : nullptr;
  if (!folded_) folded_ = fold_constants(board_->graph);
  Graph single{.name = "replay",
               .nodes = {node},
               .ir_version = folded_->ir_version,
               .opsets = folded_->opsets,
               .functions = folded_->functions,
               .origin = folded_->origin};
  for (const std::string& name : tensors_read(node)) {
    if (name.empty() || single.find_input(name) != nullptr) continue;
    if (const std::optional<size_t> slot = board_->find_slot(name)) {
      single.inputs.push_back({name, board_->slots[*slot].reference.samples.front().dtype()});
    } else if (const Tensor* constant = folded_->find_constant(name)) {
      single.constants[name] = *constant;
    } else {
      return nullptr;  // It reads a sequence.
    }
  }
  for (const std::string& name : node.outputs) {
    if (!name.empty()) single.outputs.push_back({name});
  }
  return &entry->second.emplace(single);
}

std::optional<Replayer::Samples> Replayer::compute(size_t slot, const Changes& changes) {
  throw_if_cancelled();
  const Slot& wanted = board_->slots[slot];
  Samples samples = wanted.reference.samples;
  try {
    const Session* session = session_for(*wanted.node);
    if (session == nullptr) return std::nullopt;
    for (size_t i = 0; i < samples.size(); ++i) {
      TensorMap inputs;
      for (const size_t parent : wanted.parents)
        inputs[board_->slots[parent].name] = current_values(parent, changes)[i];
      const Tensor value = session->run(inputs)[wanted.name];
      if (!value.is_numeric() || value.shape() != samples[i].shape()) return std::nullopt;
      samples[i] = value;
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::cancelled) throw;
    return std::nullopt;
  }
  return samples;
}

void Replayer::update() {
  std::vector<bool> changed(board_->slots.size());
  for (size_t i = 0; i < changed.size(); ++i) {
    Slot& slot = board_->slots[i];
    if (std::ranges::any_of(slot.parents, [&](size_t parent) { return changed[parent]; })) {
      std::optional<Samples> samples = compute(i, {});
      slot.replayed = samples ? std::optional(board_->make_values(i, std::move(*samples))) : std::nullopt;
      changed[i] = !slot.dump;
    }
    const auto fed = fed_.find(i);
    if (!slot.dump) {
      if (fed_.erase(i) > 0) changed[i] = true;
      continue;
    }
    const Match& match = *board_->dumps[*slot.dump].match;
    if (fed != fed_.end() && fed->second.dump == *slot.dump && fed->second.form == match.form) continue;
    fed_[i] = {*slot.dump, match.form, real_values(*slot.dump, match)};
    changed[i] = true;
  }
}

Verdict Replayer::try_out(size_t dump, const Candidate& candidate) {
  Changes changes{{candidate.slot, real_values(dump, candidate)}};
  std::map<size_t, double> gains;
  Verdict verdict;
  size_t tried = 0;
  size_t heard = 0;
  for (size_t i = candidate.slot + 1; i < board_->slots.size() && tried < slots_tried && heard < pairs_heard; ++i) {
    const Slot& slot = board_->slots[i];
    if (std::ranges::none_of(slot.parents, [&](size_t parent) { return changes.contains(parent); })) continue;
    ++tried;
    std::optional<Samples> samples = compute(i, changes);
    if (!samples) continue;
    const Picks picks = pick(*samples, board_->groups[slot.group].places);
    if (!slot.dump) {
      hear_open_dumps(*board_, dump, candidate, i, picks, gains);
      changes[i] = std::move(*samples);
      continue;
    }
    ++heard;
    const Match& match = *board_->dumps[*slot.dump].match;
    const Picks theirs = board_->picks_of(*slot.dump, match.form, slot.group);
    const Fit before = board_->judge(*slot.dump, match.form, theirs, i).fit;
    const Fit after = measure_fit(picks, theirs, match.codes);
    gains[*slot.dump] = improvement(before, after);
    verdict.objection += improvement(after, before);
  }
  double most = 0;
  for (const auto& [witness, gain] : gains) {
    verdict.support += gain;
    if (gain > most) std::tie(most, verdict.witness) = std::pair(gain, board_->dumps[witness].declared.name);
  }
  return verdict;
}

}  // namespace layerscope::evidence
