#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "target/target.h"

namespace layerscope::evidence {

// How a dump's name points at a reference tensor, surest first.
enum class Spelling {
  exact,
  mangled,    // Other punctuation or case, or the node's name.
  decorated,  // With a known prefix or suffix.
  contained,  // Among unknown words, so it may be chance.
  none,
};

struct NameMatch {
  Spelling spelling = Spelling::none;
  std::vector<size_t>
      slots;  // Several where names differ only in what mangling loses, an exact one first. Empty for a constant.
};

class NameIndex {
 public:
  void add_tensor(const std::string& name, size_t slot);
  // Add these after all tensors, which take precedence.
  void add_node(const std::string& name, size_t slot);
  void add_constant(const std::string& name);

  NameMatch find(const TargetTensor& dump) const;

 private:
  NameMatch find_mangled(const std::string& name) const;

  std::unordered_map<std::string, size_t> exact_;
  std::unordered_map<std::string, std::vector<size_t>> by_words_;
};

}  // namespace layerscope::evidence
