#include "diff/pair.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/units.h"
#include "diff/tiles.h"

namespace layerscope {
namespace {

// The two sides were read, and do not fit each other.
struct Misfit {
  std::string reason;
};

struct OpenSide {
  const DiffOperand* operand = nullptr;
  StoredArray array;

  const DiffSide& options() const { return operand->options; }
  bool is_text() const { return operand->entry.format == EntryFormat::text; }
  bool is_scaled() const { return !options().scale.empty() || !options().zero_point.empty(); }
  std::string origin() const { return operand->entry.file.string(); }
};

// A file that states its own shape keeps it.
void apply_shape_flag(OpenSide& side) {
  Shape shape = side.options().shape;
  if (shape.empty() || side.array.shape) return;
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = side.array.size / element_count(shape);
  }
  if (element_count(shape) != side.array.size) {
    fail("{}: found {} values{}, but --{}-shape {} needs {}", side.origin(), side.array.size,
         side.is_text() ? "" : fmt::format(" of {}", to_string(side.array.dtype)), side.operand->side,
         to_string(side.options().shape), element_count(shape));
  }
  side.array.shape = shape;
}

void check_lengths(const OpenSide& reference, const OpenSide& target) {
  if (reference.array.size == target.array.size) return;
  const bool in_order = reference.operand->side == "left";
  std::string reason =
      fmt::format("the lengths differ: {} values on the left, {} on the right",
                  (in_order ? reference : target).array.size, (in_order ? target : reference).array.size);
  for (const auto& [raw, other] : {std::pair{&target, &reference}, {&reference, &target}}) {
    const auto bytes = static_cast<int64_t>(raw->array.store.size());
    if (raw->operand->entry.format != EntryFormat::raw || other->array.size == 0) continue;
    const int64_t width = bytes % other->array.size == 0 ? bytes / other->array.size : 0;
    if (width != 1 && width != 2 && width != 4 && width != 8) continue;
    reason +=
        fmt::format("; the {0} file would fit with {1}-bit elements, see --{0}-type", raw->operand->side, 8 * width);
    break;
  }
  throw Misfit{reason};
}

Shape stored_strides(const Shape& shape, bool fortran_order) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    const size_t axis = fortran_order ? i : shape.size() - 1 - i;
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

// Gives both sides a shape, and returns the target's axis for each of the reference's; empty if they are flat alike.
Permutation settle_shapes(OpenSide& reference, OpenSide& target, Notes& notes) {
  std::optional<Shape>& ours = reference.array.shape;
  std::optional<Shape>& theirs = target.array.shape;
  const std::string& from = target.options().layout;
  const std::string& to = reference.options().layout;
  const auto has_layout_rank = [&](const std::optional<Shape>& shape) { return shape && shape->size() == to.size(); };
  if (from != to && !ours && !theirs) {
    fail("{}: its layout cannot be changed without a shape; pass --{}-shape", target.origin(), target.operand->side);
  }
  if (from != to && (has_layout_rank(ours) || has_layout_rank(theirs))) {
    Permutation axes;
    for (const char letter : to) axes.push_back(static_cast<int64_t>(from.find(letter)));
    const Shape shape = has_layout_rank(ours) ? *ours : permuted(*theirs, axes);
    const auto expect = [&](OpenSide& side, const Shape& wanted) {
      const Shape found = side.array.shape.value_or(wanted);
      const bool is_flat = found.size() == 1;
      if (has_layout_rank(found) ? found != wanted : !is_flat && without_ones(found) != without_ones(wanted)) {
        throw Misfit{fmt::format("the {} shape is {}, but as {} it should be {}", side.operand->side, to_string(found),
                                 side.options().layout, to_string(wanted))};
      }
      side.array.fortran_order &= !is_flat;
      side.array.shape = wanted;
    };
    expect(reference, shape);
    expect(target, permuted(shape, inverse(axes)));
    return axes;
  }
  if (!ours) ours = theirs.value_or(Shape{reference.array.size});
  if (!theirs) theirs = ours;
  if (without_ones(*ours) != without_ones(*theirs) &&
      std::min(without_ones(*ours).size(), without_ones(*theirs).size()) > 1) {
    const std::string shapes = fmt::format("the shapes differ ({} {}, {} {})", reference.operand->side,
                                           to_string(*ours), target.operand->side, to_string(*theirs));
    if (reference.array.fortran_order && target.array.fortran_order) throw Misfit{shapes};
    notes.gap("{}, and values were compared in flat order; see --left-layout and --right-layout", shapes);
  } else if (from != to && without_ones(*ours).size() > 1) {
    notes.gap("shape {} does not have the layout's {} axes, and was compared as it is", to_string(*ours), to.size());
  }
  return {};
}

void set_encoding(const OpenSide& side, TiledSide& tiled) {
  if (!side.is_scaled()) return;
  const DiffSide& options = side.options();
  const size_t channels = std::max(options.scale.size(), options.zero_point.size());
  tiled.encoding = Encoding{.scale = options.scale, .zero_point = options.zero_point};
  tiled.encoding->scale.resize(channels, options.scale.empty() ? 1 : options.scale[0]);
  if (channels == 1) return;
  const Shape& shape = *side.array.shape;
  const size_t axis =
      options.layout.size() == shape.size() ? options.layout.find('C') : std::min<size_t>(1, shape.size() - 1);
  if (axis >= shape.size() || shape[axis] != static_cast<int64_t>(channels)) {
    fail("{}: found scales for {} channels, which does not fit shape {}; see --{}-shape and --{}-layout", side.origin(),
         channels, to_string(shape), side.operand->side, side.operand->side);
  }
  tiled.channel_run = stored_strides(shape, side.array.fortran_order)[axis];
}

// Text printed from float32 equals it only once rounded back.
std::optional<DType> text_type(const OpenSide& side, const OpenSide& other) {
  if (!side.is_text()) return std::nullopt;
  if (DType given{}; parse_name(side.options().type, given))
    return is_float(given) ? std::optional(given) : std::nullopt;
  const bool faces_float32 = other.is_scaled() || (is_float(other.array.dtype) && other.array.dtype != DType::f64);
  return faces_float32 ? std::optional(DType::f32) : std::nullopt;
}

// An axis of size 1 has its neighbour's stride, which would hide their order in storage.
void drop_unit_axes(Shape& shape, std::array<TiledSide, 2>& sides) {
  for (size_t axis = shape.size(); axis-- > 0 && shape.size() > 1;) {
    if (shape[axis] != 1) continue;
    for (Shape* sizes : {&shape, &sides[0].strides, &sides[1].strides})
      sizes->erase(sizes->begin() + static_cast<ptrdiff_t>(axis));
  }
}

Figures compare_open(OpenSide& reference, OpenSide& target, bool exact, Notes& notes) {
  check_lengths(reference, target);
  const Permutation axes = settle_shapes(reference, target, notes);
  const std::array sides = {&reference, &target};
  Shape shape = *reference.array.shape;
  if (axes.empty()) {
    // Row-major data can be read under any shape, so only a Fortran-order side has a say.
    shape = {reference.array.size};
    for (const OpenSide* side : sides) {
      if (side->array.fortran_order && side->array.size > 1) shape = without_ones(*side->array.shape);
    }
  }
  std::array<TiledSide, 2> tiled;
  for (const size_t i : {0, 1}) {
    const StoredArray& array = sides[i]->array;
    tiled[i] = {.array = &array,
                .strides = stored_strides(axes.empty() ? shape : *array.shape, array.fortran_order),
                .rounded_to = text_type(*sides[i], *sides[1 - i])};
    set_encoding(*sides[i], tiled[i]);
  }
  if (!axes.empty()) tiled[1].strides = permuted(tiled[1].strides, axes);
  drop_unit_axes(shape, tiled);
  const bool by_bits =
      exact && reference.array.dtype == target.array.dtype &&
      std::ranges::none_of(sides, [](const OpenSide* side) { return side->is_text() || side->is_scaled(); });
  return compare_in_tiles(shape, tiled[0], tiled[1], by_bits);
}

void explain_figures(DiffRow& row, const std::string& reference, const std::string& target) {
  if (row.has(Flag::non_finite)) {
    std::string note = fmt::format("NaN or Inf: {} on the {}, {} on the {}", row.reference_non_finite, reference,
                                   row.target_non_finite, target);
    note += row.first_non_finite_mismatch
                ? fmt::format(", first unmatched at index {}", row.first_non_finite_mismatch->index)
                : ", all matching";
    if (row.finite_sqnr_db) note += fmt::format("; the other values give {} dB", fixed(*row.finite_sqnr_db, 1));
    row.notes.gap("{}", note);
  }
  if (row.has(Flag::zero_reference) || row.has(Flag::zero_target)) {
    const bool both = row.has(Flag::zero_reference) && row.has(Flag::zero_target);
    row.notes.gap("{}", both ? "both sides are all zero"
                             : fmt::format("the {} side is all zero", row.has(Flag::zero_target) ? target : reference));
  }
  if (row.has(Flag::empty)) row.notes.gap("both sides are empty");
  if (row.has(Flag::beyond_float64)) row.notes.gap("the squares of these values do not fit float64; check the type");
  if (row.mismatches > 0 && row.max_abs_error == 0.0) row.notes.gap("only the signs of zeros differ");
}

}  // namespace

DiffRow compare_entries(const DiffOperand& reference, const DiffOperand& target, bool exact) {
  DiffRow row;
  std::array<OpenSide, 2> sides = {{{&reference}, {&target}}};
  std::array<std::string, 2> problems;
  const auto problem_of = [](const auto& work) -> std::string {
    try {
      work();
      return {};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::input) throw;
      return error.what();
    }
  };
  parallel_for(sides.size(), [&](size_t i) {
    problems[i] = problem_of([&] {
      sides[i].array = sides[i].operand->entry.open();
      apply_shape_flag(sides[i]);
    });
  });
  try {
    if (problems[0].empty() && problems[1].empty()) {
      problems[0] =
          problem_of([&] { static_cast<Figures&>(row) = compare_open(sides[0], sides[1], exact, row.notes); });
    }
    for (const std::string& problem : problems) {
      if (!problem.empty()) row.notes.gap("{}", problem);
    }
    row.status = row.samples == 0  ? diff_status::unreadable
                 : row.identical() ? diff_status::identical
                                   : diff_status::compared;
    explain_figures(row, reference.side, target.side);
  } catch (const Misfit& misfit) {
    row.status = diff_status::not_comparable;
    row.notes.gap("{}", misfit.reason);
  }
  return row;
}

}  // namespace layerscope
