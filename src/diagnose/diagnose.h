#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "align/alignment.h"
#include "base/io.h"
#include "base/progress.h"
#include "result/result.h"
#include "tasks/scorer.h"

namespace layerscope {

struct DiagnoseOptions {
  std::vector<std::string> reproduce;  // Tensors whose regions are written out as small models.
  LAYERSCOPE_FIELDS(reproduce);
};

// One target, as the sample loop left it.
struct StageCase {
  Target* target = nullptr;  // Diagnosis may call `select` and run it again.
  const Alignment* alignment = nullptr;
  const std::vector<WeightPair>* weights = nullptr;  // Empty unless the target has a graph.
  // Over all samples, by reference name, for inputs and node outputs alike.
  std::map<std::string, Figures> against_reference;
  std::map<std::string, Figures> against_previous;  // Empty for the first stage.
  // `Case::samples` as this target was fed them. They differ only in recurrent state, which is each side's own.
  std::vector<Sample> samples;
};

// What a diagnosis of its own found inside one body of an If, Loop or Scan of the last stage.
struct BodyFindings {
  std::string node;
  std::string prefix;  // Of the names in it.
  std::vector<Finding> findings;
  bool identical = false;  // In every tensor.
  Figure sqnr_db;          // Of the body's outputs.
};

struct Case {
  const Graph* reference = nullptr;  // With its constants folded; see fold_constants.
  const ValueInfos* values = nullptr;
  const Scorer* scorer = nullptr;
  // A bounded set, most telling first: the worst for the outputs, those with NaN or a rare large error, then an even
  // spread. The first `picked_samples` were picked for being bad, so they are not typical.
  std::vector<Sample> samples;
  size_t picked_samples = 0;
  size_t samples_run = 0;
  bool has_rare_errors = false;  // Some tensor has NaN, or is far worse in one sample than in the others.
  std::vector<StateLink> state;
  std::vector<StageCase> stages;
  std::vector<BodyFindings> bodies;  // Worst first.
  DiagnoseOptions options;
  Path output_folder;  // Empty if nothing is to be written.
  Progress* progress = nullptr;
};

// Fills in `findings`, `diagnosis`, and each row's own error and impact. The rest of `result` is already there.
void diagnose(const Case& evidence, Result& result);

}  // namespace layerscope
