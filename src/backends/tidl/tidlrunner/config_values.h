#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backends/tidl/tidlrunner/config.h"

namespace layerscope::tidl {

// A config's values by dotted key, overridden by the flags. It remembers which keys were asked for. Null, "" and empty
// lists count as absent.
class ConfigValues {
 public:
  explicit ConfigValues(const Settings& flags);

  // True also for a key that is set to null, which turns a default off.
  bool mentions(const std::string& key) const { return entries_.contains(key); }
  bool is_from_flag(const std::string& key) const;
  // "--flag" or "file: key", for messages.
  std::string origin(const std::string& key) const;
  // The keys below `key`, without that prefix.
  std::vector<std::string> members(const std::string& key) const;

  std::vector<std::string> list(const std::string& key);
  // Items may also be separated by commas.
  std::vector<std::string> names(const std::string& key);
  std::vector<double> numbers(const std::string& key);
  std::vector<int64_t> integers(const std::string& key, int64_t least);
  std::optional<std::string> text(const std::string& key);
  std::optional<double> number(const std::string& key);
  std::optional<int64_t> integer(const std::string& key, int64_t least);
  std::optional<bool> truth(const std::string& key);

  // Flags as "--name"; sections of which nothing was read, by their name alone.
  std::vector<std::string> unread() const;

 private:
  struct Entry {
    std::vector<std::string> values;
    std::string flag;
  };
  std::string file_;
  std::map<std::string, Entry> entries_;
  std::set<std::string> read_;
};

// TI's spellings of true and false.
std::optional<bool> parse_truth(std::string_view text);

}  // namespace layerscope::tidl
