#include "align/evidence/explain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "align/evidence/search.h"
#include "base/text.h"
#include "model/channels.h"

namespace layerscope::evidence {
namespace {

const Shape& shape_of(const Board& board, size_t slot) { return board.groups[board.slots[slot].group].example.shape(); }

// The narrowest integer type for codes that were saved as floats or text.
DType type_of_codes(const Picks& codes) {
  for (const DType type : {DType::u8, DType::i8, DType::u16, DType::i16}) {
    const auto [lowest, highest] = value_range(type);
    if (std::ranges::none_of(codes, [=](float code) { return code < lowest || code > highest; })) return type;
  }
  return DType::i32;
}

// The declared encoding along the reference's axes, if its axis survives there.
std::optional<Encoding> declared_encoding(const Board& board, size_t dump, const Candidate& candidate) {
  std::optional<Encoding> encoding = board.dumps[dump].declared.encoding;
  if (!encoding || encoding->scale.size() <= 1) return encoding;
  const Form& form = candidate.form;
  const Shape& reference = shape_of(board, candidate.slot);
  if (encoding->block_size > 0) return form.stored == reference && !form.moves_elements() ? encoding : std::nullopt;
  const int64_t axis = encoding->axis + (encoding->axis < 0 ? std::ssize(form.stored) : 0);
  const auto place = std::ranges::find(form.permutation, axis);
  if (place == form.permutation.end()) return std::nullopt;
  const AxisSplit ours = split_at(permuted(form.valid, form.permutation), place - form.permutation.begin());
  if (std::ssize(encoding->scale) < ours.size || std::ssize(encoding->scale) > form.stored[axis]) return std::nullopt;
  encoding->scale.resize(ours.size);
  if (encoding->zero_point.size() > 1) encoding->zero_point.resize(ours.size);
  for (encoding->axis = 0; encoding->axis < std::ssize(reference); ++encoding->axis) {
    const AxisSplit theirs = split_at(reference, encoding->axis);
    if (theirs.outer != ours.outer || theirs.size % ours.size != 0 || theirs.size == 1) continue;
    // Where the reference has merged the axis with later ones, each scale holds for a run of entries.
    const auto repeated = [&](const auto& values) {
      std::remove_cvref_t<decltype(values)> all;
      for (const auto value : values) all.insert(all.end(), theirs.size / ours.size, value);
      return all;
    };
    encoding->scale = repeated(encoding->scale);
    if (encoding->zero_point.size() > 1) encoding->zero_point = repeated(encoding->zero_point);
    return encoding;
  }
  return std::nullopt;
}

bool has_declared_scale(const Board& board, size_t dump, const Candidate& candidate) {
  const std::optional<Encoding> encoding = declared_encoding(board, dump, candidate);
  return encoding && encoding->is_affine();
}

// A layer's raw sums have a scale for each channel, and no zero point.
std::optional<Encoding> encoding_of_sums(const Board& board, size_t slot, const Picks& codes) {
  constexpr double far_better = 4;
  constexpr size_t least_values = 16;
  const Shape& shape = shape_of(board, slot);
  const Picks& reference = board.slots[slot].reference.picks;
  const auto axes = channel_axes(board.graph, {{board.slots[slot].name, {.shape = shape}}});
  if (!axes.contains(board.slots[slot].name)) return std::nullopt;
  Encoding encoding{.dtype = DType::i32, .zero_point = {0}, .axis = axes.at(board.slots[slot].name)};
  const auto [outer, size, inner] = split_at(shape, encoding.axis);
  if (codes.size() < least_values * size) return std::nullopt;
  const auto channel = [&](size_t i) { return board.groups[board.slots[slot].group].places[i].index / inner % size; };
  std::vector<double> squares(size);
  encoding.scale.resize(size);
  for (size_t i = 0; i < codes.size(); ++i) {
    if (!std::isfinite(codes[i] * reference[i])) continue;
    encoding.scale[channel(i)] += static_cast<double>(codes[i]) * reference[i];
    squares[channel(i)] += static_cast<double>(codes[i]) * codes[i];
  }
  for (int64_t c = 0; c < size; ++c) encoding.scale[c] = squares[c] > 0 ? encoding.scale[c] / squares[c] : 1;
  Picks real = codes;
  for (size_t i = 0; i < real.size(); ++i) real[i] *= static_cast<float>(encoding.scale[channel(i)]);
  const Fit fit = measure_fit(reference, real, true);
  return fit.is_close() && far_better * fit.misfit < measure_fit(reference, codes, true).misfit
             ? std::optional(encoding)
             : std::nullopt;
}

// Nothing where the integers turn out to be the real values.
std::optional<Encoding> estimated_encoding(const Board& board, size_t dump, const Candidate& candidate) {
  const Slot& slot = board.slots[candidate.slot];
  const Picks codes = board.picks_of(dump, candidate.form, slot.group);
  const DType type = is_integer(candidate.form.dtype) ? candidate.form.dtype : type_of_codes(codes);
  if (auto sums = type == DType::i32 ? encoding_of_sums(board, candidate.slot, codes) : std::nullopt) return sums;
  // Scales fitted to replayed values would hand their errors on, so the reference is preferred while it is close.
  const bool far = candidate.replayed && slot.replayed && !measure_fit(slot.reference.picks, codes, true).is_close();
  Encoding encoding = recover_encoding(far ? slot.replayed->picks : slot.reference.picks, codes, type);
  if (candidate.fit.is_close() && holds_whole_numbers(slot.reference.picks) &&
      std::abs(encoding.scale.front() - 1) < 1e-6 && encoding.zero_point.front() == 0) {
    return std::nullopt;
  }
  return encoding;
}

std::string describe_fit(const Fit& fit, bool replayed) {
  if (fit.constant) return "the values do not vary";
  if (fit.count == 0) return "no finite values to compare";
  return fmt::format("correlation {:.4f}{}", fit.correlation,
                     replayed ? " with its operator's result on the dumps before it" : "");
}

void describe_basis(const Board& board, const Dump& dump, Pair& pair) {
  const Match& match = *dump.match;
  const std::string fit = describe_fit(match.fit, match.replayed);
  pair.paired_by =
      match.basis == Basis::user ? PairedBy::user : (match.basis == Basis::name ? PairedBy::name : PairedBy::values);
  if (match.basis == Basis::values) pair.inferences.push_back("paired by its values: " + fit);
  if (match.basis == Basis::consequences)
    pair.inferences.push_back(fmt::format("paired by its size and its effect on later layers ({})", fit));
  if (match.basis == Basis::order)
    pair.inferences.push_back(fmt::format("paired by its size and its place among its neighbours ({})", fit));
  if (match.basis == Basis::name && dump.name.spelling != Spelling::exact) {
    pair.inferences.push_back(fmt::format("paired by a variant of its name ({})", fit));
  }
  const std::vector<size_t>& named = dump.name.slots;
  if (pair.paired_by == PairedBy::values && dump.name.spelling != Spelling::contained && !named.empty() &&
      std::ranges::count(named, match.slot) == 0) {
    pair.named_after = board.slots[named.front()].name;
    pair.inferences.push_back(
        fmt::format("the dump is named after '{}', but holds this tensor", board.slots[named.front()].name));
  }
  pair.inferences.insert(pair.inferences.end(), match.doubts.begin(), match.doubts.end());
}

void describe_form(const Board& board, const Dump& dump, Pair& pair) {
  const Match& match = *dump.match;
  const Form& form = match.form;
  const auto limit_confidence = [&](double most) { pair.confidence = std::min(pair.confidence.value_or(1), most); };
  if (pair.reading.reinterpret) {
    pair.inferences.push_back(fmt::format("type {}, from the file's size{}", to_string(form.dtype),
                                          match.fit.is_related() ? " and values" : ""));
    limit_confidence(0.99);
  }
  if (match.layout_open && !match.layout_told) {
    pair.inferences.push_back(fmt::format("the layout cannot be told from {}; taken as {}",
                                          match.fit.constant ? "constant values" : "these values", layout_name(form)));
    // No layout changes the figures of a constant dump.
    if (!match.fit.constant) limit_confidence(board.conformity(form, match.slot) > 0.9 ? 0.8 : 0.5);
  } else if (form.moves_elements() && !dump.declared.permutation) {
    pair.inferences.push_back(fmt::format("layout {}, from its {}: permutation [{}]", layout_name(form),
                                          match.layout_open ? "values" : "shape", fmt::join(form.permutation, ", ")));
    limit_confidence(match.fit.is_close() ? 0.99 : 0.9);
  }
  if (form.guessed_padding) {
    pair.inferences.push_back(fmt::format("stored as {}, of which {} was compared; the rest was taken as padding",
                                          to_string(form.stored), to_string(form.valid)));
    limit_confidence(match.fit.is_close() ? 0.99 : 0.6);
  }
}

Pair make_pair(const Board& board, size_t index) {
  const Dump& dump = board.dumps[index];
  const Match& match = *dump.match;
  Pair pair{.reference = board.slots[match.slot].name,
            .target = dump.declared.name,
            .reading = working_reading(board, index, match)};
  pair.encoding = declared_encoding(board, index, match);
  if (dump.decoded) pair.reading.decoding = pair.encoding;
  if (match.confidence < 1) pair.confidence = match.confidence;
  describe_basis(board, dump, pair);
  describe_form(board, dump, pair);
  if (match.codes && pair.reading.decoding && !has_declared_scale(board, index, match)) {
    const Encoding& encoding = pair.encoding.emplace(*pair.reading.decoding);
    pair.flags.emplace_back(Flag::not_dequantized);
    pair.inferences.push_back(fmt::format(
        "the dump holds {} codes and was not dequantized: {} and zero point {} were {}, which "
        "would hide a wrong gain or offset",
        to_string(encoding.dtype),
        encoding.is_per_tensor() ? fmt::format("scale {:.6g}", encoding.scale.front()) : "a scale for each channel",
        encoding.zero_point.front(), match.fit.is_related() ? "fitted to the reference" : "guessed from its spread"));
    pair.confidence = std::min(pair.confidence.value_or(1), match.fit.is_close() ? 0.95 : 0.5);
  } else if (!pair.encoding && (match.form.dtype == DType::f16 || match.form.dtype == DType::bf16)) {
    pair.encoding = Encoding{.dtype = match.form.dtype};
  }
  return pair;
}

// Some runtimes dump a tensor both before and after its rounding.
std::optional<RoundedCopy> rounded_copy(const Board& board, size_t slot, const std::vector<size_t>& copies) {
  if (copies.empty()) return std::nullopt;
  const size_t paired = board.slots[slot].dump.value();
  const Match& match = board.dumps[paired].match.value();
  if (match.codes || is_rounded(board, paired, match)) return std::nullopt;
  const Picks before = board.picks_of(paired, match.form, board.slots[slot].group);
  for (const size_t dump : copies) {
    const std::optional<Candidate> copy = best_form(board, dump, slot);
    if (copy && is_rounded(board, dump, *copy) &&
        is_rounding_of(board.picks_of(dump, copy->form, board.slots[slot].group), before)) {
      return RoundedCopy{board.dumps[dump].declared.name, working_reading(board, dump, *copy)};
    }
  }
  return std::nullopt;
}

// A trusted name whose size does not fit. A typed dump is still paired, so that each sample's shapes are reported.
void explain_misfit(const Board& board, const Dump& dump, std::map<size_t, Pair>& pairs, Alignment& alignment) {
  const Slot& slot = board.slots[*dump.named_slot];
  const Tensor& reference = slot.reference.samples.front();
  const bool typed = dump.declared.dtype || dump.example.dtype() != DType::u8;
  if (dump.example.is_numeric() && (typed || dump.example.size() + reference.size() == 0)) {
    Pair pair{.reference = slot.name,
              .target = dump.declared.name,
              .paired_by = dump.named_by_user ? PairedBy::user : PairedBy::name,
              .reading = {.reshape = true}};
    if (!typed) pair.reading.reinterpret = reference.dtype();
    if (dump.decoded) pair.encoding = pair.reading.decoding = dump.declared.encoding;
    pairs[*dump.named_slot] = std::move(pair);
    return;
  }
  alignment.absent[slot.name] = {
      Status::not_comparable,
      fmt::format(
          "the dump '{}' has {} bytes, which fits no type or padding of {} ({} as {}); check that it is complete",
          dump.declared.name, dump.example.size(), to_string(reference.shape()), reference.bytes().size(),
          to_string(reference.dtype()))};
}

Absence explain_absence(const Board& board, size_t slot) {
  if (board.slots[slot].excluded) return {Status::unpaired, "the map leaves it unpaired"};
  for (auto next = board.fused_successor(slot); next; next = board.fused_successor(*next)) {
    if (board.slots[*next].dump)
      return {Status::fused, fmt::format("no dump of its own; compared as part of the layer that ends in '{}'",
                                         board.slots[*next].name)};
  }
  return {Status::unpaired, "no dump holds it"};
}

void add_notes(const Board& board, Alignment& alignment) {
  std::vector<std::string> copies;
  std::vector<std::string> strays;
  std::vector<std::string> misnamed;
  for (const Dump& dump : board.dumps) {
    if (dump.match && dump.match->basis == Basis::values && dump.name.spelling == Spelling::exact &&
        dump.name.slots.front() != dump.match->slot) {
      misnamed.push_back(dump.declared.name);
    }
    if (!dump.match && !dump.named_slot) (dump.copy_of ? copies : strays).push_back(dump.declared.name);
  }
  const auto note = [&](const std::vector<std::string>& names, std::string_view what) {
    if (!names.empty()) alignment.notes.gap("{} ({}): {}.", what, names.size(), list_some(names, 3));
  };
  note(misnamed, "Dumps that hold another tensor than their name says, and were paired by their values");
  note(copies, "Dumps left out because another file holds the same tensor");
  note(strays, "Dumps that match no tensor of the reference (--map pairs them by hand)");
  const auto raw = std::ranges::count_if(
      alignment.pairs, [](const Pair& pair) { return std::ranges::count(pair.flags, Flag::not_dequantized) > 0; });
  if (raw > 0) {
    alignment.notes.gap(
        "{} held integer codes and {} not dequantized. Scales and zero points were fitted to the "
        "reference, which hides a wrong gain or offset; a manifest can give the true ones.",
        count_of(static_cast<size_t>(raw), "dump"), raw == 1 ? "was" : "were");
  }
}

}  // namespace

Reading working_reading(const Board& board, size_t dump, const Candidate& candidate) {
  const Dump& source = board.dumps[dump];
  const Form& form = candidate.form;
  const Shape& reference = shape_of(board, candidate.slot);
  Reading reading{.reshape = true};
  if (!source.declared.dtype && source.example.dtype() == DType::u8) reading.reinterpret = form.dtype;
  if (form.valid != form.stored) reading.valid_shape = form.valid;
  if (form.moves_elements()) reading.permutation = form.permutation;
  // Wherever it can be, the shape is left to each sample, as sizes may vary.
  const bool follows_reference = source.example.shape().size() == 1 && !reading.valid_shape &&
                                 permuted(form.stored, form.permutation) == reference;
  if ((reading.valid_shape || reading.permutation) && !follows_reference && source.example.shape() != form.stored) {
    reading.stored_shape = form.stored;
  }
  if (candidate.codes) {
    reading.decoding = has_declared_scale(board, dump, candidate) ? declared_encoding(board, dump, candidate)
                                                                  : estimated_encoding(board, dump, candidate);
  }
  return reading;
}

Alignment explain(const Board& board) {
  Alignment alignment{.notes = board.notes};
  std::map<size_t, Pair> pairs;
  for (size_t i = 0; i < board.dumps.size(); ++i) {
    const Dump& dump = board.dumps[i];
    if (dump.match) {
      pairs[dump.match->slot] = make_pair(board, i);
    } else if (dump.named_slot) {
      explain_misfit(board, dump, pairs, alignment);
    }
    if (!dump.match && !(dump.named_slot && pairs.contains(*dump.named_slot)))
      alignment.unpaired_targets.push_back(dump.declared.name);
  }
  std::vector<std::vector<size_t>> copies(board.slots.size());
  for (size_t i = 0; i < board.dumps.size(); ++i) {
    if (!board.dumps[i].match && board.dumps[i].copy_of) copies[*board.dumps[i].copy_of].push_back(i);
  }
  for (size_t slot = 0; slot < board.slots.size(); ++slot) {
    if (board.slots[slot].dump && !board.graph.is_output(board.slots[slot].name))
      pairs.at(slot).rounded = rounded_copy(board, slot, copies[slot]);
    if (!pairs.contains(slot)) alignment.absent.try_emplace(board.slots[slot].name, explain_absence(board, slot));
  }
  for (auto& [slot, pair] : pairs) alignment.pairs.push_back(std::move(pair));
  add_notes(board, alignment);
  return alignment;
}

}  // namespace layerscope::evidence
