#pragma once

#include <fmt/base.h>

#include <stdexcept>
#include <string>

namespace layerscope {

// The values are the program's exit statuses.
enum class ErrorKind { input = 2, device = 3, cancelled = 130 };

// A failure that the user can act on. Its message says where, what was found, what was expected and what to try.
// Any other exception is a bug.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

[[noreturn]] void throw_error(ErrorKind kind, fmt::string_view format, fmt::format_args args);

// Bad arguments or input.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(ErrorKind::input, format.str, fmt::make_format_args(args...));
}

// A device or an outside tool failed.
template <typename... Args>
[[noreturn]] void fail_device(fmt::format_string<const Args&...> format, const Args&... args) {
  throw_error(ErrorKind::device, format.str, fmt::make_format_args(args...));
}

}  // namespace layerscope
