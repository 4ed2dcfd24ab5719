#pragma once

#include <tflite_schema.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tflite/step.h"
#include "formats/tflite/tflite_file.h"

namespace layerscope::tflite {

// One subgraph, or one use of it.
struct Scope {
  std::vector<const schema::Tensor*> tensors;
  std::vector<const schema::Operator*> operators;
  std::vector<int64_t> inputs;
  std::vector<int64_t> outputs;
  std::vector<std::string> names;  // In the network.
  std::map<int64_t, Value> values;
  std::string prefix;
  int depth = 0;
};

// Walks the first subgraph of a verified model, which `file` holds, and applies each operator's rule.
class Translator {
 public:
  Translator(const schema::Model& model, std::string_view file, const std::string& origin, HybridLayers hybrid);
  TfliteModel run() &&;

 private:
  Graph& graph() { return builder_.network.graph; }
  TfliteModel translate_main();
  std::map<size_t, std::string> signature_names();
  Scope open_scope(int64_t index, const std::string& prefix, const std::map<size_t, std::string>& given_names = {});
  std::string type_of(const schema::Operator& stored) const;
  void cut_before_box_decoder(Scope& scope);
  static Value declared(const Scope& scope, int64_t index);
  Value add_input(const Value& value);
  Value read(Scope& scope, int64_t index);
  std::optional<Rule> rule_for(const std::string& type, const schema::Operator& stored, const Scope& scope);
  void refuse_unknown_operators(const Scope& scope);
  void write_operators(Scope& scope);
  void write_operator(Scope& scope, const schema::Operator& stored, TfliteOperator& described);
  void declare_output_shapes(const Scope& scope);

  // These reach beyond one operator, and are in subgraphs.cpp.
  std::optional<Rule> subgraph_rule(const std::string& type, const schema::Operator& stored, int depth);
  std::vector<Value> call(int64_t subgraph, const std::string& name, const std::vector<Value>& arguments, int depth);
  void write_loop(Step& step, int depth);
  void read_variable(Step& step);
  void add_state_outputs();
  void check_first_state(const Step& step);

  struct Variable {
    std::string input;  // Empty if it is written before it is read.
    Value now;
  };

  const schema::Model* model_;
  std::string_view file_;
  HybridLayers hybrid_;
  std::vector<const schema::OperatorCode*> codes_;
  std::vector<const schema::Subgraph*> subgraphs_;
  Builder builder_;
  std::map<std::string, Variable> variables_;  // By their handles, which are their names and a "#".
  size_t size_ = 0;
  TfliteModel result_;
};

}  // namespace layerscope::tflite
