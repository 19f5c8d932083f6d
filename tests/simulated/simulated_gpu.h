// Stands in for the CUDA runtime: it describes a GPU, runs nothing, and fails the test on any
// launch or tensor map that such a GPU would refuse. Neither cuDNN nor cuBLASLt loads.
#pragma once

#include <cstdint>

namespace phi::testing {

struct GpuModel {
  /// Major * 10 + minor.
  int architecture;
  int processors;
  int shared_bytes_per_block;
  int shared_bytes_per_processor;
  int threads_per_processor;
};

void Simulate(const GpuModel& model);
std::int64_t SimulatedLaunches();

}  // namespace phi::testing
