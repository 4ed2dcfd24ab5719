#pragma once

#include <core/session/onnxruntime_cxx_api.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "model/topology.h"
#include "runtime/pieces.h"
#include "runtime/session.h"

// For this folder only.
namespace layerscope {

// One session of ONNX Runtime. It throws that library's exceptions.
class LoadedPiece {
 public:
  LoadedPiece(Piece piece, const SessionOptions& options);

  Ort::Session& native() { return session_; }

  // Of the outputs that are tensors.
  ValueInfos output_types() const;

  // Adds its outputs to `made`, which holds those of the pieces before it. `finals` are outputs that no node reads.
  void run(const std::function<const Tensor&(const std::string&)>& given, const NameSet& finals, TensorMap& made);

 private:
  // Samples that pass through at the same time share them.
  std::shared_ptr<const TensorMap> decode_weights();

  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  std::map<std::string, std::function<Tensor()>> decoders_;
  std::vector<std::string> last_read_;
  std::mutex decoding_;
  std::weak_ptr<const TensorMap> decoded_;
  std::vector<Tensor> viewed_;  // The weights, which ONNX Runtime reads in place.
  std::vector<Ort::Value> views_;
  Ort::Session session_{nullptr};
};

}  // namespace layerscope
