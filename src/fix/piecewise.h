#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <span>
#include <unordered_map>
#include "model/topology.h"
#include "runtime/session.h"

namespace layerscope {

// A float model cut into short runs of nodes, so that a change to one of its constants is followed only from there on,
// and through fused kernels.
class PiecewiseModel {
 public:
  // `ports` are the constants that may change.
  PiecewiseModel(Graph graph, NameSet ports, std::vector<std::string> outputs);

  // What a sample must hold: the inputs, the outputs, and every tensor that passes between pieces.
  std::vector<std::string> tensors_needed() const;
  // Call once, before `run`. It joins the pieces between which something other than numbers passes.
  void adapt_to(const TensorMap& sample);

  // The outputs that `changed` ports or inputs reach. May be called from several threads at once.
  TensorMap run(const TensorMap& sample, TensorMap changed) const;

 private:
  struct LazySession {
    std::once_flag made;
    std::optional<Session> session;
  };
  struct Piece {
    std::span<const Node> nodes;
    std::vector<std::string> inputs;
    std::vector<std::string> ports;
    std::vector<std::string> outputs;
    std::vector<std::string> last_read;  // Of the inputs, those that nothing needs later.
    mutable LazySession with_ports;
    mutable LazySession fused;
  };

  void cut(const std::vector<size_t>& ends);
  Graph graph_of(const Piece& piece) const;
  const Session& session_of(const Piece& piece, bool with_ports, const TensorMap& sample) const;

  Graph graph_;
  NameSet ports_;
  std::vector<std::string> outputs_;
  std::vector<size_t> ends_;  // The position after each piece's last node.
  std::deque<Piece> pieces_;
  std::unordered_map<std::string, std::vector<size_t>> readers_;  // The pieces that take each tensor.
};

// For a float model whose last bits do not matter: with fused kernels, wherever ONNX Runtime manages that.
Session fused_session(Graph graph, const std::vector<std::string>& taps);

}  // namespace layerscope
