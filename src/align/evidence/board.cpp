#include "align/evidence/board.h"

#include <algorithm>
#include <cstring>
#include <map>

#include <set>
#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "model/operators.h"
#include "runtime/evaluate.h"

namespace layerscope::evidence {
namespace {

constexpr size_t neighbourhood = 64;  // Slots on each side whose pairs say what is usual.

std::vector<Tensor> across_samples(const std::vector<TensorMap>& samples, const std::string& name, size_t count) {
  std::vector<Tensor> values(count);
  for (size_t i = 0; i < std::min(count, samples.size()); ++i) {
    if (const auto found = samples[i].find(name); found != samples[i].end()) values[i] = found->second;
  }
  return values;
}

// A sum of scrambled elements, which no transposition changes.
uint64_t content_hash(const Tensor& tensor) {
  const std::string_view bytes = tensor.bytes();
  const size_t width = std::min<size_t>(element_size(tensor.dtype()), sizeof(uint32_t));
  uint64_t sum = bytes.size();
  for (size_t at = 0; at < bytes.size(); at += width) {
    uint32_t bits = static_cast<uint8_t>(bytes[at]);
    if (width == sizeof(bits)) std::memcpy(&bits, &bytes[at], sizeof(bits));
    const uint64_t scrambled = bits * 0x9E3779B97F4A7C15ULL;
    sum += scrambled ^ (scrambled >> 29);
  }
  return sum;
}

bool repeats(const std::vector<Tensor>& samples) {
  return samples.size() > 1 && std::ranges::all_of(samples, [&](const Tensor& other) {
           return other.is_numeric() && other.bytes() == samples.front().bytes();
         });
}

// A broken layer may give one value everywhere, so that is no sign of a constant. Eight bytes span any element.
bool holds_pattern(const Tensor& tensor) {
  const std::string_view bytes = tensor.bytes();
  return bytes.size() > 8 && bytes.substr(8) != bytes.substr(0, bytes.size() - 8);
}

// Padded channels have no scales of their own.
Encoding covering(Encoding encoding, const Shape& shape) {
  if (encoding.is_per_tensor() || encoding.block_size > 0) return encoding;
  const auto size = static_cast<size_t>(split_at(shape, encoding.axis).size);
  if (encoding.scale.size() < size) encoding.scale.resize(size, 0);
  if (encoding.zero_point.size() > 1) encoding.zero_point.resize(encoding.scale.size(), 0);
  return encoding;
}

// A file that was cut short would pass for one of a narrower type. So where the reference's tensors have the same
// shapes in several samples, a first dump that is shorter than the later ones is left out of the pairing.
void drop_short_first_sample(Dump& dump, const std::vector<size_t>& like_the_first) {
  std::set<size_t> later_sizes;
  for (const size_t sample : like_the_first) later_sizes.insert(dump.samples[sample].bytes().size());
  if (later_sizes.size() == 1 && dump.samples.front().bytes().size() < *later_sizes.begin()) dump.samples.front() = {};
}

void decode_declared(Dump& dump) {
  const std::optional<Encoding>& encoding = dump.declared.encoding;
  if (!dump.declared.dtype || !is_integer(*dump.declared.dtype) || !encoding || !encoding->is_affine()) return;
  std::vector<Tensor> real = dump.samples;
  try {
    for (Tensor& value : real) {
      if (value.is_numeric())
        value = dequantize(value, dump.declared.valid_shape ? covering(*encoding, value.shape()) : *encoding);
    }
  } catch (const Error&) {
    return;  // The scales do not fit the shape; the pair will say that its own were estimated.
  }
  dump.samples = std::move(real);
  dump.decoded = true;
}

bool tells_layout(const Match& match) {
  const bool neutral = (match.form.layouts & layout::as_is) != 0 && match.form.layouts != layout::as_is;
  return !neutral && match.layout_told;
}

}  // namespace

Board::Board(const Graph& reference, const std::vector<TargetTensor>& tensors, const Probe& probe)
    : graph(reference), topology(reference) {
  add_slots(probe);
  add_dumps(tensors, probe);
}

void Board::add_slots(const Probe& probe) {
  if (probe.reference.empty()) return;
  std::map<std::tuple<DType, Shape, std::vector<size_t>>, size_t> group_by_key;
  for (const std::string& name : all_tensors(graph)) {
    std::vector<Tensor> samples = across_samples(probe.reference, name, probe.reference.size());
    const Tensor first = samples.front();
    if (!first.is_numeric() || topology.is_constant(name) || !slot_by_name_.emplace(name, slots.size()).second)
      continue;
    std::vector<size_t> alike;
    for (size_t i = 0; i < samples.size(); ++i) {
      if (samples[i].is_numeric() && samples[i].shape() == first.shape()) alike.push_back(i);
    }
    const auto [group, is_new] = group_by_key.try_emplace({first.dtype(), first.shape(), alike}, groups.size());
    if (is_new) groups.push_back({first, choose_places(alike, static_cast<int64_t>(first.size()))});
    groups[group->second].slots.push_back(slots.size());
    Slot slot{.name = name, .node = topology.producer(name), .group = group->second, .reference = {std::move(samples)}};
    for (const std::string& input : slot.node != nullptr ? tensors_read(*slot.node) : std::vector<std::string>{}) {
      if (const std::optional<size_t> parent = find_slot(input)) slot.parents.push_back(*parent);
    }
    slots.push_back(std::move(slot));
  }
  parallel_for(slots.size(), [&](size_t i) {
    slots[i].content = content_hash(slots[i].reference.samples.front());
    slots[i].reference = make_values(i, std::move(slots[i].reference.samples));
  });
}

void Board::add_dumps(const std::vector<TargetTensor>& tensors, const Probe& probe) {
  dumps.resize(tensors.size());
  std::vector<size_t> like_the_first;
  const auto shape_of = [](const auto& entry) { return entry.second.shape(); };
  for (size_t i = 1; i < probe.reference.size(); ++i) {
    if (std::ranges::equal(probe.reference[i], probe.reference.front(), {}, shape_of, shape_of))
      like_the_first.push_back(i);
  }
  parallel_for(tensors.size(), [&](size_t i) {
    Dump& dump = dumps[i];
    dump.declared = tensors[i];
    dump.samples = across_samples(probe.target, tensors[i].name, probe.reference.size());
    drop_short_first_sample(dump, like_the_first);
    decode_declared(dump);
    const auto first = std::ranges::find_if(dump.samples, &Tensor::is_numeric);
    dump.set_aside = first == dump.samples.end();
    if (!dump.set_aside) dump.example = *first;
    dump.steady = repeats(dump.samples) && holds_pattern(dump.example);
  });
}

std::optional<size_t> Board::find_slot(const std::string& name) const {
  const auto found = slot_by_name_.find(name);
  return found == slot_by_name_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<size_t> Board::open_dumps() const {
  std::vector<size_t> open;
  for (size_t i = 0; i < dumps.size(); ++i) {
    if (dumps[i].is_open()) open.push_back(i);
  }
  return open;
}

void Board::pair(size_t dump, Match match) {
  slots[match.slot].dump = dump;
  dumps[dump].copy_of.reset();
  dumps[dump].match = std::move(match);
}

void Board::release(size_t dump) {
  slots[dumps[dump].match->slot].dump.reset();
  dumps[dump].match.reset();
}

Reach Board::reach_in_use() const {
  const auto is_wide = [](const Dump& dump) {
    return dump.match && (dump.match->form.guessed_padding || dump.match->form.layouts == layout::other);
  };
  return std::ranges::any_of(dumps, is_wide) ? Reach::wide : Reach::usual;
}

bool Board::is_near_ancestor(size_t ancestor, size_t slot) const {
  constexpr int most_generations = 6;
  std::vector<size_t> generation{slot};
  for (int i = 0; i < most_generations; ++i) {
    std::vector<size_t> parents;
    for (const size_t child : generation)
      parents.insert(parents.end(), slots[child].parents.begin(), slots[child].parents.end());
    std::ranges::sort(parents);
    parents.erase(std::unique(parents.begin(), parents.end()), parents.end());
    if (std::ranges::binary_search(parents, ancestor)) return true;
    generation = std::move(parents);
  }
  return false;
}

std::optional<size_t> Board::fused_successor(size_t slot) const {
  const Node* maker = slots[slot].node;
  const Node* reader = topology.sole_consumer(slots[slot].name);
  if (maker == nullptr || reader == nullptr || reader->outputs.empty()) return std::nullopt;
  const std::optional<size_t> next = find_slot(reader->outputs.front());
  if (!next || slots[*next].parents.size() != 1 || slots[*next].group != slots[slot].group) return std::nullopt;
  if (is(reader, trait::clamps)) return next;
  const bool absorbs = is(maker, trait::plain_product | trait::scales_channels | trait::adds);
  const bool absorbed = is(reader, trait::scales_channels | trait::adds | trait::multiplies | trait::cheap_activation);
  return absorbs && absorbed ? next : std::nullopt;
}

Values Board::make_values(size_t slot, std::vector<Tensor> samples) const {
  Picks picks = pick(samples, groups[slots[slot].group].places);
  Sketch sketch(picks);
  const bool steady = repeats(samples);
  return {std::move(samples), std::move(picks), std::move(sketch), steady};
}

Picks Board::picks_of(size_t dump, const Form& form, size_t group) const {
  return pick(dumps[dump].samples, dumps[dump].example.bytes().size(), form, groups[group].places);
}

std::vector<Form> Board::forms_of(size_t dump, size_t group, Reach reach) const {
  return possible_forms(dumps[dump].declared, dumps[dump].example, groups[group].example, reach);
}

bool Board::holds_codes(size_t dump, const Form& form, const Picks& picks, size_t slot) const {
  if (dumps[dump].decoded || !is_float(groups[slots[slot].group].example.dtype())) return false;
  if (!is_float(form.dtype)) return true;
  // Codes also come as text or cast to float. Any fraction shows real values, whose gain is a fault to be reported.
  if (dumps[dump].declared.encoding || !holds_whole_numbers(picks) ||
      holds_whole_numbers(slots[slot].reference.picks)) {
    return false;
  }
  constexpr double least_gain = 2;  // Otherwise they are real values, rounded to whole numbers.
  const double scale = recover_encoding(slots[slot].reference.picks, picks, DType::i32).scale.front();
  return scale * least_gain < 1 && measure_fit(slots[slot].reference.picks, picks, true).is_related();
}

Candidate Board::judge(size_t dump, const Form& form, const Picks& picks, size_t slot) const {
  Candidate candidate{.slot = slot, .form = form, .codes = holds_codes(dump, form, picks, slot)};
  candidate.fit = measure_fit(slots[slot].reference.picks, picks, candidate.codes);
  if (const std::optional<Values>& replayed = slots[slot].replayed) {
    const Fit fit = measure_fit(replayed->picks, picks, candidate.codes);
    candidate.replayed = fit.misfit < candidate.fit.misfit;
    if (candidate.replayed) candidate.fit = fit;
  }
  return candidate;
}

double Board::conformity(const Form& form, size_t slot) const {
  struct Vote {
    double agreeing = 0;
    double all = 0;
    void add(bool agrees, double weight) {
      agreeing += agrees ? weight : 0;
      all += weight;
    }
    double share() const { return agreeing / all; }
  };
  // With no pairs near, the plainest reading wins.
  constexpr double presumption = 1e-3;
  Vote type;
  Vote order;
  Vote padding;
  const Tensor& example = groups[slots[slot].group].example;
  type.add(form.dtype == example.dtype(), presumption);
  order.add((form.layouts & layout::as_is) != 0, presumption);
  padding.add(!form.guessed_padding, presumption);
  for (size_t other = slot - std::min(slot, neighbourhood); other < std::min(slots.size(), slot + neighbourhood);
       ++other) {
    if (other == slot || !slots[other].dump) continue;
    const Match& match = *dumps[*slots[other].dump].match;
    const Tensor& neighbour = groups[slots[other].group].example;
    const double weight = 1 / static_cast<double>(std::max(other, slot) - std::min(other, slot));
    if (neighbour.dtype() == example.dtype()) type.add(match.form.dtype == form.dtype, weight);
    padding.add(match.form.guessed_padding || !form.guessed_padding, weight);
    if (neighbour.shape().size() == example.shape().size() && tells_layout(match)) {
      order.add((match.form.layouts & form.layouts) != 0, weight);
    }
  }
  return (type.share() + order.share() + padding.share()) / 3;
}

}  // namespace layerscope::evidence
