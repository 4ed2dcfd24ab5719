#include "base/yaml.h"

#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/mark.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>
#include <unordered_map>

#include "base/limits.h"
#include "base/text.h"

namespace layerscope {
namespace {

Json typed_scalar(const std::string& text) {
  const std::string lower = to_lower(text);
  if (lower == "true" || lower == "yes" || lower == "on") return true;
  if (lower == "false" || lower == "no" || lower == "off") return false;
  if (lower == ".nan" || lower == ".inf" || lower == "+.inf" || lower == "-.inf") {
    return parse_double(replace_all(lower, ".", "")).value_or(0);
  }
  if (text.find_first_not_of("0123456789+-.eE") != std::string::npos) return text;
  // "007" is more likely a name than an octal number.
  if (const auto whole = parse_int(text)) return text.size() > 1 && text[0] == '0' ? Json(text) : Json(*whole);
  if (const auto real = parse_double(text)) return *real;
  return text;
}

// yaml-cpp scans all of a "[...]" before its first event, so its size is bounded beforehand. Brackets and commas in
// strings are counted too, which the wide margin on depth allows for.
void check_flow_size(std::string_view text, const std::string& origin) {
  int depth = 0;
  size_t items = 0;
  for (const char c : text) {
    if (c == ']' || c == '}') depth = std::max(depth - 1, 0);
    if ((c == '[' || c == '{') && ++depth > 256 * limits::nesting_depth) {
      fail("{}: nested deeper than the limit of {} levels", origin, limits::nesting_depth);
    }
    if (c == ',' && depth > 0 && ++items > limits::yaml_nodes)
      fail("{}: more than the limit of {} values", origin, limits::yaml_nodes);
  }
}

// Builds JSON from the parser's events, so that limits apply before anything is expanded.
class JsonFromYaml : public YAML::EventHandler {
 public:
  explicit JsonFromYaml(const std::string& origin) : origin_(origin) {}
  Json take_document() { return std::exchange(document_, Json()); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override { anchors_.clear(); }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    charge(mark, 1);
    attach({.json = Json()}, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    const bool is_key = !open_.empty() && open_.back().is_map && open_.back().items.size() % 2 == 0;
    const bool is_typed = tag == "?" || tag.ends_with(":int") || tag.ends_with(":float") || tag.ends_with(":bool");
    const size_t nodes = 1 + text.size() / bytes_per_node;
    charge(mark, nodes);
    attach({.json = is_typed && !is_key ? typed_scalar(text) : Json(text), .nodes = nodes}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end())
      fail("{}: line {}: an alias refers to a value that contains it", origin_, mark.line + 1);
    charge(mark, found->second.nodes);
    check_depth(mark, found->second.depth);
    attach(found->second, YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    begin(mark, anchor, false);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    begin(mark, anchor, true);
  }
  void OnSequenceEnd() override { end(); }
  void OnMapEnd() override { end(); }

 private:
  static constexpr size_t bytes_per_node = 64;  // A long string counts as several values.

  struct Value {
    Json json;
    size_t nodes = 1;
    size_t depth = 0;
  };
  struct Container {
    bool is_map = false;
    YAML::anchor_t anchor = YAML::NullAnchor;
    Json::array_t items;  // For a map, keys and values in turn.
    size_t nodes = 1;
    size_t depth = 1;
  };

  void charge(const YAML::Mark& mark, size_t nodes) {
    line_ = mark.line + 1;
    nodes_ += nodes;
    if (nodes_ > limits::yaml_nodes) {
      fail("{}: line {}: more than the limit of {} values, with aliases expanded", origin_, line_, limits::yaml_nodes);
    }
  }

  void check_depth(const YAML::Mark& mark, size_t more) const {
    if (open_.size() + more > limits::nesting_depth) {
      fail("{}: line {}: nested deeper than the limit of {} levels", origin_, mark.line + 1, limits::nesting_depth);
    }
  }

  void begin(const YAML::Mark& mark, YAML::anchor_t anchor, bool is_map) {
    charge(mark, 1);
    check_depth(mark, 1);
    open_.push_back({.is_map = is_map, .anchor = anchor});
  }

  void end() {
    Container done = std::move(open_.back());
    open_.pop_back();
    attach({done.is_map ? to_object(done.items) : Json(std::move(done.items)), done.nodes, done.depth}, done.anchor);
  }

  void attach(Value value, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      nodes_ += value.nodes;  // The copy kept for aliases takes memory too.
      anchors_[anchor] = value;
    }
    if (open_.empty()) {
      document_ = std::move(value.json);
      return;
    }
    Container& parent = open_.back();
    parent.items.push_back(std::move(value.json));
    parent.nodes += value.nodes;
    parent.depth = std::max(parent.depth, value.depth + 1);
  }

  // The last of equal keys wins, and a merged key never replaces another.
  Json to_object(Json::array_t& items) const {
    Json::object_t object;
    object.reserve(items.size() / 2);
    std::unordered_map<std::string, ptrdiff_t> places;
    const auto put = [&](const std::string& key, Json& value, bool replace) {
      const auto [place, is_new] = places.emplace(key, std::ssize(object));
      if (is_new) object.emplace_back(key, Json());
      if (is_new || replace) (object.begin() + place->second)->second = std::move(value);
    };
    const auto merge = [&](Json& source) {
      if (!source.is_object()) fail("{}: near line {}: '<<' needs a map or a list of maps", origin_, line_);
      for (auto& [key, value] : source.get_ref<Json::object_t&>()) put(key, value, false);
    };
    for (size_t i = 0; i + 1 < items.size(); i += 2) {
      const std::string key = key_text(items[i]);
      if (key != "<<") {
        put(key, items[i + 1], true);
      } else if (items[i + 1].is_array()) {
        std::ranges::for_each(items[i + 1].get_ref<Json::array_t&>(), merge);
      } else {
        merge(items[i + 1]);
      }
    }
    return Json(std::move(object));
  }

  std::string key_text(const Json& key) const {
    if (key.is_structured()) fail("{}: near line {}: found a list or a map as a key, expected a name", origin_, line_);
    return key.is_string() ? key.get<std::string>() : dump_json(key);
  }

  const std::string& origin_;
  std::vector<Container> open_;
  std::unordered_map<YAML::anchor_t, Value> anchors_;
  Json document_;
  size_t nodes_ = 0;
  int line_ = 1;
};

}  // namespace

Json parse_yaml(std::string_view bytes, const std::string& origin) {
  if (bytes.size() > limits::yaml_bytes) {
    fail("{}: larger than the limit of {} MB for YAML", origin, limits::yaml_bytes >> 20);
  }
  const std::string text = decode_text(bytes);
  if (text.find('\0') != std::string::npos) fail("{}: found binary data, expected YAML", origin);
  check_flow_size(text, origin);
  std::istringstream stream(text);
  JsonFromYaml builder(origin);
  try {
    YAML::Parser parser(stream);
    parser.HandleNextDocument(builder);
    Json document = builder.take_document();
    if (parser.HandleNextDocument(builder) && !builder.take_document().is_null()) {
      fail("{}: found several YAML documents, expected one", origin);
    }
    return document;
  } catch (const YAML::Exception& error) {
    const char* hint = "";
    if (text.find("\xC2\xA0") != std::string::npos) hint = "; replace its no-break spaces with plain ones";
    if (text.find("```") != std::string::npos) hint = "; remove the lines of backticks";
    if (text.find("\n\t") != std::string::npos) hint = "; indent with spaces, not tabs";
    fail("{}: line {}: not valid YAML: {}{}", origin, std::max(error.mark.line, 0) + 1, error.msg.substr(0, 200), hint);
  }
}

std::string yaml_string(const std::string& text) {
  YAML::Emitter emitter;
  emitter << YAML::DoubleQuoted << YAML::EscapeNonAscii << text;
  return emitter.c_str();
}

}  // namespace layerscope
