#pragma once

#include <set>
#include <string>

namespace layerscope {

// True if a file can have this name as it is.
bool is_portable_name(const std::string& tensor);

// Hands out file names for tensors. They are plain ASCII, never hidden or reserved, and differ in more than case.
class DumpNamer {
 public:
  // Without an extension.
  std::string stem_for(const std::string& tensor);

 private:
  std::set<std::string> taken_;
};

}  // namespace layerscope
