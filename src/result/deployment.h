#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/notes.h"
#include "stats/figures.h"
#include "tensor/encoding.h"
#include "tensor/geometry.h"

namespace layerscope {

namespace placement {
inline constexpr const char* accelerator = "accelerator";
inline constexpr const char* cpu = "cpu";
}  // namespace placement

namespace time_source {
inline constexpr const char* measured = "measured";
inline constexpr const char* compiler_estimate = "compiler_estimate";
inline constexpr const char* roofline = "roofline";
}  // namespace time_source

// Data that a layer waits for, as it lies in a slow memory.
struct Spill {
  bool of_weights = false;  // Else its inputs and outputs.
  std::string level;        // Empty if the source does not name it.
  Figure bytes;
  Figure room_bytes;  // What would fit on the chip.
  LAYERSCOPE_FIELDS(of_weights, level, bytes, room_bytes);
};

// One inference of one layer, or of the whole model.
struct Timing {
  std::string source;
  std::string side = "target";  // Or "reference".
  Figure time_us;
  Figure cycles;
  Figure io_cycles;  // IO and kernel overlap: they do not add up to `cycles`.
  Figure kernel_cycles;
  Figure spread_us;      // Over `runs`: a standard deviation that ignores a few slow ones.
  Figure conversion_us;  // The part of `time_us` spent quantizing and dequantizing.
  Figure share;          // Of all layers with this source and side. The engine fills it in.
  std::optional<int64_t> runs;
  std::map<std::string, double> memory_bytes;  // By level, such as "DDR".
  std::optional<Spill> spill;
  bool on_host = false;   // Measured on this computer's CPU, so it says nothing of a device.
  bool in_float = false;  // The layer is quantized, but its kernel computes in float.
  LAYERSCOPE_FIELDS(source, side, time_us, cycles, io_cycles, kernel_cycles, spread_us, conversion_us, share, runs,
                    memory_bytes, spill, on_host, in_float);
};

// Why a layer is on the CPU: the accelerator cannot run it, the user asked for that, or no accelerator is in use.
LAYERSCOPE_ENUM(Fallback, refused, asked_for, no_accelerator)

// One unit of work as the target runs it.
struct Layer {
  std::string name;  // Unique.
  std::string type;
  std::optional<int64_t> id;          // The vendor's number for it.
  std::vector<std::string> nodes;     // The reference's nodes that it stands for.
  std::optional<std::string> tensor;  // The reference's tensor that it ends in.
  std::vector<std::string> inputs;    // The layers that it reads.
  std::optional<std::string> placement;
  std::optional<int64_t> subgraph;
  std::optional<std::string> reason;  // Why the accelerator refused it.
  std::optional<Fallback> fallback;   // The kind of that reason, where it is known.
  std::optional<Shape> shape;
  std::optional<Encoding> encoding;
  std::optional<int64_t> bits;
  std::optional<int64_t> macs;
  std::optional<int64_t> parameters;
  std::map<std::string, std::string> attributes;  // Whatever else the vendor says of it.
  std::vector<Timing> times;
  std::optional<Geometry> geometry;

  Figure over_roofline;  // Its time over its roofline, set only where that is far above the other layers' ratio.
  LAYERSCOPE_FIELDS(name, type, id, nodes, tensor, inputs, placement, subgraph, reason, fallback, shape, encoding, bits,
                    macs, parameters, attributes, times, geometry, over_roofline);
};

// A run of layers on the accelerator.
struct Subgraph {
  int64_t id = 0;
  std::string name;
  std::optional<int64_t> bits;
  int64_t layers = 0;
  std::optional<int64_t> macs;
  std::optional<int64_t> input_bytes;  // What crosses its boundary in one inference.
  std::optional<int64_t> output_bytes;
  LAYERSCOPE_FIELDS(id, name, bits, layers, macs, input_bytes, output_bytes);
};

// How much of the source model runs on the accelerator.
struct Acceleration {
  int64_t nodes = 0;
  int64_t accelerated_nodes = 0;
  Figure mac_share;
  LAYERSCOPE_FIELDS(nodes, accelerated_nodes, mac_share);
};

// Where the target runs each layer, and how long it takes.
struct Deployment {
  std::optional<std::string> device;
  bool generic_device = false;               // It stands for no real chip.
  std::optional<std::string> compiler;       // With its version.
  std::optional<std::string> declared_task;  // What the vendor's config says that the model does.
  std::vector<Layer> layers;
  std::vector<Subgraph> subgraphs;
  std::optional<Acceleration> acceleration;
  std::vector<Timing> totals;
  Figure float_mac_share;  // Of the MACs, those left in float.
  Notes notes;
};

}  // namespace layerscope
