#pragma once

#include <clocale>

namespace layerscope {

// Puts this thread in the "C" locale while it lives, and leaves the process's alone. ONNX reads the constants in its
// operators' definitions with strtof, so a host's decimal comma would silently turn HardSwish into zeros.
class CLocaleScope {
 public:
  CLocaleScope() : earlier_(uselocale(c_locale())) {}
  CLocaleScope(const CLocaleScope&) = delete;
  CLocaleScope& operator=(const CLocaleScope&) = delete;
  ~CLocaleScope() { uselocale(earlier_); }

 private:
  static locale_t c_locale() {
    static locale_t locale = newlocale(LC_ALL_MASK, "C", nullptr);
    return locale;
  }

  locale_t earlier_;
};

}  // namespace layerscope
