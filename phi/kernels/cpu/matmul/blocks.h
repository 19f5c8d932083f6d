// Cutting a product's result into blocks, and sharing them between tasks.
#pragma once

#include "phi/kernels/common/matmul/contraction.h"
#include "phi/kernels/cpu/runtime/parallel.h"

namespace phi::inline v1::cpu {

int TasksFor(const Contraction& problem, int threads);

struct BlockSize {
  std::int64_t rows;
  std::int64_t columns;
};

/// The largest blocks of whole `unit`s, up to `most`, that keep `tasks` about equally busy on
/// `batch` results of size `whole`.
BlockSize BlockFor(std::int64_t batch, BlockSize whole, BlockSize unit, BlockSize most, int tasks);

/// Memory that starts on a cache line.
std::shared_ptr<void> AllocateLines(Context& context, std::int64_t bytes);

}  // namespace phi::inline v1::cpu
