#include "align/structure/storage.h"

#include <algorithm>

#include "model/qdq_reader.h"
#include "runtime/exact.h"

namespace layerscope::structure {
namespace {

bool is_half_precision(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

// True if making this member loses or rescales something, so that its source is not as good as it.
bool changes_numbers(const LogicalGraph& graph, const std::string& member) {
  const std::string& source = graph.source_of(member);
  if (source.empty()) return true;
  const Node* step = graph.topology().producer(member);
  if (is(step, trait::casts)) {
    return bit_width(graph.tensor(member).dtype()) < bit_width(graph.tensor(source).dtype());
  }
  return is(step, trait::encodes | trait::decodes | trait::multiplies);
}

// Dynamic quantization is part of the layer that reads it, and synthetic tensors are not in the user's file.
std::string last_change(const LogicalGraph& graph, std::string member) {
  while (!graph.source_of(member).empty() && (is_synthetic(member) || !changes_numbers(graph, member))) {
    member = graph.source_of(member);
  }
  return member;
}

size_t change_count(const LogicalGraph& graph, std::string member) {
  size_t count = 0;
  for (; !member.empty(); member = graph.source_of(member)) count += changes_numbers(graph, member) ? 1 : 0;
  return count;
}

std::optional<Encoding> decoding_after(const LogicalGraph& graph, const std::string& codes, int steps) {
  for (const Node* reader : graph.topology().consumers(codes)) {
    if (is(reader, trait::decodes) && reader->input(0) == codes) return encoding_of(graph, *reader);
  }
  for (const Node* reader : graph.topology().consumers(codes)) {
    if (steps == 0 || !moves_codes(*reader) || (reader->input(0) != codes && !is(reader, trait::joins))) continue;
    std::optional<Encoding> found = decoding_after(graph, reader->outputs.front(), steps - 1);
    if (found && found->is_per_tensor()) return found;
  }
  return std::nullopt;
}

// The nearest rounding at or before a member.
Storage last_storage(const LogicalGraph& graph, const std::string& member) {
  Storage storage{.tensor = member};
  const DType dtype = graph.tensor(member).dtype();
  if (is_integer(dtype)) storage.decoding = encoding_of_codes(graph, member);
  std::optional<Encoding> read_as = storage.decoding;
  for (std::string name = member; !name.empty() && !storage.encoding; name = graph.source_of(name)) {
    const std::string& source = graph.source_of(name);
    const Node* producer = source.empty() ? nullptr : graph.topology().producer(name);
    if (is(producer, trait::decodes)) {
      if (!read_as) read_as = encoding_of(graph, *producer);
    } else if (is(producer, trait::encodes)) {
      storage.encoding = encoding_of(graph, *producer);
      if (storage.encoding) storage.unrounded = source;
    } else if (is_half_precision(graph.tensor(name).dtype()) && !read_as && changes_numbers(graph, name)) {
      storage.encoding = Encoding{.dtype = graph.tensor(name).dtype()};
      if (!source.empty()) storage.unrounded = source;
    }
  }
  if (!storage.encoding) {
    storage.encoding = read_as;
  } else if (read_as && *read_as != *storage.encoding) {
    storage.read_back = read_as;
  }
  return storage;
}

// True if `later` has more bits and no less range, so that it passes on what `earlier` made.
bool only_widens(const Encoding& earlier, const Encoding& later) {
  if (!earlier.is_per_tensor() || bit_width(later.dtype) <= bit_width(earlier.dtype)) return false;
  if (is_half_precision(later.dtype)) return true;
  const double step = earlier.scale.front();
  return later.is_per_tensor() && later.range().first <= earlier.range().first + step &&
         later.range().second >= earlier.range().second - step;
}

// True if an operator computes from this member, or the user gets it.
bool is_used(const LogicalGraph& graph, const std::string& member) {
  return graph.graph().is_output(member) || std::ranges::any_of(graph.topology().consumers(member), [&](const Node* n) {
           return graph.source_of(n->outputs.front()) != member && !is(n, trait::reads_shape);
         });
}

// Optimisers turn a Relu into codes that start at zero. Where another reader still gets the negative values, that
// branch holds the Relu's result, not this value.
std::vector<std::string> without_rectified(const LogicalGraph& graph, std::vector<std::string> members) {
  const auto quantizes = [&](const std::string& member) {
    return !graph.source_of(member).empty() && is(graph.topology().producer(member), trait::encodes);
  };
  if (std::ranges::count_if(members, quantizes) < 2) return members;
  NameSet rectified;
  bool negatives_are_used = false;
  for (const std::string& member : members) {
    const std::optional<Encoding> encoding = last_storage(graph, member).encoding;
    const bool has_range = encoding && encoding->is_per_tensor();
    if (rectified.contains(graph.source_of(member)) || (has_range && encoding->range().first >= 0)) {
      rectified.insert(member);
    } else if (has_range && is_used(graph, member)) {
      negatives_are_used = true;
    }
  }
  if (negatives_are_used) std::erase_if(members, [&](const std::string& member) { return rectified.contains(member); });
  return members;
}

}  // namespace

std::optional<Encoding> encoding_of(const LogicalGraph& graph, const Node& conversion) {
  const Tensor* stored = graph.constant(codes_of(conversion));
  return layerscope::encoding_of(conversion, graph.constants(),
                                 (stored != nullptr ? *stored : graph.tensor(codes_of(conversion))).dtype());
}

std::optional<Encoding> encoding_of_codes(const LogicalGraph& graph, const std::string& codes) {
  constexpr int most_steps = 6;
  if (std::optional<Encoding> found = decoding_after(graph, codes, most_steps)) return found;
  const Node* producer = graph.topology().producer(codes);
  bool moved = false;
  for (; producer != nullptr && moves_codes(*producer); moved = true) {
    producer = graph.topology().producer(producer->input(0));
  }
  if (!is(producer, trait::encodes)) return std::nullopt;
  std::optional<Encoding> found = encoding_of(graph, *producer);
  return found && (!moved || found->is_per_tensor()) ? found : std::nullopt;
}

std::string seen_member(const LogicalGraph& graph, int value) {
  const std::vector<std::string> members = without_rectified(graph, graph.value(value).members);
  const auto rank = [&](const std::string& member) {
    return std::pair(is_used(graph, member), change_count(graph, member));
  };
  return last_change(graph, *std::ranges::max_element(members, {}, rank));
}

Storage storage_of(const LogicalGraph& graph, const std::string& member) {
  Storage storage = last_storage(graph, member);
  // Codes that were widened for the next layer, as from 8 to 16 bits, are still as coarse as they were made.
  while (storage.encoding && storage.unrounded && !storage.read_back) {
    const Storage earlier = last_storage(graph, *storage.unrounded);
    if (!earlier.encoding || !only_widens(*earlier.encoding, *storage.encoding)) break;
    storage = {member, storage.decoding, earlier.encoding, earlier.read_back, earlier.unrounded};
  }
  return storage;
}

}  // namespace layerscope::structure
