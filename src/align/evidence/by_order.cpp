// Dumps that resemble no slot: a broken layer, or the first one dumped after it.

#include <fmt/format.h>

#include <algorithm>

#include "align/evidence/search.h"
#include "align/evidence/steps.h"
#include "align/evidence/surroundings.h"
#include "base/text.h"

namespace layerscope::evidence {
namespace {

constexpr size_t guesses_weighed = 24;
constexpr size_t guesses_tried = 8;
constexpr size_t forms_tried_per_guess = 3;

struct Guess {
  std::vector<Candidate> forms;  // Of one slot, likeliest first.
  double score = 0;
  size_t slot() const { return forms.front().slot; }
};

// The free slots of a fitting size, likeliest first.
std::vector<Guess> make_guesses(const Board& board, const Surroundings& around, size_t dump, Reach reach) {
  std::vector<std::pair<double, size_t>> slots;
  for (size_t group = 0; group < board.groups.size(); ++group) {
    if (board.forms_of(dump, group, reach).empty()) continue;
    for (const size_t slot : board.groups[group].slots) {
      const bool shortlisted = std::ranges::any_of(board.dumps[dump].candidates, [&](const Candidate& candidate) {
        return candidate.slot == slot && candidate.fit.is_related();
      });
      if (board.slots[slot].is_free()) slots.emplace_back(-around.likelihood(dump, slot) - (shortlisted ? 2 : 0), slot);
    }
  }
  std::ranges::sort(slots);
  slots.resize(std::min(slots.size(), guesses_weighed));
  std::vector<Guess> guesses;
  for (const auto& [rank, slot] : slots) {
    Guess guess{rank_forms(board, dump, slot, reach)};
    const Candidate& first = guess.forms.front();
    const Picks picks = board.picks_of(dump, first.form, board.slots[slot].group);
    const double agreement = first.fit.is_related() ? first.fit.correlation * first.fit.correlation : 0;
    guess.score = around.likelihood(dump, slot) + 2 * agreement + 3 * board.conformity(first.form, slot) +
                  resemblance(board.slots[slot].reference.picks, picks, first.codes);
    if (first.fit.constant && first.fit.misfit == 0) guess.score += 2;
    guesses.push_back(std::move(guess));
  }
  std::ranges::stable_sort(guesses, std::greater{}, &Guess::score);
  return guesses;
}

std::optional<Match> try_guesses(const Board& board, Replayer& replayer, const Surroundings& around, size_t dump,
                                 size_t& trials_left) {
  std::vector<Guess> guesses = make_guesses(board, around, dump, board.reach_in_use());
  if (guesses.empty()) guesses = make_guesses(board, around, dump, Reach::wide);
  // A second file for a tensor is only in doubt where it could be the output of a layer that does nothing.
  if (const std::optional<size_t> original = board.dumps[dump].copy_of) {
    std::erase_if(guesses, [&](const Guess& guess) { return !board.is_near_ancestor(*original, guess.slot()); });
  }
  guesses.resize(std::min(guesses.size(), guesses_tried));
  std::optional<Match> best;
  double most = 0;
  for (size_t form = 0; form < forms_tried_per_guess && !best; ++form) {
    for (const Guess& guess : guesses) {
      if (form >= guess.forms.size() || trials_left == 0) continue;
      --trials_left;
      const Verdict verdict = replayer.try_out(dump, guess.forms[form]);
      constexpr double clearly_more = 1.2;  // Otherwise the likelier guess stands.
      if (verdict.support - verdict.objection <= clearly_more * most) continue;
      most = verdict.support - verdict.objection;
      best = Match{guess.forms[form], Basis::consequences, 0.95};
      best->layout_told = !best->fit.constant;
      best->doubts = {fmt::format("replaying the next operators on it reproduces '{}'", verdict.witness)};
    }
  }
  return best;
}

bool is_named_constant(const Dump& dump) {
  return dump.name.spelling <= Spelling::decorated && dump.name.slots.empty();
}

std::optional<Match> choose_by_order(const Board& board, Replayer* replayer, const Surroundings& around, size_t dump) {
  constexpr double least_habit = 0.3;
  constexpr double least_conformity = 0.7;
  std::vector<Guess> guesses = make_guesses(board, around, dump, board.reach_in_use());
  const bool anchored = board.dumps.size() == 1 ||
                        std::ranges::any_of(board.dumps, [](const Dump& other) { return other.match.has_value(); });
  std::erase_if(guesses, [&](const Guess& guess) {
    const Candidate& first = guess.forms.front();
    const bool is_output = board.graph.is_output(board.slots[first.slot].name);
    const bool placed = around.is_in_place(dump, first.slot) || is_output;
    if (first.fit.is_related() || (first.fit.constant && first.fit.misfit == 0)) return !placed;
    return !anchored || !placed || around.habit(first.slot) < least_habit ||
           (board.conformity(first.form, first.slot) < least_conformity &&
            !(is_output && first.form.dtype == DType::f32 && !first.form.guessed_padding));
  });
  std::erase_if(guesses,
                [&](const Guess& guess) { return !board.dumps[dump].could_be(board.slots[guess.forms.front().slot]); });
  // The layers after it were not computed from it, so it is some helper of the converter's.
  while (replayer != nullptr && !guesses.empty() &&
         replayer->try_out(dump, guesses.front().forms.front()).objection > 0)
    guesses.erase(guesses.begin());
  if (guesses.empty()) return std::nullopt;
  const Candidate& first = guesses.front().forms.front();
  std::vector<std::string> alike;
  for (const Guess& other : std::span(guesses).subspan(1)) {
    const bool differs = board.slots[other.slot()].content != board.slots[first.slot].content;
    if (differs && other.score > guesses.front().score - 1) alike.push_back(board.slots[other.slot()].name);
  }
  if (!alike.empty() && !around.is_ordered() && !first.fit.is_related()) return std::nullopt;
  Match match{first, Basis::order, first.fit.is_related() ? 0.85 : (around.is_ordered() ? 0.7 : 0.5)};
  if (!alike.empty()) {
    match.doubts.push_back(fmt::format("ambiguous: it could also be {}", list_some(alike, 3)));
    match.confidence /= static_cast<double>(std::min<size_t>(alike.size(), 2) + 1);
  }
  return match;
}

}  // namespace

std::optional<size_t> pair_by_consequences(Board& board, Replayer& replayer, size_t start, size_t& trials_left) {
  const Surroundings around(board);
  // Named dumps go first and in graph order, whatever their files' order: the first is where the trouble starts.
  const auto named = std::ranges::min_element(
      board.dumps, {}, [](const Dump& dump) { return dump.is_open() ? dump.named_slot.value_or(SIZE_MAX) : SIZE_MAX; });
  if (named != board.dumps.end() && named->is_open() && named->named_slot) {
    const auto dump = static_cast<size_t>(named - board.dumps.begin());
    pair_as_named(board, &replayer, dump);
    return dump;
  }
  std::vector<size_t> open = board.open_dumps();
  const auto copies = static_cast<size_t>(
      std::ranges::count_if(open, [&](size_t dump) { return board.dumps[dump].copy_of.has_value(); }));
  constexpr size_t most_copies_doubted = 8;
  for (size_t i = 0; i < open.size() && trials_left > 0; ++i) {
    const Dump& dump = board.dumps[open[i]];
    const bool precedes_trouble = i + 1 < open.size() && !board.dumps[open[i + 1]].copy_of;
    if (open[i] < start || is_named_constant(dump) ||
        (dump.copy_of && copies > most_copies_doubted && !precedes_trouble))
      continue;
    if (std::optional<Match> match = try_guesses(board, replayer, around, open[i], trials_left)) {
      board.pair(open[i], std::move(*match));
      return open[i];
    }
  }
  return std::nullopt;
}

void pair_by_order(Board& board, Replayer* replayer) {
  std::optional<Surroundings> around;
  for (const size_t dump : board.open_dumps()) {
    throw_if_cancelled();
    if (board.dumps[dump].copy_of || is_named_constant(board.dumps[dump])) continue;
    if (!around) around.emplace(board);
    if (std::optional<Match> match = choose_by_order(board, replayer, *around, dump)) {
      board.pair(dump, std::move(*match));
      around.reset();
    }
  }
}

void question_odd_layouts(Board& board, Replayer& replayer) {
  constexpr size_t most_questioned = 16;
  size_t questioned = 0;
  for (size_t dump = 0; dump < board.dumps.size() && questioned < most_questioned; ++dump) {
    std::optional<Match>& match = board.dumps[dump].match;
    constexpr double unremarkable = 0.85;
    if (!match || !match->layout_open || board.conformity(match->form, match->slot) > unremarkable) continue;
    const std::vector<Candidate> forms = rank_forms(board, dump, match->slot, Reach::usual);
    const auto usual =
        std::ranges::max_element(forms, {}, [&](const Candidate& c) { return board.conformity(c.form, c.slot); });
    if (usual == forms.end() || usual->form == match->form || usual->form.dtype != match->form.dtype) continue;
    ++questioned;
    const Verdict verdict = replayer.try_out(dump, *usual);
    if (verdict.support <= verdict.objection) continue;
    match->doubts.push_back(
        fmt::format("its values fit the reference if read as {}, but '{}' was computed from them as they stand",
                    layout_name(match->form), verdict.witness));
    static_cast<Candidate&>(*match) = *usual;
    match->layout_told = true;
  }
}

}  // namespace layerscope::evidence
