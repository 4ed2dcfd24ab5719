#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace layerscope::qualcomm {

// Finds a name again after the SDK's tools respelled it: QNN turns punctuation into underscores, the CPU runtime adds
// one in front, and a file's path loses a leading slash.
class NameIndex {
 public:
  void add(const std::string& name);
  // The one name that `spelling` can stand for. Names that differ only in punctuation need their own spelling.
  std::optional<std::string> find(const std::string& spelling) const;

 private:
  std::set<std::string> names_;
  std::map<std::string, std::set<std::string>> by_letters_;
};

// The name less its last addition by a converter, such as ".nhwc", "_pre_reshape" or "_token_7_2"; empty if it has
// none.
std::optional<std::string> without_added_suffix(const std::string& name);

}  // namespace layerscope::qualcomm
