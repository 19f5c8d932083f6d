// The rows of workloads/*.csv, as problems.
#pragma once

#include <filesystem>

#include "phi/phi.h"
#include "tools/operands.h"

namespace phi::benchmarks {

struct Workload {
  std::string name;
  Signature signature;
  double flops = 0;
  /// The last input starts this many elements past an aligned address.
  std::int64_t offset = 0;
};

/// Factors for each row's sizes.
struct Growth {
  int batch = 1;
  int width = 1;
  /// If not 0, the batch of every row.
  std::int64_t fixed_batch = 0;
};

/// Every row in both layouts and all three passes.
std::vector<Workload> ConvWorkloads(const std::filesystem::path& file, Device device, DType dtype,
                                    const Growth& growth = {});
/// Every row, and the gradient of each that multiplies.
std::vector<Workload> ElementwiseWorkloads(const std::filesystem::path& file, Device device);

using tools::Operands;

}  // namespace phi::benchmarks
