#pragma once

#include <optional>
#include <vector>

#include "fix/edits.h"
#include "model/edits.h"

namespace layerscope {

// Changes the float arithmetic of a model. The constants that it rounds are then rounded anew.
class Surgery {
 public:
  // `kind` is that of the edits.
  Surgery(const EditableModel& model, const char* kind);
  Surgery(const Surgery&) = delete;
  Surgery& operator=(const Surgery&) = delete;

  const EditableModel& model() const { return model_; }
  // The unrounded values of a float32 constant. Null for any other input, and where they cannot be changed.
  const Tensor* constant(const NodeInput& input) const;
  void set_constant(const NodeInput& input, const Tensor& values);
  // The node reads its input times `gains`.
  void add_multiplication(const NodeInput& input, const Tensor& gains);
  void set_range(size_t site, ValueRange range);

  std::vector<size_t> changed_sites() const;
  EditableModel finish() &&;

 private:
  std::optional<size_t> site_of_bias(const NodeInput& input) const;

  EditableModel model_;
  const char* kind_;
  SiteIndex sites_;
  NodeIndex saved_nodes_;
  NodeIndex folded_nodes_;
  NameMaker names_;
  NameSet fixed_products_;  // Those whose weights are rounded, but no site.
  Edits edits_;
  Graph added_;
};

}  // namespace layerscope
