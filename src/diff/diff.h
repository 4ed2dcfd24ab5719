#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "base/notes.h"
#include "base/progress.h"
#include "stats/figures.h"

namespace layerscope {

// A file or a folder, and what its files do not say about themselves.
struct DiffSide {
  std::string path;
  std::string type;            // Of raw files; float32 if empty.
  std::vector<int64_t> shape;  // In this side's own layout. One size may be -1.
  std::string layout;          // A letter for each axis, such as "NHWC".
  // value = (stored - zero_point) * scale. Each has one entry, or one for each channel.
  std::vector<double> scale;
  std::vector<int64_t> zero_point;
  LAYERSCOPE_FIELDS(path, type, shape, layout, scale, zero_point);
};

struct DiffOptions {
  DiffSide left;
  DiffSide right;
  std::string reference;  // "left" or "right"; chosen from the names if empty.
  bool exact = false;
  std::string output;   // The CSV file to write, if any; "-" is standard output.
  std::string columns;  // Those of a vendor's tool; empty or "manual" for the usual ones.
  bool all_columns = false;
  int threads = 0;
  LAYERSCOPE_FIELDS(left, right, reference, exact, output, columns, all_columns, threads);
};

namespace diff_status {
inline constexpr const char* identical = "identical";
inline constexpr const char* compared = "compared";
inline constexpr const char* not_comparable = "not_comparable";  // The lengths or shapes differ.
inline constexpr const char* unreadable = "unreadable";
}  // namespace diff_status

// Indices in the figures are flat, in the reference's layout.
struct DiffRow : Figures {
  std::string left;
  std::string right;
  std::string status;
  Notes notes;  // Why figures are missing, or may mislead.
  LAYERSCOPE_FIELDS_AFTER(Figures, left, right, status, notes);
};

struct UnpairedFile {
  std::string side;
  std::string name;
  std::string reason;
  LAYERSCOPE_FIELDS(side, name, reason);
};

struct DiffResult {
  std::string reference;  // "left" or "right".
  std::string reference_reason;
  std::vector<DiffRow> rows;  // In the natural order of the left names.
  std::vector<UnpairedFile> unpaired;
  Notes notes;
  bool exact = false;
  // Every tensor has a partner, and every pair is identical.
  bool identical = false;
  LAYERSCOPE_FIELDS(reference, reference_reason, rows, unpaired, notes, exact, identical);
};

// Compares two files or folders of tensors, in bounded memory. A pair that cannot be read or compared gets a row that
// says why. Fails if nothing pairs, and, unless `exact`, if no pair can be compared.
DiffResult compare_files(const DiffOptions& options, Progress& progress);

// Cosine, relative distance, largest error and MSE, and with `all_columns` more after them.
std::string diff_csv(const DiffResult& result, bool all_columns);
// For a terminal.
std::string diff_table(const DiffResult& result);

}  // namespace layerscope
