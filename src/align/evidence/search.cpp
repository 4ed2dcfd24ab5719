#include "align/evidence/search.h"

#include <algorithm>
#include <map>

#include "base/parallel.h"
#include "model/operators.h"

namespace layerscope::evidence {
namespace {

constexpr size_t shortlist_length = 10;
constexpr size_t longest_shortlist = 256;  // With slots that tie for first place.

constexpr double sketch_precision = 1e-5;

bool is_tie(double misfit, double best) { return misfit <= best * 1.02 + 1e-10; }

struct Lead {
  double misfit = 1;
  size_t slot = 0;
  bool taken = false;
};

// Beyond this, a slot is too far behind the best to be looked at closely.
double worst_misfit_heard(double best) {
  constexpr double hopeless = 0.85;
  constexpr double far_behind = 8;
  return std::min(hopeless, far_behind * (best + sketch_precision));
}

// The slots of a size that the dump could have, with the rough misfit of their best form. Most of those that are far
// behind are left out.
std::vector<Lead> rough_leads(const Board& board, size_t dump, Reach reach) {
  const Dump& source = board.dumps[dump];
  std::map<std::pair<size_t, size_t>, double> misfits;  // By group and slot.
  double best = 1;
  for (size_t index = 0; index < board.groups.size(); ++index) {
    const ShapeGroup& group = board.groups[index];
    for (const Form& form : board.forms_of(dump, index, reach)) {
      const auto places = std::span(group.places).first(std::min(Sketch::length, group.places.size()));
      const Picks picks = pick(source.samples, source.example.bytes().size(), form, places);
      const Sketch sketch(picks);
      const bool codes = !source.decoded && is_float(group.example.dtype()) && holds_whole_numbers(picks);
      const auto hear = [&](size_t slot, const Sketch& ours) {
        const double limit = misfits.empty() ? 1 : worst_misfit_heard(best);
        if (ours.least_misfit(sketch) > limit || !source.could_be(board.slots[slot])) return;
        const double misfit = ours.misfit(sketch, codes);
        if (misfit > limit && misfit > best) return;
        double& known = misfits.try_emplace({index, slot}, 1).first->second;
        best = std::min(best, known = std::min(known, misfit));
      };
      // Dumps mostly come in the graph's order, and a good fit found early rules out the others at a glance.
      const size_t count = group.slots.size();
      const size_t expected = dump * count / board.dumps.size();
      for (size_t step = 0; step < count; ++step) {
        const size_t slot = group.slots[(expected + (step % 2 == 0 ? step / 2 : count - 1 - step / 2)) % count];
        hear(slot, board.slots[slot].reference.sketch);
        if (board.slots[slot].replayed) hear(slot, board.slots[slot].replayed->sketch);
      }
    }
  }
  std::vector<Lead> leads;
  for (const auto& [place, misfit] : misfits)
    leads.push_back({misfit, place.second, !board.slots[place.second].is_free()});
  return leads;
}

std::vector<size_t> shortlist(std::vector<Lead> leads) {
  std::ranges::stable_sort(leads, {}, [](const Lead& lead) { return std::pair(lead.misfit, lead.taken); });
  std::vector<size_t> slots;
  for (const Lead& lead : leads) {
    const bool tied = Fit{lead.misfit}.is_close() && is_tie(lead.misfit - sketch_precision, leads.front().misfit);
    if (slots.size() >= (tied ? longest_shortlist : shortlist_length)) break;
    if (!slots.empty() && lead.misfit > worst_misfit_heard(leads.front().misfit)) break;
    slots.push_back(lead.slot);
  }
  return slots;
}

struct Readings {
  std::vector<Form> forms;
  std::vector<Picks> picks;
};

Readings read_every_form(const Board& board, size_t dump, size_t group, Reach reach) {
  Readings readings{board.forms_of(dump, group, reach)};
  for (const Form& form : readings.forms) readings.picks.push_back(board.picks_of(dump, form, group));
  return readings;
}

std::vector<Candidate> rank_readings(const Board& board, size_t dump, size_t slot, const Readings& readings) {
  std::vector<Candidate> ranked;
  for (size_t i = 0; i < readings.forms.size(); ++i) {
    ranked.push_back(board.judge(dump, readings.forms[i], readings.picks[i], slot));
  }
  if (ranked.empty()) return ranked;
  const Fit best = std::ranges::min(ranked, {}, [](const Candidate& c) { return c.fit.misfit; }).fit;
  // A wrong layout can fit nearly as well where the channels are alike, or differ only in their means.
  const auto is_contender = [&](const Candidate& c) {
    constexpr double doubtful_ratio = 1.15;
    if (best.is_close()) return is_tie(c.fit.misfit, best.misfit);
    return !best.is_related() || c.fit.misfit <= doubtful_ratio * best.misfit;
  };
  const bool contested = std::ranges::count_if(ranked, is_contender) > 1;
  std::vector<std::pair<double, size_t>> order;
  for (size_t i = 0; i < ranked.size(); ++i) {
    double place = ranked[i].fit.misfit;
    if (is_contender(ranked[i])) {
      const bool absurd = contested && !has_sane_magnitudes(readings.picks[i]);
      place = (absurd ? -1 : -2) - (contested ? board.conformity(ranked[i].form, slot) : 0);
    }
    order.emplace_back(place, i);
  }
  std::ranges::sort(order);
  std::vector<Candidate> sorted;
  for (const auto& [place, i] : order) sorted.push_back(ranked[i]);
  for (Candidate& candidate : sorted) {
    for (const Candidate& other : ranked) {
      if (other.form.dtype != candidate.form.dtype || other.form == candidate.form) continue;
      candidate.layout_open = true;
      if (is_contender(other)) candidate.layout_told = false;
    }
  }
  return sorted;
}

// Cropping a Concat's output gives its first input back, which is no sign of padding.
bool mistakes_growth_for_padding(const Board& board, const Candidate& candidate) {
  if (!candidate.form.guessed_padding) return false;
  return std::ranges::any_of(board.topology.consumers(board.slots[candidate.slot].name), [&](const Node* reader) {
    if (!is(reader, trait::joins | trait::pads)) return false;
    const std::optional<size_t> grown = board.find_slot(reader->outputs.front());
    return grown &&
           std::cmp_equal(board.slots[*grown].reference.samples.front().size(), element_count(candidate.form.stored));
  });
}

std::vector<Candidate> search_one(const Board& board, size_t dump, Reach reach) {
  std::map<size_t, Readings> readings;
  std::vector<Candidate> candidates;
  for (const size_t slot : shortlist(rough_leads(board, dump, reach))) {
    const auto [entry, is_new] = readings.try_emplace(board.slots[slot].group);
    if (is_new) entry->second = read_every_form(board, dump, entry->first, reach);
    Candidate best = rank_readings(board, dump, slot, entry->second).front();
    if (!mistakes_growth_for_padding(board, best)) candidates.push_back(std::move(best));
  }
  std::ranges::sort(candidates, {}, [](const Candidate& c) { return std::pair(c.fit.misfit, c.slot); });
  return candidates;
}

}  // namespace

void search_slots(Board& board, const std::vector<size_t>& dumps, Reach reach) {
  parallel_for(dumps.size(), [&](size_t i) {
    throw_if_cancelled();
    std::vector<Candidate> found = search_one(board, dumps[i], Reach::usual);
    if (found.empty() || (reach == Reach::wide && !found.front().fit.is_close())) {
      std::vector<Candidate> wider = search_one(board, dumps[i], Reach::wide);
      if (found.empty() || (!wider.empty() && wider.front().fit.is_close())) found = std::move(wider);
    }
    board.dumps[dumps[i]].candidates = std::move(found);
  });
}

std::vector<Candidate> rank_forms(const Board& board, size_t dump, size_t slot, Reach reach) {
  return rank_readings(board, dump, slot, read_every_form(board, dump, board.slots[slot].group, reach));
}

std::optional<Candidate> best_form(const Board& board, size_t dump, size_t slot) {
  const std::vector<Candidate> usual = rank_forms(board, dump, slot, Reach::usual);
  if (!usual.empty() && usual.front().fit.is_close()) return usual.front();
  const std::vector<Candidate> wide = rank_forms(board, dump, slot, Reach::wide);
  if (wide.empty()) return std::nullopt;
  const bool padded_like_others = wide.front().form.guessed_padding && wide.front().fit.is_related();
  return usual.empty() || wide.front().fit.is_close() || padded_like_others ? wide.front() : usual.front();
}

bool fits_as_well(const Board& board, const Candidate& other, const Candidate& best) {
  if (is_tie(other.fit.misfit, best.fit.misfit)) return true;
  // Equal tensors of different shapes are compared at different places, so their misfits scatter.
  constexpr double scatter = 3;
  return board.slots[other.slot].content == board.slots[best.slot].content &&
         other.fit.misfit <= scatter * best.fit.misfit;
}

bool is_rounded(const Board& board, size_t dump, const Candidate& candidate) {
  if (candidate.codes) return false;  // A file that needs no guess at its scale is worth more.
  return board.dumps[dump].declared.encoding ||
         lies_on_grid(board.picks_of(dump, candidate.form, board.slots[candidate.slot].group));
}

}  // namespace layerscope::evidence
