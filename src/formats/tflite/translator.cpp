#include "formats/tflite/translator.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "base/error.h"
#include "base/text.h"
#include "formats/tflite/tensors.h"

namespace layerscope::tflite {
namespace {

constexpr int64_t written_opset = 21;  // The first with 16-bit and 4-bit codes.
constexpr size_t most_operators = size_t{1} << 17;
constexpr std::string_view box_decoder = "TFLite_Detection_PostProcess";

const Rules& all_rules() {
  static const Rules all = [] {
    Rules rules;
    for (const auto family :
         {image_rules, product_rules, pointwise_rules, reduction_rules, shape_rules, slice_rules, sequence_rules}) {
      rules.merge(family());
    }
    return rules;
  }();
  return all;
}

// Says where an error arose.
template <typename Work>
auto within(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", place, error.what());
  } catch (const std::out_of_range&) {
    fail("{}: it lacks an operand or an axis that it must have, so the file is damaged", place);
  }
}

}  // namespace

Translator::Translator(const schema::Model& model, std::string_view file, const std::string& origin,
                       HybridLayers hybrid)
    : model_(&model),
      file_(file),
      hybrid_(hybrid),
      codes_(list_of(model.codes())),
      subgraphs_(list_of(model.subgraphs())) {
  graph().name = "main";
  graph().origin = origin;
  graph().opsets[""] = written_opset;
}

TfliteModel Translator::run() && {
  return within(std::string(graph().origin), [&] { return translate_main(); });
}

TfliteModel Translator::translate_main() {
  Scope main = open_scope(0, "", signature_names());
  cut_before_box_decoder(main);
  for (const int64_t index : main.inputs) main.values[index] = add_input(declared(main, index));
  if (main.outputs.empty()) fail("it has no output");
  for (const int64_t index : main.outputs) {
    const Value output = declared(main, index);
    if (!graph().is_output(output.name)) graph().outputs.push_back({.name = output.name, .dtype = output.dtype});
  }
  write_operators(main);
  for (const int64_t index : main.outputs) read(main, index);
  add_state_outputs();
  for (size_t index = 0; index < main.tensors.size(); ++index) {
    if (!main.values.contains(index)) continue;
    const Value& value = main.values.at(index);
    const schema::Tensor& stored = *main.tensors[index];
    result_.tensors.push_back({index, text_of(stored.name()), value.name, stored_type(stored), value.shape,
                               value.encoding, builder_.find_constant(value.name) != nullptr});
  }
  declare_output_shapes(main);
  result_.network = std::move(builder_).finish();
  return std::move(result_);
}

// A signature has the source model's names for the inputs, where the tensors have "serving_default_x:0".
std::map<size_t, std::string> Translator::signature_names() {
  std::map<size_t, std::string> names;
  const auto signatures = list_of(model_->signatures());
  for (const schema::Signature* signature : signatures) {
    if (signature->subgraph() != 0) continue;
    for (const schema::Port* port : list_of(signature->inputs())) names[port->tensor()] = text_of(port->name());
    if (signatures.size() > 1) {
      graph().notes.gap("{}: of its {} signatures, only '{}' is read", graph().origin, signatures.size(),
                        text_of(signature->key()));
    }
  }
  return names;
}

Scope Translator::open_scope(int64_t index, const std::string& prefix,
                             const std::map<size_t, std::string>& given_names) {
  if (index < 0 || index >= std::ssize(subgraphs_)) fail("it has no subgraph {}, so the file is damaged", index);
  const schema::Subgraph& stored = *subgraphs_[index];
  Scope scope{list_of(stored.tensors()), list_of(stored.operators()), list_of(stored.inputs()),
              list_of(stored.outputs())};
  scope.prefix = prefix;
  size_ += scope.tensors.size() / 4 + scope.operators.size() + 1;
  if (size_ > most_operators) fail("it has more than {} operators, which is the limit", most_operators);
  for (size_t i = 0; i < scope.tensors.size(); ++i) {
    const std::string name = given_names.contains(i) ? given_names.at(i) : text_of(scope.tensors[i]->name());
    scope.names.push_back(builder_.fresh(prefix + (name.empty() ? fmt::format("tensor_{}", i) : name)));
  }
  return scope;
}

std::string Translator::type_of(const schema::Operator& stored) const {
  const schema::OperatorCode& code = *codes_.at(stored.code_index());
  const auto builtin = static_cast<schema::Builtin>(std::max<int32_t>(code.code(), code.small_code()));
  if (builtin == schema::Builtin::CUSTOM) return text_of(code.custom_name());
  const std::string name = schema::EnumNameBuiltin(builtin);
  return name.empty() ? fmt::format("number {}", static_cast<int>(builtin)) : name;
}

// It selects boxes, in float on the CPU, so what precedes it says more than its own outputs would.
void Translator::cut_before_box_decoder(Scope& scope) {
  const auto decoder =
      std::ranges::find_if(scope.operators, [&](const auto* op) { return type_of(*op) == box_decoder; });
  if (decoder == scope.operators.end()) return;
  const std::vector<int64_t> inputs = list_of((*decoder)->inputs());
  scope.operators.erase(decoder, scope.operators.end());
  scope.outputs = {inputs.at(0), inputs.at(1)};
  graph().notes.gap("{}: its {} is left out; the raw boxes and scores that it reads count as the outputs",
                    graph().origin, box_decoder);
}

Value Translator::declared(const Scope& scope, int64_t index) {
  const schema::Tensor& stored = *scope.tensors.at(index);
  return within(fmt::format("tensor '{}'", scope.names[index]), [&] {
    const std::optional<Encoding> encoding = declared_encoding(stored);
    return Value{.name = scope.names[index],
                 .shape = declared_shape(stored),
                 .dtype = encoding ? DType::f32 : stored_type(stored),
                 .encoding = encoding};
  });
}

Value Translator::add_input(const Value& value) {
  if (value.dtype == DType::undefined) fail("its input '{}' holds no numbers", value.name);
  if (value.encoding && value.encoding->scale.size() > 1)
    fail("its input '{}' has a scale for each channel", value.name);
  graph().inputs.push_back({.name = value.name, .dtype = value.dtype, .shape = value.shape});
  if (value.encoding) builder_.network.tensors[value.name] = *value.encoding;
  return value;
}

// Constants are decoded on first use. An LSTM's state has no value, and counts as omitted.
Value Translator::read(Scope& scope, int64_t index) {
  if (index == -1) return {};
  if (const auto known = scope.values.find(index); known != scope.values.end()) return known->second;
  Value value = declared(scope, index);
  const schema::Tensor& stored = *scope.tensors[index];
  within(fmt::format("tensor '{}'", value.name), [&] {
    std::optional<Tensor> held = stored_constant(stored, *model_, file_);
    if (!held && stored.is_variable()) return value.name.clear();
    if (!held && value.dtype != DType::undefined && std::ranges::count(value.shape, 0) > 0)
      held = Tensor::zeros(stored_type(stored), value.shape);
    if (!held) fail("it has no data, and no operator makes it");
    value.shape = held->shape();
    builder_.set_constant(value.name, value.encoding ? dequantize(*held, *value.encoding) : *held, value.encoding);
  });
  return scope.values[index] = value;
}

std::optional<Rule> Translator::rule_for(const std::string& type, const schema::Operator& stored, const Scope& scope) {
  const auto found = all_rules().find(type);
  return found == all_rules().end() ? subgraph_rule(type, stored, scope.depth + 1) : std::optional(found->second);
}

void Translator::refuse_unknown_operators(const Scope& scope) {
  std::set<std::string> unknown;
  for (const schema::Operator* stored : scope.operators) {
    if (const std::string type = type_of(*stored); !rule_for(type, *stored, scope)) unknown.insert(type);
  }
  if (unknown.empty()) return;
  fail(
      "layerscope does not read its {} {}. If the file was compiled for an accelerator, give the one from before "
      "that. Else compare its tensors with a float ONNX model's, as dumps or through layerscope.LiteRT in Python "
      "(docs/tflite.md)",
      unknown.size() == 1 ? "operator" : "operators", list_some({unknown.begin(), unknown.end()}, unknown.size()));
}

void Translator::write_operators(Scope& scope) {
  refuse_unknown_operators(scope);
  for (size_t position = 0; position < scope.operators.size(); ++position) {
    const schema::Operator& stored = *scope.operators[position];
    TfliteOperator described{.type = type_of(stored)};
    described.name = fmt::format("{}{}_{}", scope.prefix, described.type, position);
    const size_t first_node = graph().nodes.size();
    within(described.name, [&] { write_operator(scope, stored, described); });
    for (const Node& node : std::span(graph().nodes).subspan(first_node)) described.nodes.push_back(node.name);
    if (scope.depth == 0) result_.operators.push_back(std::move(described));
  }
}

void Translator::write_operator(Scope& scope, const schema::Operator& stored, TfliteOperator& described) {
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  for (const int64_t index : list_of(stored.inputs())) {
    inputs.push_back(read(scope, index));
    if (index >= 0) described.inputs.push_back(index);
  }
  for (const int64_t index : list_of(stored.outputs())) {
    outputs.push_back(declared(scope, index));
    described.outputs.push_back(index);
  }
  Step step(builder_, stored, described.name, std::move(inputs), std::move(outputs), hybrid_);
  const Rule rule = *rule_for(described.type, stored, scope);
  step.copied_input = rule.copied_input;
  rule.write(step);
  for (size_t slot = 0; slot < step.outputs.size(); ++slot) {
    if (!scope.values.emplace(described.outputs[slot], step.outputs[slot]).second) {
      fail("it writes '{}', which already has a value", step.outputs[slot].name);
    }
  }
}

// Old files leave out the shapes that LiteRT works out itself.
void Translator::declare_output_shapes(const Scope& scope) {
  for (const int64_t index : scope.outputs) {
    const auto output = std::ranges::find(graph().outputs, scope.names[index], &ValueInfo::name);
    const Shape shape = declared_shape(*scope.tensors[index]);
    if (!shape.empty() && scope.tensors[index]->type() != schema::Type::COMPLEX64) output->shape = shape;
  }
}

}  // namespace layerscope::tflite
