#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/notes.h"
#include "tensor/encoding.h"

namespace layerscope::qualcomm {

enum class Role { intermediate, input, output, constant };

struct NetTensor {
  std::string name;
  Role role = Role::intermediate;
  std::optional<DType> dtype;            // On the device.
  std::optional<Shape> shape;            // In the device's order of axes.
  std::optional<Permutation> to_source;  // Takes its axes to the source model's.
  std::optional<Encoding> encoding;
  std::vector<std::string> source_names;  // From the converter's framework trace.
};

struct NetOp {
  std::string name;
  std::string type;
  std::optional<int64_t> id;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::optional<int64_t> macs;
  std::optional<int64_t> parameters;
  std::map<std::string, std::string> attributes;
};

// A converted graph, as far as the SDK's files describe it.
class Network {
 public:
  std::vector<NetOp> ops;  // In execution order.
  std::string converter;   // The tool's name, such as "qairt-converter".
  std::string command;     // The run that the file records, if any.
  Notes notes;

  const std::vector<NetTensor>& tensors() const { return tensors_; }
  // Adds the tensor if it is new. The reference lasts until the next call.
  NetTensor& tensor(const std::string& name);
  const NetTensor* find(const std::string& name) const;
  std::vector<const NetTensor*> with_role(Role role) const;
  // The inputs, then the ops' results in order, then any others; no constants.
  std::vector<const NetTensor*> activations() const;
  // Takes from `other` what this lacks.
  void complete_from(const Network& other);

 private:
  std::vector<NetTensor> tensors_;
  std::map<std::string, size_t> positions_;
};

// Each parser takes decoded text, and `origin` for its messages.

// What snpe-dlc-info and qairt-dlc-info print, or save with -s.
Network parse_dlc_info(std::string_view text, const std::string& origin);
// The QNN converter's MODEL_net.json.
Network parse_net_json(std::string_view text, const std::string& origin);
// qnn-net-run's execution_metadata.yaml.
Network parse_execution_metadata(std::string_view text, const std::string& origin);

// From "uFxp_8", "Float_32", "QNN_DATATYPE_SFIXED_POINT_16" and the like.
std::optional<DType> parse_data_type(std::string_view name);
std::optional<DType> integer_type(int64_t bits, bool is_signed);

// Qualcomm's convention is real = (code + offset) * scale. Empty unless both numbers are usable.
std::optional<Encoding> from_scale_and_offset(DType dtype, double scale, double offset);

}  // namespace layerscope::qualcomm
