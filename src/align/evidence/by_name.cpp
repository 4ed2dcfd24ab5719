#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "align/evidence/search.h"
#include "align/evidence/steps.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"

namespace layerscope::evidence {
namespace {

// What a dump's name says, and what its values say to that.
struct Claim {
  size_t dump = 0;
  size_t slot = 0;
  std::optional<Candidate> named;  // Nothing if the size rules it out.
  std::optional<Candidate> rival;  // A slot that the values fit far better.

  bool is_confirmed() const { return named && named->fit.is_close() && !rival; }
};

NameIndex index_names(const Board& board) {
  NameIndex index;
  for (size_t i = 0; i < board.slots.size(); ++i) index.add_tensor(board.slots[i].name, i);
  for (size_t i = 0; i < board.slots.size(); ++i) {
    if (const Node* node = board.slots[i].node) index.add_node(node->label(), i);
  }
  for (const auto& [name, value] : board.graph.constants) index.add_constant(name);
  for (const Node& node : board.graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (board.topology.is_constant(output)) index.add_constant(output);
    }
  }
  return index;
}

size_t find_overriding_dump(const Board& board, const std::string& name) {
  std::vector<std::string> names;
  for (const Dump& dump : board.dumps) names.push_back(dump.declared.name);
  auto found = std::ranges::find(names, name);
  if (found == names.end()) found = std::ranges::find(names, Path(name).replace_extension().generic_string());
  if (found == names.end())
    fail("the map names '{}', which the target does not have. It has {}", name, list_some(names));
  return static_cast<size_t>(found - names.begin());
}

void apply_overrides(Board& board, const PairOverrides& overrides) {
  for (const auto& [reference, target] : overrides) {
    const std::optional<size_t> slot = board.find_slot(reference);
    if (!slot) fail("the map names '{}', which is not a tensor that the reference computes", reference);
    board.slots[*slot].excluded = true;  // For every other dump.
    if (target.empty()) continue;
    Dump& dump = board.dumps[find_overriding_dump(board, target)];
    if (dump.named_by_user) fail("the map pairs '{}' with two tensors; a dump can stand for only one", target);
    dump.named_slot = slot;
    dump.named_by_user = true;
  }
}

Claim examine_name(const Board& board, size_t index) {
  const Dump& dump = board.dumps[index];
  Claim claim{index, dump.name.slots.front()};
  for (const size_t slot : dump.name.slots) {
    std::optional<Candidate> named = best_form(board, index, slot);
    if (!named) continue;
    const bool exact = dump.name.spelling == Spelling::exact;
    if (claim.named && (claim.named->fit.misfit <= named->fit.misfit || (exact && !named->fit.is_close()))) continue;
    claim.slot = slot;
    claim.named = std::move(named);
  }
  if (dump.candidates.empty()) return claim;
  constexpr double far_better = 4;
  constexpr double exact = 1e-9;
  const Candidate& best = dump.candidates.front();
  const double misfit = claim.named ? claim.named->fit.misfit : 1;
  const bool same_values = claim.named && board.slots[best.slot].content == board.slots[claim.slot].content;
  if (best.fit.is_close() && !same_values && far_better * best.fit.misfit + exact < misfit) claim.rival = best;
  return claim;
}

// Devices name a fused layer after its first operator, but dump its last one's result.
bool holds_fused_result(const Board& board, const Claim& claim) {
  for (auto next = board.fused_successor(claim.slot); claim.rival && next; next = board.fused_successor(*next)) {
    if (board.slots[*next].content == board.slots[claim.rival->slot].content) return true;
  }
  return false;
}

// Of several files for one tensor, the one that the next layers read is the rounded one.
void keep_one_claim_per_slot(Board& board, std::vector<Claim>& claims) {
  const auto merit = [&](const Claim& claim) {
    const Dump& dump = board.dumps[claim.dump];
    const bool rounded = claim.named && is_rounded(board, claim.dump, *claim.named);
    const bool real = claim.named && !claim.named->codes && !dump.decoded;
    const bool surely_named = dump.name.spelling != Spelling::contained;
    // Between encoded files, the later has been through every requantization.
    const int plain = dump.declared.encoding ? 0 : -static_cast<int>(dump.name.spelling);
    return std::tuple(claim.named.has_value(), surely_named, dump.declared.encoding.has_value(), rounded, real, plain,
                      claim.dump);
  };
  std::map<size_t, Claim> winners;
  for (const Claim& claim : claims) {
    const auto [winner, is_first] = winners.try_emplace(claim.slot, claim);
    if (is_first) continue;
    const Claim loser = merit(claim) > merit(winner->second) ? std::exchange(winner->second, claim) : claim;
    Dump& dump = board.dumps[loser.dump];
    if (!loser.named || (dump.name.spelling == Spelling::contained && !loser.is_confirmed())) continue;
    dump.set_aside = true;
    dump.copy_of = claim.slot;
  }
  claims.clear();
  for (const auto& [slot, claim] : winners) claims.push_back(claim);
}

// Names are judged as a whole too: where most that can be checked are wrong, the rest prove nothing.
struct Tally {
  size_t confirmed = 0;
  size_t refuted = 0;
  bool mostly_wrong() const { return refuted >= 2 && refuted > confirmed; }
  bool proven() const { return confirmed > 2 * refuted; }
};

Match named_match(const Board& board, size_t dump, const Candidate& candidate) {
  Match match{candidate, board.dumps[dump].named_by_user ? Basis::user : Basis::name};
  if (match.basis == Basis::name && board.dumps[dump].name.spelling != Spelling::exact) {
    match.confidence = candidate.fit.is_close() ? 0.99 : 0.9;
  }
  return match;
}

// A layer that does nothing also yields its input's values, so the name stands unless the next layers disagree.
bool name_outweighs_rival(Board& board, Replayer& replayer, const Claim& claim, const std::vector<bool>& misnamed) {
  if (!claim.named || board.dumps[claim.dump].name.spelling == Spelling::contained) return false;
  const size_t rival = claim.rival->slot;
  if (!board.slots[rival].is_free()) return true;
  if (misnamed[rival] || !board.is_near_ancestor(rival, claim.slot)) return false;
  const Verdict verdict = replayer.try_out(claim.dump, *claim.named);
  return verdict.support >= verdict.objection;
}

std::vector<Claim> gather_claims(Board& board) {
  const NameIndex index = index_names(board);
  std::vector<size_t> named;
  for (const size_t i : board.open_dumps()) {
    Dump& dump = board.dumps[i];
    if (dump.named_by_user) continue;
    dump.name = index.find(dump.declared);
    if (!dump.name.slots.empty()) named.push_back(i);
  }
  std::vector<Claim> claims(named.size());
  parallel_for(named.size(), [&](size_t i) { claims[i] = examine_name(board, named[i]); });
  std::erase_if(
      claims, [&](const Claim& claim) { return board.slots[claim.slot].excluded || holds_fused_result(board, claim); });
  return claims;
}

}  // namespace

void pair_by_name(Board& board, Replayer& replayer, const PairOverrides& overrides) {
  apply_overrides(board, overrides);
  std::vector<Claim> claims = gather_claims(board);
  keep_one_claim_per_slot(board, claims);
  Tally sure;
  Tally loose;
  std::vector<bool> misnamed(board.slots.size());
  for (const Claim& claim : claims) {
    Tally& tally = board.dumps[claim.dump].name.spelling == Spelling::contained ? loose : sure;
    misnamed[claim.slot] = claim.rival.has_value();
    if (claim.rival) ++tally.refuted;
    if (!claim.is_confirmed()) continue;
    ++tally.confirmed;
    board.pair(claim.dump, named_match(board, claim.dump, *claim.named));
  }
  if (sure.mostly_wrong()) {
    board.notes.gap("{} hold other tensors than their names say, so names were trusted only where the values agree.",
                    count_of(sure.refuted, "dump"));
  }
  for (const Claim& claim : claims) {
    Dump& dump = board.dumps[claim.dump];
    const bool trusted =
        dump.name.spelling == Spelling::contained ? loose.proven() && claim.named : !sure.mostly_wrong();
    if (dump.match || !trusted) continue;
    if (!claim.rival || name_outweighs_rival(board, replayer, claim, misnamed)) dump.named_slot = claim.slot;
  }
  for (const Dump& dump : board.dumps) {
    if (dump.named_slot) board.slots[*dump.named_slot].excluded = true;
  }
}

size_t confirm_names(Board& board) {
  std::vector<size_t> named = board.open_dumps();
  std::erase_if(named, [&](size_t dump) { return !board.dumps[dump].named_slot; });
  std::vector<std::optional<Candidate>> forms(named.size());
  parallel_for(named.size(),
               [&](size_t i) { forms[i] = best_form(board, named[i], *board.dumps[named[i]].named_slot); });
  size_t paired = 0;
  for (size_t i = 0; i < named.size(); ++i) {
    if (!forms[i] || !forms[i]->fit.is_close()) continue;
    board.pair(named[i], named_match(board, named[i], *forms[i]));
    ++paired;
  }
  return paired;
}

void pair_as_named(Board& board, Replayer* replayer, size_t dump) {
  constexpr size_t forms_tried = 4;
  const size_t slot = *board.dumps[dump].named_slot;
  std::optional<Candidate> best = best_form(board, dump, slot);
  if (!best) {
    board.dumps[dump].set_aside = true;
    return;
  }
  std::vector<Candidate> forms = rank_forms(board, dump, slot, best->form.guessed_padding ? Reach::wide : Reach::usual);
  forms.resize(replayer != nullptr && forms.size() > 1 ? std::min(forms.size(), forms_tried) : 0);
  double most = 0;
  for (const Candidate& form : forms) {
    constexpr double clearly_more = 1.2;
    const double support = replayer->try_out(dump, form).support;
    if (support <= clearly_more * most) continue;
    most = support;
    best = form;
    best->layout_told = !form.fit.constant;
  }
  board.pair(dump, named_match(board, dump, *best));
}

}  // namespace layerscope::evidence
