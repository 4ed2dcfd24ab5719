// conda-forge has no spreadsheet writer for C or C++, so pugixml and libzip write the format's few required parts.
#include "report/workbook.h"

#include <fmt/format.h>
#include <zip.h>

#include <cmath>
#include <map>
#include <memory>
#include <pugixml.hpp>
#include <sstream>

#include <tuple>
#include "base/error.h"
#include "base/io.h"
#include "base/text.h"

namespace layerscope {
namespace {

constexpr std::string_view workbook_mark = "Written by layerscope";  // The archive's comment, which ends the file.
constexpr const char* sheet_schema = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
constexpr const char* link_schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

using WorkbookParts = std::map<std::string, pugi::xml_document>;

pugi::xml_node add_element(pugi::xml_node parent, const char* name,
                           const std::vector<std::pair<const char*, std::string>>& attributes) {
  pugi::xml_node element = parent.append_child(name);
  for (const auto& [key, value] : attributes) element.append_attribute(key) = value.c_str();
  return element;
}

// "A" to "Z", then "AA".
std::string column_letters(size_t column) {
  constexpr size_t letters = 26;
  return (column < letters ? "" : column_letters(column / letters - 1)) + static_cast<char>('A' + column % letters);
}

void fill_sheet(const Sheet& sheet, pugi::xml_document& part) {
  const pugi::xml_node data = add_element(part, "worksheet", {{"xmlns", sheet_schema}}).append_child("sheetData");
  for (size_t number = 1; number <= sheet.rows.size(); ++number) {
    const pugi::xml_node row = add_element(data, "row", {{"r", std::to_string(number)}});
    for (size_t column = 0; const auto& value : sheet.rows[number - 1]) {
      const std::string place = column_letters(column++) + std::to_string(number);
      if (const auto* text = std::get_if<std::string>(&value)) {
        add_element(row, "c", {{"r", place}, {"t", "inlineStr"}}).append_child("is").append_child("t").text() =
            printable(*text).c_str();
      } else if (std::isfinite(std::get<double>(value))) {
        add_element(row, "c", {{"r", place}}).append_child("v").text() =
            fmt::format("{}", std::get<double>(value)).c_str();
      }
    }
  }
}

void fill_parts(const std::vector<Sheet>& sheets, WorkbookParts& parts) {
  const std::string package = "http://schemas.openxmlformats.org/package/2006/";
  const std::string type = "application/vnd.openxmlformats-officedocument.spreadsheetml.";
  const pugi::xml_node types =
      add_element(parts["[Content_Types].xml"], "Types", {{"xmlns", package + "content-types"}});
  add_element(types, "Default",
              {{"Extension", "rels"}, {"ContentType", "application/vnd.openxmlformats-package.relationships+xml"}});
  const auto add_part = [&](const char* links, const std::string& id, const char* role, const std::string& path,
                            const char* content) -> pugi::xml_document& {
    if (!parts.contains(links)) add_element(parts[links], "Relationships", {{"xmlns", package + "relationships"}});
    add_element(parts[links].first_child(), "Relationship",
                {{"Id", id}, {"Type", fmt::format("{}/{}", link_schema, role)}, {"Target", "/" + path}});
    add_element(types, "Override", {{"PartName", "/" + path}, {"ContentType", type + content}});
    return parts[path];
  };
  const pugi::xml_document& book =
      add_part("_rels/.rels", "book", "officeDocument", "xl/workbook.xml", "sheet.main+xml");
  const pugi::xml_node listed =
      add_element(book.root(), "workbook", {{"xmlns", sheet_schema}, {"xmlns:r", link_schema}}).append_child("sheets");
  for (size_t number = 1; number <= sheets.size(); ++number) {
    const std::string id = fmt::format("sheet{}", number);
    add_element(listed, "sheet",
                {{"name", sheets[number - 1].name}, {"sheetId", std::to_string(number)}, {"r:id", id}});
    fill_sheet(sheets[number - 1], add_part("xl/_rels/workbook.xml.rels", id, "worksheet",
                                            "xl/worksheets/" + id + ".xml", "worksheet+xml"));
  }
}

}  // namespace

std::string format_workbook(const std::vector<Sheet>& sheets) {
  WorkbookParts parts;
  fill_parts(sheets, parts);
  std::map<std::string, std::string> texts;  // libzip reads them only as it closes.
  const TempFolder folder;
  const Path path = folder.path() / "book.xlsx";
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(zip_open(path.c_str(), ZIP_CREATE, nullptr), zip_discard);
  if (!archive) fail("{}: cannot be created", path.string());
  const auto check = [&](bool worked) {
    if (!worked) fail("{}: cannot be written: {}", path.string(), zip_strerror(archive.get()));
  };
  for (const auto& [name, part] : parts) {
    std::ostringstream stream;
    part.save(stream, "", pugi::format_raw);
    const std::string& text = texts[name] = stream.str();
    check(zip_file_add(archive.get(), name.c_str(), zip_source_buffer(archive.get(), text.data(), text.size(), 0), 0) >=
          0);
  }
  check(zip_set_archive_comment(archive.get(), workbook_mark.data(), workbook_mark.size()) == 0);
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();
  return std::string(MappedFile(path).bytes());
}

bool is_own_workbook(std::string_view bytes) { return bytes.ends_with(workbook_mark); }

}  // namespace layerscope
