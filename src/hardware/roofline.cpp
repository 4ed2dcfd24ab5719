#include "hardware/roofline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include "model/operators.h"

namespace layerscope {
namespace {

// Every layer is above its roofline. One stands out when its ratio is this many times the median layer's...
constexpr double outlier_factor = 4;
// ...and it takes enough of the time to be worth a look.
constexpr double least_outlier_share = 0.02;
constexpr size_t least_layers_for_a_median = 3;

double macs_per_cycle(const Processor& processor, Precision precision) {
  // A vendor's layer may have a precision that the profile lacks. The nearest one stands in.
  for (const Precision tried : {precision, Precision::float32, Precision::float16, Precision::int16, Precision::int8}) {
    if (const auto rate = processor.macs_per_cycle.at(tried)) return *rate;
  }
  return 1;
}

// With the lanes that stand idle, and the positions that are computed only to be dropped.
double macs_spent(const Processor& processor, const Work& work) {
  if (!work.geometry) return work.macs;
  double macs = work.macs * static_cast<double>(processor.computes_skipped ? work.geometry->stride_area : 1);
  if (!processor.lanes) return macs;
  const double narrowing = macs_per_cycle(processor, work.precision) / macs_per_cycle(processor, Precision::int8);
  const double lanes = std::max(1.0, *processor.lanes * std::sqrt(narrowing));
  for (const auto size : {static_cast<double>(work.geometry->channels), static_cast<double>(work.geometry->depth)})
    macs *= std::ceil(size / lanes) * lanes / size;
  return macs;
}

double bytes_on_chip(const std::vector<MemoryLevel>& memory) {
  return memory.size() > 1 ? memory[memory.size() - 2].size_kb.value_or(0) * 1024 : 0;
}

// Tensors that fit on the chip have the first claim to it.
std::optional<Spill> spilled_weights(const std::vector<MemoryLevel>& memory, const Work& work) {
  const double tensors = work.input_bytes + work.output_bytes;
  const double room = bytes_on_chip(memory) - (tensors <= bytes_on_chip(memory) ? tensors : 0);
  if (work.macs == 0 || work.weight_bytes <= room) return std::nullopt;
  return Spill{true, memory.back().name, work.weight_bytes, room};
}

// For a layer that waits for the last level.
std::optional<Spill> cause_of_waiting(const std::vector<MemoryLevel>& memory, const Work& work) {
  const double tensors = work.input_bytes + work.output_bytes;
  if (work.weight_bytes > tensors) return Spill{true, memory.back().name, work.weight_bytes};
  if (tensors <= bytes_on_chip(memory)) return std::nullopt;
  return Spill{false, memory.back().name, tensors, bytes_on_chip(memory)};
}

// The bytes that each level reads or writes. Data is counted where it lives and in the level that feeds the kernel.
std::vector<double> memory_traffic(const std::vector<MemoryLevel>& memory, const Work& work, bool on_cpu) {
  std::vector<double> bytes(memory.size());
  const size_t last = memory.size() - 1;
  const size_t home = on_cpu ? last : home_level(memory, work);
  const auto move = [&](double amount, size_t level) {
    bytes[level] += amount;
    if (level != 0 && !on_cpu) bytes[0] += amount;
  };
  move(work.weight_bytes, last);
  move(work.input_bytes, work.input_is_external ? last : home);
  move(work.output_bytes, work.output_is_external ? last : home);
  return bytes;
}

std::optional<double> target_time_us(const Layer& layer, std::string_view source) {
  for (const Timing& timing : layer.times) {
    if (timing.side == "target" && timing.source == source && !timing.on_host) return timing.time_us;
  }
  return std::nullopt;
}

}  // namespace

size_t home_level(const std::vector<MemoryLevel>& memory, const Work& work) {
  size_t level = 0;
  while (level + 1 < memory.size() && work.input_bytes + work.output_bytes > memory[level].size_kb.value_or(0) * 1024) {
    ++level;
  }
  return level;
}

Work leave_out_unread(Work work, const std::string& op) {
  if (is(op, trait::reads_part)) {
    work.input_bytes = std::min(work.input_bytes, work.output_bytes);
    work.weight_bytes = std::min(work.weight_bytes, work.output_bytes);
  }
  return work;
}

Timing roofline(const DeviceProfile& profile, const Work& work) {
  const bool on_cpu = work.on_cpu || !profile.accelerator;
  const Processor& processor = on_cpu ? profile.cpu : *profile.accelerator;
  if (processor.wide_slowdown && work.precision == Precision::int16) {
    Work narrow = work;
    narrow.precision = Precision::int8;
    for (double* bytes : {&narrow.input_bytes, &narrow.output_bytes}) *bytes /= 2;
    Timing timing = roofline(profile, narrow);
    for (Figure* figure : {&timing.time_us, &timing.cycles, &timing.kernel_cycles, &timing.io_cycles})
      *figure = figure->value_or(0) * *processor.wide_slowdown;
    return timing;
  }
  Timing timing{.source = time_source::roofline};
  if (processor.spill_slowdown && !on_cpu) timing.spill = spilled_weights(profile.memory, work);
  const double mac_cycles = macs_spent(processor, work) / macs_per_cycle(processor, work.precision) *
                            (timing.spill ? processor.spill_slowdown.value_or(1) : 1);
  const double kernel_cycles =
      std::max(mac_cycles, std::max(work.input_bytes, work.output_bytes) / processor.vector_bytes);
  double io_us = 0;
  const std::vector<double> traffic = memory_traffic(profile.memory, work, on_cpu);
  for (size_t level = 0; level < traffic.size(); ++level) {
    timing.memory_bytes[profile.memory[level].name] = traffic[level];
    io_us = std::max(io_us, traffic[level] / (profile.memory[level].gb_per_s * 1e3));
  }
  if (!timing.spill && !on_cpu && io_us * processor.clock_mhz > kernel_cycles)
    timing.spill = cause_of_waiting(profile.memory, work);
  const double cycles = std::max(kernel_cycles, io_us * processor.clock_mhz) +
                        (kernel_cycles > 0 ? processor.setup_cycles.value_or(0) : 0);
  timing.kernel_cycles = kernel_cycles;
  timing.io_cycles = io_us * processor.clock_mhz;
  timing.cycles = cycles;
  timing.time_us = cycles / processor.clock_mhz;
  return timing;
}

std::optional<Timing> total_time(const std::vector<Layer>& layers, const std::string& source) {
  std::optional<Timing> total;
  for (const Layer& layer : layers) {
    for (const Timing& timing : layer.times) {
      if (timing.source != source) continue;
      if (!total) total = Timing{.source = source, .runs = timing.runs};
      for (const auto member : {&Timing::time_us, &Timing::cycles, &Timing::io_cycles, &Timing::kernel_cycles}) {
        if (timing.*member) (*total).*member = ((*total).*member).value_or(0) + *(timing.*member);
      }
      for (const auto& [level, bytes] : timing.memory_bytes) total->memory_bytes[level] += bytes;
    }
  }
  return total;
}

void mark_roofline_outliers(std::vector<Layer>& layers) {
  struct Ratio {
    Layer* layer;
    double time_us;
    double ratio;
  };
  const bool measured = std::ranges::any_of(
      layers, [](const Layer& layer) { return target_time_us(layer, time_source::measured).has_value(); });
  std::vector<Ratio> ratios;
  double total_us = 0;
  for (Layer& layer : layers) {
    layer.over_roofline.reset();
    const double time_us =
        target_time_us(layer, measured ? time_source::measured : time_source::compiler_estimate).value_or(0);
    const double bound_us = target_time_us(layer, time_source::roofline).value_or(0);
    total_us += time_us;
    if (time_us > 0 && bound_us > 0) ratios.push_back({&layer, time_us, time_us / bound_us});
  }
  if (ratios.size() < least_layers_for_a_median) return;
  std::ranges::sort(ratios, {}, &Ratio::ratio);
  const double threshold = outlier_factor * std::max(1.0, ratios[(ratios.size() - 1) / 2].ratio);
  for (const auto& [layer, time_us, ratio] : ratios) {
    if (ratio > threshold && time_us >= least_outlier_share * total_us) layer->over_roofline = ratio;
  }
}

std::string roofline_note(const DeviceProfile& profile) {
  return fmt::format("Roofline times come from the rates of the {} profile: a rough estimate, and nothing was timed.",
                     profile.name);
}

}  // namespace layerscope
