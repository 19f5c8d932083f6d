#include "phi/kernels/cpu/matmul/blocks.h"

#include "phi/core/memory.h"
#include "phi/kernels/cpu/runtime/work_sizes.h"

namespace phi::inline v1::cpu {

int TasksFor(const Contraction& problem, int threads) {
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const double results = real(problem.results());
  const double terms = real(problem.terms.size());
  const double factors =
      real(problem.batch.size()) * real(problem.rows.size() + problem.columns.size) * terms;
  return TasksFor(results * terms / (problem.dtype == DType::kInt8 ? 4 : 1), results + factors,
                  threads);
}

BlockSize BlockFor(std::int64_t batch, BlockSize whole, BlockSize unit, BlockSize most, int tasks) {
  const auto even = [](std::int64_t count, std::int64_t step, std::int64_t limit) {
    return EvenPart(CeilDiv(count, step), std::max<std::int64_t>(limit / step, 1)) * step;
  };
  BlockSize block{even(whole.rows, unit.rows, most.rows),
                  even(whole.columns, unit.columns, most.columns)};
  while (!SharesEvenly(
      batch * CeilDiv(whole.rows, block.rows) * CeilDiv(whole.columns, block.columns), tasks)) {
    if (block.columns > unit.columns && (block.columns > block.rows || block.rows == unit.rows)) {
      block.columns = even(whole.columns, unit.columns, block.columns - unit.columns);
    } else if (block.rows > unit.rows) {
      block.rows = even(whole.rows, unit.rows, block.rows - unit.rows);
    } else {
      break;
    }
  }
  return block;
}

std::shared_ptr<void> AllocateLines(Context& context, std::int64_t bytes) {
  constexpr std::int64_t kLine = 64;
  std::shared_ptr<void> memory =
      AllocateShared(context.options().allocator, CheckedAdd(bytes, kLine), Device::Cpu(), nullptr);
  return {memory, AlignUp(memory.get(), kLine)};
}

}  // namespace phi::inline v1::cpu
