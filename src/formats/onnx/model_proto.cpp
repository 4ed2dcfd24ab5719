#include <onnx/onnx_pb.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "formats/onnx/proto.h"
#include "model/topology.h"

namespace layerscope {
namespace {

// Before this IR version, every initializer had to be listed as an input.
constexpr int64_t ir_with_plain_constants = 4;

std::string plain_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

// ONNX Runtime refuses repeated names, and its profiler needs one for every node.
void name_nodes_uniquely(Graph& graph) {
  NameSet taken;
  for (const Node& node : graph.nodes) taken.insert(node.name);
  NameSet seen;
  size_t repeated = 0;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    Node& node = graph.nodes[index];
    if (!node.name.empty() && seen.insert(node.name).second) continue;
    repeated += node.name.empty() ? 0 : 1;
    node.name_in_file = node.name;
    node.name = (node.name.empty() ? node.op : node.name) + "_" + std::to_string(index);
    while (!taken.insert(node.name).second) node.name += "_";
  }
  if (repeated > 0) {
    graph.notes.fact("{}: {} had another node's name, and got a unique one in memory", graph.origin,
                     count_of(repeated, "node"));
  }
}

class ModelReader {
 public:
  ModelReader(const std::string& origin, ExternalWeights& external) : origin_(&origin), external_(&external) {}

  Graph read_graph(onnx::GraphProto& proto) const {
    Graph graph{.name = proto.name(), .origin = *origin_};
    for (onnx::TensorProto& constant : *proto.mutable_initializer()) {
      graph.constants[constant.name()] = read_tensor(constant);
    }
    for (const onnx::SparseTensorProto& constant : proto.sparse_initializer()) {
      refuse_external(constant);
      graph.other_constants.push_back({constant.SerializeAsString()});
      graph.other_constant_names.push_back(constant.values().name());
    }
    for (const onnx::ValueInfoProto& input : proto.input()) {
      (graph.constants.contains(input.name()) ? graph.constant_inputs : graph.inputs)
          .push_back(value_from_proto(input));
    }
    for (const onnx::ValueInfoProto& output : proto.output()) graph.outputs.push_back(value_from_proto(output));
    for (onnx::NodeProto& node : *proto.mutable_node()) graph.nodes.push_back(read_node(node));
    name_nodes_uniquely(graph);
    sort_nodes(graph);
    return graph;
  }

  // A function that is not inlined stays serialised, so its tensors are brought inline here, where their paths are
  // checked.
  void inline_weights(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) const {
    for (onnx::NodeProto& node : nodes) {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) inline_weights(attribute);
    }
  }

 private:
  Tensor read_tensor(onnx::TensorProto& proto) const {
    try {
      return tensor_from_proto(proto, *external_);
    } catch (const Error& error) {
      fail("{}: {}", *origin_, error.what());
    }
  }

  void refuse_external(const onnx::SparseTensorProto& sparse) const {
    if (sparse.values().external_data_size() + sparse.indices().external_data_size() > 0) {
      fail("{}: sparse tensors in external files are not supported", *origin_);
    }
  }

  void inline_weights(onnx::TensorProto& proto) const {
    if (proto.data_location() != onnx::TensorProto::EXTERNAL) return;
    onnx::TensorProto inlined;
    tensor_to_proto(read_tensor(proto), inlined);
    inlined.set_name(proto.name());
    proto = std::move(inlined);
  }

  void inline_weights(onnx::AttributeProto& attribute) const {
    if (attribute.has_t()) inline_weights(*attribute.mutable_t());
    if (attribute.has_sparse_tensor()) refuse_external(attribute.sparse_tensor());
    if (!attribute.has_g()) return;
    for (onnx::TensorProto& constant : *attribute.mutable_g()->mutable_initializer()) inline_weights(constant);
    inline_weights(*attribute.mutable_g()->mutable_node());
  }

  Attribute read_attribute(onnx::AttributeProto& proto) const {
    switch (proto.type()) {
      case onnx::AttributeProto::INT:
        return int64_t{proto.i()};
      case onnx::AttributeProto::FLOAT:
        return proto.f();
      case onnx::AttributeProto::STRING:
        return proto.s();
      case onnx::AttributeProto::INTS:
        return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
      case onnx::AttributeProto::FLOATS:
        return std::vector<float>(proto.floats().begin(), proto.floats().end());
      case onnx::AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case onnx::AttributeProto::TENSOR:
        return read_tensor(*proto.mutable_t());
      case onnx::AttributeProto::GRAPH:
        return std::make_shared<const Graph>(read_graph(*proto.mutable_g()));
      default:
        inline_weights(proto);
        return Serialized{proto.SerializeAsString()};
    }
  }

  Node read_node(onnx::NodeProto& proto) const {
    Node node{.name = proto.name(),
              .op = proto.op_type(),
              .inputs = {proto.input().begin(), proto.input().end()},
              .outputs = {proto.output().begin(), proto.output().end()},
              .domain = plain_domain(proto.domain())};
    if (node.outputs.empty()) fail("{}: node '{}' ({}) has no output", *origin_, node.name, node.op);
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      node.attributes[attribute.name()] = read_attribute(attribute);
    }
    return node;
  }

  const std::string* origin_;
  ExternalWeights* external_;
};

void write_graph(const Graph& graph, onnx::GraphProto& proto, const WeightSink& sink, bool list_constants);

void restore(const Serialized& kept, google::protobuf::MessageLite& message) {
  if (!message.ParseFromString(kept.bytes)) throw std::logic_error("a kept part of a model no longer parses");
}

void write_value(const ValueInfo& value, onnx::ValueInfoProto& proto) {
  proto.set_name(value.name);
  if (value.other_type) restore(*value.other_type, *proto.mutable_type());
  if (value.dtype == DType::undefined) return;
  onnx::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(static_cast<int>(value.dtype));
  if (!value.shape) return;
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (size_t axis = 0; axis < value.shape->size(); ++axis) {
    onnx::TensorShapeProto::Dimension& dimension = *shape.add_dim();
    if ((*value.shape)[axis] >= 0) {
      dimension.set_dim_value((*value.shape)[axis]);
    } else if (axis < value.dim_names.size() && !value.dim_names[axis].empty()) {
      dimension.set_dim_param(value.dim_names[axis]);
    }
  }
}

struct AttributeWriter {
  using Proto = onnx::AttributeProto;
  Proto* proto;

  Proto& typed(Proto::AttributeType type) const {
    proto->set_type(type);
    return *proto;
  }
  void operator()(int64_t value) const { typed(Proto::INT).set_i(value); }
  void operator()(float value) const { typed(Proto::FLOAT).set_f(value); }
  void operator()(const std::string& value) const { typed(Proto::STRING).set_s(value); }
  void operator()(const std::vector<int64_t>& v) const { typed(Proto::INTS).mutable_ints()->Add(v.begin(), v.end()); }
  void operator()(const std::vector<float>& v) const { typed(Proto::FLOATS).mutable_floats()->Add(v.begin(), v.end()); }
  void operator()(const std::vector<std::string>& v) const {
    typed(Proto::STRINGS).mutable_strings()->Add(v.begin(), v.end());
  }
  void operator()(const Tensor& value) const { tensor_to_proto(value, *typed(Proto::TENSOR).mutable_t()); }
  void operator()(const std::shared_ptr<const Graph>& body) const {
    write_graph(*body, *typed(Proto::GRAPH).mutable_g(), nullptr, true);
  }
  void operator()(const Serialized& kept) const { restore(kept, *proto); }
};

void write_node(const Node& node, onnx::NodeProto& proto) {
  proto.set_name(node.name);
  proto.set_op_type(node.op);
  if (!node.domain.empty()) proto.set_domain(node.domain);
  proto.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
  proto.mutable_output()->Add(node.outputs.begin(), node.outputs.end());
  for (const auto& [name, value] : node.attributes) {
    onnx::AttributeProto& attribute = *proto.add_attribute();
    std::visit(AttributeWriter{&attribute}, value);
    attribute.set_name(name);
  }
}

void write_graph(const Graph& graph, onnx::GraphProto& proto, const WeightSink& sink, bool list_constants) {
  proto.set_name(graph.name.empty() ? "graph" : graph.name);
  for (const Node& node : graph.nodes) write_node(node, *proto.add_node());
  for (const ValueInfo& input : graph.inputs) write_value(input, *proto.add_input());
  for (const ValueInfo& output : graph.outputs) write_value(output, *proto.add_output());
  for (const ValueInfo& listed : graph.constant_inputs) {
    const Tensor* constant = graph.find_constant(listed.name);
    if (list_constants && constant != nullptr) {
      write_value({listed.name, constant->dtype(), constant->shape()}, *proto.add_input());
    }
  }
  for (const auto& [name, tensor] : graph.constants) {
    const bool can_leave = sink && tensor.is_numeric();
    onnx::TensorProto& constant = *proto.add_initializer();
    tensor_to_proto(tensor, constant, can_leave ? sink(name, tensor) : std::nullopt);
    constant.set_name(name);
  }
  for (const Serialized& constant : graph.other_constants) restore(constant, *proto.add_sparse_initializer());
}

}  // namespace

ValueInfo value_from_proto(const onnx::ValueInfoProto& proto) {
  ValueInfo value{.name = proto.name()};
  if (!proto.type().has_tensor_type()) {
    if (proto.type().value_case() != onnx::TypeProto::VALUE_NOT_SET) {
      value.other_type = Serialized{proto.type().SerializeAsString()};
    }
    return value;
  }
  const onnx::TypeProto::Tensor& type = proto.type().tensor_type();
  value.dtype = static_cast<DType>(type.elem_type());
  if (!type.has_shape()) return value;
  value.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension& dimension : type.shape().dim()) {
    value.shape->push_back(dimension.has_dim_value() ? std::max<int64_t>(dimension.dim_value(), -1) : -1);
    value.dim_names.push_back(dimension.dim_param());
  }
  return value;
}

Graph graph_from_proto(onnx::ModelProto& proto, const std::string& origin, ExternalWeights& external) {
  const ModelReader reader(origin, external);
  Graph graph = reader.read_graph(*proto.mutable_graph());
  graph.ir_version = proto.ir_version();
  for (const auto& entry : proto.metadata_props()) graph.metadata[entry.key()] = entry.value();
  onnx::ModelProto description;
  if (proto.has_domain()) description.set_domain(proto.domain());
  if (proto.has_model_version()) description.set_model_version(proto.model_version());
  if (proto.has_doc_string()) description.set_doc_string(proto.doc_string());
  graph.description = Serialized{description.SerializeAsString()};
  for (const auto& opset : proto.opset_import()) graph.opsets[plain_domain(opset.domain())] = opset.version();
  for (onnx::FunctionProto& function : *proto.mutable_functions()) {
    reader.inline_weights(*function.mutable_node());
    graph.functions.push_back({function.SerializeAsString()});
  }
  graph.weight_files = external.files();
  return graph;
}

void graph_to_proto(const Graph& graph, onnx::ModelProto& proto, const WeightSink& sink) {
  if (graph.description) restore(*graph.description, proto);
  for (const auto& [key, value] : graph.metadata) {
    onnx::StringStringEntryProto& entry = *proto.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  proto.set_ir_version(std::max(graph.ir_version, ir_with_plain_constants));
  proto.set_producer_name("layerscope");
  proto.set_producer_version(version());
  for (const auto& [domain, number] : graph.opsets) {
    onnx::OperatorSetIdProto& opset = *proto.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(number);
  }
  for (const Serialized& function : graph.functions) restore(function, *proto.add_functions());
  write_graph(graph, *proto.mutable_graph(), sink, graph.ir_version >= ir_with_plain_constants);
}

}  // namespace layerscope
