#pragma once

#include <tflite_schema.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/tflite/builder.h"
#include "formats/tflite/tflite_file.h"

namespace layerscope::tflite {

using Ints = std::vector<int64_t>;
// Ends of a Slice that take all there is. ONNX Runtime reads the very largest as "to the end" in either direction.
inline constexpr int64_t after_any_index = int64_t{1} << 62;
inline constexpr int64_t before_any_index = -after_any_index;

// One of the file's operators, and the means to write it in ONNX's. A slot or an axis that it lacks throws
// std::out_of_range.
class Step {
 public:
  // An omitted input has no name. The outputs come with the names that they must get.
  Step(Builder& builder, const schema::Operator& stored, std::string name, std::vector<Value> inputs,
       std::vector<Value> outputs, HybridLayers hybrid)
      : builder(builder),
        name(std::move(name)),
        inputs(std::move(inputs)),
        outputs(std::move(outputs)),
        hybrid(hybrid),
        stored_(&stored) {}

  Builder& builder;
  const std::string name;
  const std::vector<Value> inputs;
  std::vector<Value> outputs;
  const HybridLayers hybrid;
  std::optional<size_t> copied_input;  // The one whose codes the outputs hold, whatever they declare.
  std::vector<std::string> nodes;      // Those added so far.

  // With the format's defaults, if the file has none.
  template <typename Table>
  typename Table::NativeTableType options() const {
    typename Table::NativeTableType values;
    if (stored_->options() != nullptr && stored_->options_type() == schema::OptionsTraits<Table>::enum_value) {
      static_cast<const Table*>(stored_->options())->UnPackTo(&values);
    }
    return values;
  }
  std::string_view custom_options() const;
  // For nodes that stand for nothing in the file, and so get no rows.
  Step synthetic(const std::string& tensor) const;

  bool has(size_t slot) const { return slot < inputs.size() && !inputs[slot].name.empty(); }
  const Value& operand(size_t slot) const;
  int64_t rank(size_t slot = 0) const { return std::ssize(operand(slot).shape); }
  std::string input(size_t slot, Layout layout = Layout::as_in_file) { return builder.arranged(operand(slot), layout); }
  std::vector<std::string> all_inputs(Layout layout);
  // Channels first if an input is so, and the result has four axes.
  Layout shared_layout() const;
  // Where one of the file's axes, which may count from the end, lies in a layout.
  static int64_t axis_in(Layout layout, int64_t axis, int64_t rank);

  bool is_fixed(size_t slot) const { return builder.find_constant(operand(slot).name) != nullptr; }
  // Fails unless the input is a constant.
  Ints fixed_ints(size_t slot) const;
  // Sizes or indices as int64, constant or not.
  std::string int64s(size_t slot);

  std::string constant(const Tensor& value, const std::optional<Encoding>& encoding = {});
  std::string ints(const Ints& values) { return constant(Tensor::from({std::ssize(values)}, values)); }
  std::string scalar(double value, DType dtype = DType::f32);
  std::string add(const std::string& op, std::vector<std::string> operands, Attributes attributes = {});
  std::vector<std::string> add_with_outputs(size_t count, const std::string& op, std::vector<std::string> operands,
                                            Attributes attributes = {});
  std::string cast(const std::string& tensor, DType dtype);
  std::string activate(const std::string& tensor, schema::Activation activation);
  // A value of the first output's, as it must be before copied codes are misread.
  double before_misreading(double value) const;

  // Makes `tensor` an output, with its name and encoding. Nothing may have read it, nor may by that name.
  void finish(const std::string& tensor, Layout layout = Layout::as_in_file, size_t slot = 0);

 private:
  std::optional<Encoding> copied_encoding(size_t slot) const;

  const schema::Operator* stored_;
  NameSet made_;
};

struct Rule {
  std::function<void(Step&)> write;
  std::optional<size_t> copied_input;  // See Step.
};
// By the operator's name in the format, or a custom one's own.
using Rules = std::map<std::string, Rule>;

Rules image_rules();
Rules product_rules();
Rules pointwise_rules();
Rules reduction_rules();
Rules shape_rules();
Rules slice_rules();
Rules sequence_rules();

// A product's input as LiteRT's hybrid kernels see it. The others' is left as it is.
enum class Rounding { symmetric, asymmetric };
enum class ScaleFor { sample, row };
std::string hybrid_input(const Step& product, const std::string& tensor, Rounding rounding, ScaleFor extent);

}  // namespace layerscope::tflite
