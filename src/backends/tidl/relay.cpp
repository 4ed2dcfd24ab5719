#include "backends/tidl/relay.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

namespace layerscope::tidl {
namespace {

constexpr size_t nowhere = std::string_view::npos;
// Functions that call each other can multiply their text without end. Real graphs stay far below this.
constexpr size_t most_expanded_bytes = size_t{1} << 28;

// The first of `wanted` that is outside brackets, strings and comments.
size_t find_outside(std::string_view text, std::string_view wanted, size_t from = 0) {
  int depth = 0;
  for (size_t at = from; at < text.size(); ++at) {
    const char c = text[at];
    if (depth == 0 && wanted.find(c) != nowhere) return at;
    if (c == '"' || text.substr(at).starts_with("/*")) {
      at = c == '"' ? text.find('"', at + 1) : text.find("*/", at + 2);
      if (at == nowhere) break;
      if (c != '"') ++at;
    }
    if (c == '(' || c == '[' || c == '{') ++depth;
    if (c == ')' || c == ']' || c == '}') --depth;
  }
  return nowhere;
}

std::vector<std::string_view> split_outside(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(find_outside(text, separator, start), text.size());
    if (const std::string_view part = trim(text.substr(start, end - start)); !part.empty()) parts.push_back(part);
    start = end + 1;
  }
  return parts;
}

// "%x" of "%x: Tensor[...]", "@f" of "@f(...)", "nn.relu" of "nn.relu(...)".
std::string_view leading_name(std::string_view text) {
  const std::string_view name = text.substr(0, text.find_first_of(" \t\n(),;="));
  return name.ends_with(':') ? name.substr(0, name.size() - 1) : name;
}

// The ONNX node of "/* ty=... span=/conv/Conv:0:0 */".
std::string_view span_of(std::string_view comment) {
  constexpr std::string_view key = "span=";
  const size_t at = comment.find(key);
  if (at == nowhere) return {};
  std::string_view span = comment.substr(at + key.size());
  span = trim(span.substr(0, span.find("*/")));
  for (int line_and_column = 0; line_and_column < 2; ++line_and_column) span = span.substr(0, span.rfind(':'));
  return span;
}

std::optional<Shape> shape_of(std::string_view comment) {
  constexpr std::string_view key = "ty=Tensor[(";
  const size_t at = comment.find(key);
  if (at == nowhere) return std::nullopt;
  comment.remove_prefix(at + key.size());
  Shape shape;
  for (const std::string_view size : split(comment.substr(0, comment.find(')')), ',')) {
    shape.push_back(parse_int(size).value_or(-1));
  }
  return shape;
}

struct RelayFunction {
  std::vector<std::string_view> parameters;
  std::string_view body;
  bool offloaded = false;
  std::optional<int64_t> subgraph;
  bool running = false;
};

// The tensors behind each field of a tuple; anything else has one field.
using RelayValue = std::vector<std::vector<std::string>>;

std::vector<std::string> all_tensors(const RelayValue& value) {
  std::set<std::string> tensors;
  for (const std::vector<std::string>& field : value) tensors.insert(field.begin(), field.end());
  return {tensors.begin(), tensors.end()};
}

// Runs `@main` on names instead of numbers, and records each operator that it passes.
class RelayWalk {
 public:
  RelayWalk(std::string_view text, const std::string& origin) : origin_(origin) {
    text = text.substr(0, text.find("#[metadata]"));
    constexpr std::string_view definition = "def @";
    for (size_t at = text.find(definition); at != nowhere; at = text.find(definition, at)) {
      const std::string_view rest = text.substr(at + definition.size() - 1);
      const RelayFunction& function = functions_[leading_name(rest)] = read_function(rest);
      at = static_cast<size_t>(function.body.end() - text.begin());
    }
    std::vector<std::string_view> offloaded;
    for (const auto& [name, function] : functions_) {
      if (function.offloaded || name.starts_with("@tvmgen_default_tidl_main_")) offloaded.push_back(name);
    }
    std::ranges::sort(offloaded, natural_less);
    for (int64_t i = 0; i < std::ssize(offloaded); ++i) functions_[offloaded[i]].subgraph = i;
  }

  std::vector<SourceNode> run_main() {
    const auto main = functions_.find("@main");
    if (main == functions_.end()) fail("{}: found no 'def @main', expected Relay text", origin_);
    std::vector<RelayValue> inputs;
    for (const std::string_view name : main->second.parameters) inputs.push_back({{std::string(name.substr(1))}});
    call(main->second, inputs, {});
    return std::move(nodes_);
  }

 private:
  struct Scope {
    std::map<std::string_view, RelayValue> values;
    std::optional<int64_t> subgraph;
    int depth = 0;
  };

  std::string_view enclosed(std::string_view text, size_t open, std::string_view closer) const {
    const size_t close = open == nowhere ? nowhere : find_outside(text, closer, open + 1);
    if (close == nowhere) fail("{}: found no closing '{}' for '{}'", origin_, closer, printable(text.substr(0, 60)));
    return text.substr(open + 1, close - open - 1);
  }

  RelayFunction read_function(std::string_view text) const {
    RelayFunction function;
    for (const std::string_view item : split_outside(enclosed(text, text.find('('), ")"), ",")) {
      if (item.starts_with('%')) function.parameters.push_back(leading_name(item));
      if (item.starts_with("Compiler=\"tidl\"")) function.offloaded = true;
    }
    function.body = enclosed(text, find_outside(text, "{"), "}");
    return function;
  }

  RelayValue call(RelayFunction& function, const std::vector<RelayValue>& arguments, const Scope& caller) {
    Scope scope{.subgraph = function.subgraph ? function.subgraph : caller.subgraph, .depth = caller.depth + 1};
    expanded_bytes_ += function.body.size() + 1;
    if (scope.depth > limits::nesting_depth || expanded_bytes_ > most_expanded_bytes) {
      fail("{}: found functions that nest too deeply to be a model", origin_);
    }
    for (size_t i = 0; i < std::min(arguments.size(), function.parameters.size()); ++i) {
      scope.values[function.parameters[i]] = arguments[i];
    }
    const std::string_view body = function.body;
    function.running = true;
    RelayValue result;
    for (std::string_view statement : split_outside(body, ";")) {
      if (statement.starts_with("let ")) statement = trim(statement.substr(4));
      const size_t equals = statement.starts_with('%') ? find_outside(statement, "=") : nowhere;
      const std::string_view name = equals == nowhere ? "" : leading_name(statement);
      const std::string_view expression = equals == nowhere ? statement : trim(statement.substr(equals + 1));
      if (leading_name(expression) == "fn") {
        functions_.emplace(name, read_function(expression));
      } else {
        result = scope.values[name] = evaluate(expression, scope);
      }
    }
    function.running = false;
    return result;
  }

  // A variable, or one field of it. Constants have no tensors.
  static RelayValue look_up(std::string_view text, const Scope& scope) {
    const std::string_view name = leading_name(text);
    if (const auto found = scope.values.find(name); found != scope.values.end()) return found->second;
    const size_t dot = name.rfind('.');
    const auto tuple = scope.values.find(name.substr(0, dot));
    if (tuple == scope.values.end()) return {};
    const int64_t field = parse_int(name.substr(dot + 1)).value_or(-1);
    return field >= 0 && field < std::ssize(tuple->second) ? RelayValue{tuple->second[field]} : tuple->second;
  }

  RelayValue evaluate(std::string_view expression, const Scope& scope) {
    const std::string_view callee = leading_name(expression);
    if (!trim(expression.substr(callee.size())).starts_with('(')) return look_up(expression, scope);
    const std::string_view list = enclosed(expression, expression.find('('), ")");
    std::vector<RelayValue> arguments;
    RelayValue fields;
    for (const std::string_view argument : split_outside(list, ",")) {
      fields.push_back(all_tensors(arguments.emplace_back(look_up(argument, scope))));
    }
    if (callee.empty()) return fields;
    const auto function = functions_.find(callee);
    if (function != functions_.end() && !function->second.running) return call(function->second, arguments, scope);
    std::vector<std::string> inputs = all_tensors(fields);
    if (inputs.empty()) return {};
    return {{record(callee, std::move(inputs), {list.end(), expression.end()}, scope.subgraph)}};
  }

  // Returns the name of the operator's output.
  std::string record(std::string_view op, std::vector<std::string> inputs, std::string_view comment,
                     std::optional<int64_t> subgraph) {
    const std::string span(span_of(comment));
    const std::string name = span.empty() ? fmt::format("{}_{}", op, nodes_.size()) : span;
    const auto [place, is_new] = places_.try_emplace({name, subgraph}, nodes_.size());
    if (is_new) {
      const std::string output = outputs_.insert(name).second ? name : fmt::format("{}_{}", name, nodes_.size());
      nodes_.push_back({.name = name, .op = std::string(op), .outputs = {output}, .subgraph = subgraph});
    }
    SourceNode& node = nodes_[place->second];
    for (std::string& input : inputs) {
      if (input != node.outputs[0] && std::ranges::count(node.inputs, input) == 0)
        node.inputs.push_back(std::move(input));
    }
    node.shape = shape_of(comment);
    return node.outputs[0];
  }

  const std::string& origin_;
  std::map<std::string_view, RelayFunction> functions_;
  std::vector<SourceNode> nodes_;
  std::map<std::pair<std::string, std::optional<int64_t>>, size_t> places_;
  std::set<std::string> outputs_;
  size_t expanded_bytes_ = 0;
};

}  // namespace

std::vector<SourceNode> parse_relay(std::string_view text, const std::string& origin) {
  return RelayWalk(text, origin).run_main();
}

}  // namespace layerscope::tidl
