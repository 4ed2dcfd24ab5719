// Operators that call other subgraphs, and variables, which last from one run to the next.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/tflite/tensors.h"
#include "formats/tflite/translator.h"
#include "tensor/convert.h"

namespace layerscope::tflite {
namespace {

constexpr int most_nested_calls = 8;

}  // namespace

std::optional<Rule> Translator::subgraph_rule(const std::string& type, const schema::Operator& stored, int depth) {
  // A composite names a fused kernel, and brings a subgraph that computes the same.
  const auto write_composite = [this, &stored, depth](Step& step) {
    const schema::Composite* composite = stored.more_options_as_Composite();
    if (composite == nullptr) fail("it has no decomposition");
    const std::vector<Value> results = call(composite->decomposition(), step.name, step.inputs, depth);
    for (size_t slot = 0; slot < step.outputs.size(); ++slot)
      step.finish(results.at(slot).name, results[slot].layout, slot);
  };
  const auto name_handle = [](Step& step) { step.outputs.at(0).name = step.options<schema::VarHandle>().name + "#"; };
  if (type == "STABLEHLO_COMPOSITE") return Rule{write_composite};
  if (type == "WHILE") return Rule{[this, depth](Step& step) { write_loop(step, depth); }};
  if (depth > 1) return std::nullopt;
  if (type == "CALL_ONCE") return Rule{[this](Step& step) { check_first_state(step); }};
  if (type == "VAR_HANDLE") return Rule{name_handle};
  if (type == "READ_VARIABLE") return Rule{[this](Step& step) { read_variable(step); }};
  if (type == "ASSIGN_VARIABLE")
    return Rule{[this](Step& step) { variables_[step.operand(0).name].now = step.operand(1); }};
  return std::nullopt;
}

// Writes a subgraph's operators in place, and gives its outputs.
std::vector<Value> Translator::call(int64_t subgraph, const std::string& name, const std::vector<Value>& arguments,
                                    int depth) {
  if (depth > most_nested_calls) fail("its subgraphs nest deeper than {}, which is the limit", most_nested_calls);
  Scope inner = open_scope(subgraph, name + "/");
  inner.depth = depth;
  for (size_t slot = 0; slot < inner.inputs.size(); ++slot) inner.values[inner.inputs[slot]] = arguments.at(slot);
  write_operators(inner);
  std::vector<Value> results;
  for (const int64_t index : inner.outputs) results.push_back(read(inner, index));
  return results;
}

// ONNX's Loop takes the first condition from outside, and each later one from the end of its body.
void Translator::write_loop(Step& step, int depth) {
  const auto options = step.options<schema::While>();
  std::vector<std::string> operands = step.all_inputs(Layout::as_in_file);
  operands.insert(operands.begin(), {"", call(options.condition, step.name + "/first", step.inputs, depth).at(0).name});

  Builder outer = std::exchange(builder_, Builder());
  graph().name = step.name;
  graph().origin = outer.network.graph.origin;
  graph().opsets = outer.network.graph.opsets;
  graph().inputs = {{builder_.fresh(step.name + "/count"), DType::i64, Shape()},
                    {builder_.fresh(step.name + "/go_on"), DType::boolean, Shape()}};
  std::vector<Value> carried = step.outputs;
  for (Value& value : carried) {
    value.name = builder_.fresh(step.name + "/carried");
    graph().inputs.push_back({value.name, value.dtype});
  }
  std::vector<Value> results = call(options.body, step.name + "/body", carried, depth);
  results.insert(results.begin(), call(options.condition, step.name + "/next", results, depth).at(0));
  for (const Value& result : results) {
    const std::string name = builder_.fresh(step.name + "/result");
    builder_.add(
        {builder_.fresh(name + "/Identity"), "Identity", {builder_.arranged(result, Layout::as_in_file)}, {name}});
    graph().outputs.push_back({name, result.dtype});
  }
  const Network body = std::exchange(builder_, std::move(outer)).finish();
  graph().notes.add(body.graph.notes);

  const std::vector<std::string> last =
      step.add_with_outputs(carried.size(), "Loop", operands, {{"body", std::make_shared<const Graph>(lower(body))}});
  for (size_t slot = 0; slot < last.size(); ++slot) step.finish(last[slot], Layout::as_in_file, slot);
}

// A streaming model's variable becomes an input for its value before a run, and an output for that after.
void Translator::read_variable(Step& step) {
  const std::string& handle = step.operand(0).name;
  Variable& variable = variables_[handle];
  if (variable.now.name.empty()) {
    variable.now = step.outputs.at(0);
    variable.now.name = variable.input = builder_.fresh(handle.substr(0, handle.size() - 1) + "/state");
    add_input(variable.now);
  }
  step.finish(variable.now.name, variable.now.layout);
}

void Translator::add_state_outputs() {
  for (const auto& [handle, variable] : variables_) {
    if (variable.input.empty()) continue;
    const std::string next = builder_.fresh(variable.input + "_next");
    builder_.add({builder_.fresh(next + "/Identity"),
                  "Identity",
                  {builder_.arranged(variable.now, Layout::as_in_file)},
                  {next}});
    graph().outputs.push_back({.name = next, .dtype = variable.now.dtype, .shape = variable.now.shape});
    graph().own_state[variable.input] = next;
  }
}

// Streams start at zero, so a model must not need anything else.
void Translator::check_first_state(const Step& step) {
  Scope start = open_scope(step.options<schema::CallOnce>().subgraph, step.name + "/");
  for (const schema::Operator* stored : start.operators) {
    if (type_of(*stored) != "ASSIGN_VARIABLE") continue;
    const int64_t index = list_of(stored->inputs()).at(1);
    const Value value = declared(start, index);
    const std::optional<Tensor> held = stored_constant(*start.tensors[index], *model_, file_);
    const auto is_zero = [](double number) { return number == 0; };
    if (!held ||
        !std::ranges::all_of(to_doubles(value.encoding ? dequantize(*held, *value.encoding) : *held), is_zero)) {
      graph().notes.gap("{}: its variables start at zero here, but the file may start them otherwise", graph().origin);
    }
  }
}

}  // namespace layerscope::tflite
