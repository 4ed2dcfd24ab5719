// The two files in which QNN's tools describe a graph.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "backends/qualcomm/network.h"
#include "base/json.h"
#include "base/text.h"
#include "base/yaml.h"

namespace layerscope::qualcomm {
namespace {

// A member of whole numbers. The JSON library would cast a fraction or a huge number to one unchecked.
template <typename T>
T integer_member(const Json& object, const char* key, const std::optional<T>& fallback = std::nullopt) {
  T value = fallback.value_or(T{});
  if (!fallback || object.contains(key)) layerscope::from_json(object.at(key), value, key);
  return value;
}

// The high byte is the family, and the low byte's hexadecimal digits spell the width: 0x0416 is 16-bit unsigned.
std::optional<DType> data_type_of_code(uint64_t code) {
  constexpr std::array families = {"int", "uint", "float", "sfxp", "ufxp", "bool"};
  if ((code >> 8) >= families.size()) return std::nullopt;
  return parse_data_type(fmt::format("{}_{:x}", families[code >> 8], code & 0xFF));
}

Role role_of_code(int64_t code) {
  constexpr int64_t static_code = 4;
  if (code == 0) return Role::input;
  if (code == 1) return Role::output;
  return code == static_code ? Role::constant : Role::intermediate;
}

std::optional<Encoding> encoding_of_pair(DType dtype, const Json& pair) {
  return from_scale_and_offset(dtype, pair.at("scale").get<double>(), pair.at("offset").get<double>());
}

std::optional<Encoding> encoding_of_parameters(DType dtype, const Json& parameters) {
  if (dtype == DType::f16) return Encoding{.dtype = dtype};
  const auto kind = integer_member<int64_t>(parameters, "encoding", -1);
  if (kind == 0) return encoding_of_pair(dtype, parameters.at("scale_offset"));
  if (kind != 1) return std::nullopt;
  const Json& channels = parameters.at("axis_scale_offset");
  Encoding encoding{.dtype = dtype, .axis = integer_member<int64_t>(channels, "axis")};
  for (const Json& pair : channels.at("scale_offsets")) {
    const std::optional<Encoding> channel = encoding_of_pair(dtype, pair);
    if (!channel) return std::nullopt;
    encoding.scale.push_back(channel->scale[0]);
    encoding.zero_point.push_back(channel->zero_point[0]);
  }
  return encoding;
}

// An empty order says nothing: converters leave it so on tensors that they insert, in either layout.
std::optional<Permutation> order_to_source(const Json& tensor, size_t rank) {
  Permutation identity(rank);
  std::iota(identity.begin(), identity.end(), 0);
  auto order = integer_member<Permutation>(tensor, "permute_order_to_src", Permutation{});
  if (!order.empty() && std::ranges::is_permutation(order, identity)) return order;
  const std::string formats = tensor.value("axis_format", "") + " " + tensor.value("src_axis_format", "");
  if (rank < 3 || (formats != "NSC NCS" && formats != "NFC NCF" && formats != "NDHWC NCDHW")) return std::nullopt;
  std::rotate(identity.begin() + 1, identity.end() - 1, identity.end());
  return identity;
}

void read_net_tensor(NetTensor& tensor, const Json& json) {
  tensor.role = role_of_code(integer_member<int64_t>(json, "type"));
  tensor.dtype = data_type_of_code(integer_member<uint64_t>(json, "data_type"));
  tensor.shape = integer_member<Shape>(json, "dims");
  tensor.to_source = order_to_source(json, tensor.shape->size());
  if (tensor.dtype && json.contains("quant_params")) {
    tensor.encoding = encoding_of_parameters(*tensor.dtype, json["quant_params"]);
  }
}

NetOp read_net_node(const std::string& name, const Json& json) {
  NetOp op{.name = name,
           .type = json.at("type").get<std::string>(),
           .inputs = json.at("input_names").get<std::vector<std::string>>(),
           .outputs = json.at("output_names").get<std::vector<std::string>>()};
  // The converter writes "0" where it did not count.
  const Json macs = json.value("macs_per_inference", Json());
  if (macs.is_string() && macs != "0") op.macs = parse_int(macs.get<std::string>());
  const Json scalars = json.value("scalar_params", Json::object());
  for (const auto& [key, typed] : scalars.items()) {
    if (key != "packageName" && !typed.empty()) op.attributes[key] = dump_json(typed.front());
  }
  return op;
}

// The file's key order is the execution order, unless a JSON tool has sorted it.
std::vector<NetOp> in_execution_order(const std::vector<NetOp>& ops) {
  std::map<std::string, size_t> producers;
  for (size_t i = 0; i < ops.size(); ++i) {
    for (const std::string& output : ops[i].outputs) producers[output] = i;
  }
  std::vector<NetOp> ordered;
  std::vector<bool> reached(ops.size());
  for (size_t root = 0; root < ops.size(); ++root) {
    if (reached[root]) continue;
    reached[root] = true;
    for (std::vector<size_t> path = {root}; !path.empty();) {
      const NetOp& op = ops[path.back()];
      const auto waiting = std::ranges::find_if(
          op.inputs, [&](const std::string& input) { return producers.contains(input) && !reached[producers[input]]; });
      if (waiting == op.inputs.end()) {
        ordered.push_back(op);
        path.pop_back();
      } else {
        reached[path.emplace_back(producers[*waiting])] = true;
      }
    }
  }
  return ordered;
}

void read_run_tensors(Network& network, const Json& listed, Role role) {
  for (const Json& json : listed) {
    const Json& name = json.at("tensor_name");
    NetTensor& tensor = network.tensor(name.is_string() ? name.get<std::string>() : dump_json(name));
    tensor.role = role;
    tensor.dtype = parse_data_type(json.at("datatype").get<std::string>());
    tensor.shape = integer_member<Shape>(json, "dimensions");
    if (tensor.dtype == DType::f16) tensor.encoding = Encoding{.dtype = DType::f16};
  }
}

Network read_net_json(const Json& root, const std::string& origin) try {
  const std::string command = root.value("converter_command", "");
  Network network;
  network.converter = command.substr(0, command.find_first_of(" ;"));
  const Json& graph = root.at("graph");
  for (const auto& [name, json] : graph.at("tensors").items()) read_net_tensor(network.tensor(name), json);
  for (const auto& [name, json] : graph.at("nodes").items()) network.ops.push_back(read_net_node(name, json));
  network.ops = in_execution_order(network.ops);
  return network;
} catch (const std::exception& error) {
  fail("{}: expected the graph that a QNN converter writes, but: {}", origin, error.what());
}

Network read_execution_metadata(const Json& root, const std::string& origin) try {
  Network network;
  network.command = root.value("command", "");
  const Json& graphs = root.at("graphs");
  if (graphs.size() > 1) {
    network.notes.gap("{} holds {} graphs; the first was read.", origin, graphs.size());
  }
  read_run_tensors(network, graphs.at(0).at("input_tensors"), Role::input);
  read_run_tensors(network, graphs.at(0).at("output_tensors"), Role::output);
  return network;
} catch (const std::exception& error) {
  fail("{}: expected the execution_metadata.yaml that qnn-net-run writes, but: {}", origin, error.what());
}

}  // namespace

Network parse_net_json(std::string_view text, const std::string& origin) {
  return read_net_json(parse_json(text, origin), origin);
}

Network parse_execution_metadata(std::string_view text, const std::string& origin) {
  return read_execution_metadata(parse_yaml(text, origin), origin);
}

}  // namespace layerscope::qualcomm
