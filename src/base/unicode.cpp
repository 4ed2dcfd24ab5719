// The functions of text.h that know about character sets.

#include <simdutf.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace layerscope {
namespace {

bool is_printable(utf8proc_int32_t point) {
  const utf8proc_category_t category = utf8proc_category(point);
  const bool is_refused_by_xml = point == 0xFFFE || point == 0xFFFF;
  return category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_ZL && category != UTF8PROC_CATEGORY_ZP &&
         !is_refused_by_xml;
}

}  // namespace

Charset take_charset(std::string_view& bytes) {
  const std::string_view head = bytes.substr(0, 3);  // Four bytes could pass for the mark of UTF-32.
  const simdutf::encoding_type marked = simdutf::BOM::check_bom(head.data(), head.size());
  bytes.remove_prefix(simdutf::BOM::bom_byte_size(marked));
  if (marked == simdutf::UTF16_LE) return Charset::utf16_little;
  if (marked == simdutf::UTF16_BE) return Charset::utf16_big;
  // Detectors take ASCII in UTF-16 without a BOM for UTF-8, which it validly is.
  if (bytes.size() < 2 || (bytes[0] == 0) == (bytes[1] == 0)) return Charset::utf8;
  return bytes[0] == 0 ? Charset::utf16_big : Charset::utf16_little;
}

std::string to_utf8(std::string_view bytes, Charset charset) {
  if (charset == Charset::utf8) return std::string(bytes);
  std::u16string units(bytes.size() / 2, 0);
  bytes.copy(reinterpret_cast<char*>(units.data()), 2 * units.size());
  if (charset == Charset::utf16_big) simdutf::change_endianness_utf16(units, units);
  simdutf::to_well_formed_utf16le(units, units);
  std::string text(simdutf::utf8_length_from_utf16le(units), '\0');
  text.resize(simdutf::convert_valid_utf16le_to_utf8(units, text));
  return text;
}

std::string decode_text(std::string_view bytes) {
  const Charset charset = take_charset(bytes);
  std::string text = replace_all(to_utf8(bytes, charset), "\r\n", "\n");
  std::ranges::replace(text, '\r', '\n');
  return text;
}

bool is_utf8(std::string_view text) { return simdutf::validate_utf8(text); }

std::string composed(std::string_view name) {
  std::string text(name);
  if (!is_utf8(name)) {
    text.resize(2 * name.size());
    text.resize(simdutf::convert_latin1_to_utf8(name, text));
  }
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> normal(
      utf8proc_NFC(reinterpret_cast<const utf8proc_uint8_t*>(text.c_str())), std::free);
  return normal ? reinterpret_cast<const char*>(normal.get()) : text;
}

std::string printable(std::string_view text, std::string_view kept) {
  std::string safe;
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &point);
    const bool stays = length > 0 && (is_printable(point) || kept.find(text[0]) != std::string_view::npos);
    safe += stays ? text.substr(0, length) : "?";
    text.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  }
  return safe;
}

}  // namespace layerscope
