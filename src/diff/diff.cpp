#include "diff/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/mapping.h"
#include "base/parallel.h"
#include "base/text.h"
#include "diff/pair.h"
#include "diff/pairing.h"

namespace layerscope {
namespace {

// Each thread may hold about 20 MB, and a few already read as fast as memory allows.
constexpr int most_diff_threads = 8;

DType raw_type_of(const DiffSide& side, const char* name) {
  DType dtype = DType::f32;
  if (!side.type.empty() && (!parse_name(side.type, dtype) || element_size(dtype) == 0)) {
    fail("--{}-type: found '{}', expected a type such as float32, float16, bfloat16, int8, uint8 or int32", name,
         side.type);
  }
  return dtype;
}

void check_side(DiffSide& side, const char* name) {
  if (side.path.empty()) fail("the {} side needs a file or a folder", name);
  if (side.shape.size() > limits::rank || std::ranges::count(side.shape, -1) > 1 ||
      std::ranges::any_of(side.shape, [](int64_t size) { return size == 0 || size < -1; })) {
    fail("--{}-shape: expected up to {} positive sizes, of which one may be -1", name, limits::rank);
  }
  for (char& letter : side.layout) letter = static_cast<char>(std::toupper(static_cast<uint8_t>(letter)));
  if (std::set(side.layout.begin(), side.layout.end()).size() != side.layout.size() ||
      !std::ranges::all_of(side.layout, [](char letter) { return letter >= 'A' && letter <= 'Z'; })) {
    fail("--{}-layout: found '{}', expected a different letter for each axis, such as NHWC", name, side.layout);
  }
  if (!side.layout.empty() && !side.shape.empty() && side.layout.size() != side.shape.size()) {
    fail("--{0}-layout {1} has {2} axes, but --{0}-shape has {3}", name, side.layout, side.layout.size(),
         side.shape.size());
  }
  if (!std::ranges::all_of(side.scale, [](double scale) { return std::isfinite(scale) && scale > 0; })) {
    fail("--{}-scale: expected positive numbers", name);
  }
  if (std::min(side.scale.size(), side.zero_point.size()) > 1 && side.scale.size() != side.zero_point.size()) {
    fail("--{0}-scale has {1} values, but --{0}-zero-point has {2}", name, side.scale.size(), side.zero_point.size());
  }
}

// A side without a layout is taken to have its channels first, as in ONNX.
void complete_layouts(DiffOptions& options, Notes& notes) {
  std::string& left = options.left.layout;
  std::string& right = options.right.layout;
  if (left.empty() != right.empty()) {
    const bool left_is_missing = left.empty();
    std::string& missing = left_is_missing ? left : right;
    missing = left_is_missing ? right : left;
    std::ranges::stable_sort(missing, {}, [](char letter) { return std::string_view("NC").find(letter); });
    notes.guess("The {0} side is taken to be {1}; --{0}-layout changes that.", left_is_missing ? "left" : "right",
                missing);
  }
  if (!std::ranges::is_permutation(left, right)) fail("layouts {} and {} must have the same letters", left, right);
}

// "quanti" also finds "quantized". "float" proves nothing, as quantized dumps often end in "_float.bin".
int quanti_count(const std::string& name) {
  const std::string lower = to_lower(name);
  int count = 0;
  for (const char* word : {"quanti", "_calibrated"}) {
    for (size_t at = 0; (at = lower.find(word, at)) != std::string::npos; ++at) ++count;
  }
  return count;
}

void choose_reference(const DiffOptions& options, const std::vector<EntryPair>& pairs, DiffResult& result) {
  int lead = 0;
  for (const auto& [left, right] : pairs) lead += quanti_count(left->name) - quanti_count(right->name);
  const auto own_name = [](const std::string& path) {
    return std::filesystem::weakly_canonical(path).filename().string();
  };
  if (lead == 0) {
    lead = quanti_count(own_name(options.left.path)) > 0 && quanti_count(own_name(options.right.path)) == 0 ? 1 : 0;
  }
  if (!options.reference.empty()) {
    result.reference = options.reference;
    result.reference_reason = "as asked";
  } else {
    result.reference = lead > 0 ? "right" : "left";
    result.reference_reason = lead > 0 ? "the left side's names say 'quanti' or 'calibrated'" : "the default";
  }
}

std::vector<std::string> names_in(const DiffListing& listing) {
  std::vector<std::string> names;
  for (const DiffEntry& entry : listing.entries) names.push_back(entry.name);
  return names;
}

void describe_side(const DiffListing& listing, const DiffSide& side, const char* name, Notes& notes) {
  if (side.type.empty() && std::ranges::count(listing.entries, EntryFormat::raw, &DiffEntry::format) > 0) {
    notes.guess("Raw files on the {0} are read as float32; --{0}-type changes that.", name);
  }
  if (!listing.ignored.empty()) {
    notes.gap("Not tensors, on the {}: {}.", name, list_some(listing.ignored));
  }
}

void refuse_to_overwrite(const std::string& output, const DiffEntry& entry) {
  std::error_code ignored;
  if (!output.empty() && std::filesystem::equivalent(output, entry.file, ignored)) {
    fail("{}: the output would replace one of the compared files; choose another name", output);
  }
}

std::vector<DiffRow> compare_pairs(const DiffOptions& options, const std::vector<EntryPair>& pairs,
                                   bool left_is_reference, Progress& progress) {
  std::vector<DiffRow> rows(pairs.size());
  std::mutex progress_mutex;
  progress.start("Comparing", pairs.size());
  with_threads(std::min(options.threads > 0 ? options.threads : thread_count(), most_diff_threads), [&] {
    parallel_for(pairs.size(), [&](size_t i) {
      refuse_to_overwrite(options.output, *pairs[i].left);
      refuse_to_overwrite(options.output, *pairs[i].right);
      const DiffOperand left{*pairs[i].left, options.left, "left"};
      const DiffOperand right{*pairs[i].right, options.right, "right"};
      rows[i] = compare_entries(left_is_reference ? left : right, left_is_reference ? right : left, options.exact);
      rows[i].left = left.entry.name;
      rows[i].right = right.entry.name;
      const std::scoped_lock lock(progress_mutex);
      progress.advance(1);
    });
  });
  progress.finish();
  return rows;
}

// With --exact, a difference in length is an answer rather than bad input.
void require_an_answer(const std::vector<DiffRow>& rows, bool exact) {
  const auto answers = [&](const DiffRow& row) {
    return row.samples > 0 || (exact && row.status != diff_status::unreadable);
  };
  if (std::ranges::any_of(rows, answers)) return;
  const DiffRow& first = rows.front();
  fail("{}{}{}", rows.size() == 1 ? "" : fmt::format("none of the {} pairs can be compared; the first: ", rows.size()),
       first.status == diff_status::unreadable ? "" : fmt::format("{} and {}: ", first.left, first.right),
       join(first.notes.texts(), "\n"));
}

}  // namespace

DiffResult compare_files(const DiffOptions& given, Progress& progress) {
  DiffOptions options = given;
  DiffResult result{.exact = options.exact};
  if (!options.reference.empty() && options.reference != "left" && options.reference != "right") {
    fail("--reference: found '{}', expected left or right", options.reference);
  }
  check_side(options.left, "left");
  check_side(options.right, "right");
  complete_layouts(options, result.notes);
  const DiffListing left = list_tensors(options.left.path, raw_type_of(options.left, "left"));
  const DiffListing right = list_tensors(options.right.path, raw_type_of(options.right, "right"));
  describe_side(left, options.left, "left", result.notes);
  describe_side(right, options.right, "right", result.notes);

  EntryPairing pairing = pair_entries(left, right);
  if (pairing.pairs.empty()) {
    fail(
        "no names pair up: {} holds {}, and {} holds {}; name two files to compare them, or use `layerscope inspect` "
        "to pair dumps with a model by their values",
        options.left.path, list_some(names_in(left), 3), options.right.path, list_some(names_in(right), 3));
  }
  choose_reference(options, pairing.pairs, result);
  result.rows = compare_pairs(options, pairing.pairs, result.reference == "left", progress);
  require_an_answer(result.rows, options.exact);
  result.unpaired = std::move(pairing.unpaired);
  // An earlier run's CSV may lie in one of the folders.
  std::erase_if(result.unpaired, [&](const UnpairedFile& file) {
    std::error_code ignored;
    const Path folder = file.side == "left" ? options.left.path : options.right.path;
    return std::filesystem::equivalent(folder / file.name, options.output, ignored);
  });
  result.identical = result.unpaired.empty() && std::ranges::all_of(result.rows, &DiffRow::identical);
  require_unchanged_files();
  return result;
}

}  // namespace layerscope
