#include "base/error.h"

#include <fmt/format.h>

namespace layerscope {

void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, fmt::vformat(format, args));
}

}  // namespace layerscope
