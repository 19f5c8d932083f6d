// Small steps leave most of a GPU idle, so in a CUDA graph the branches of a network run side by
// side. A step passes only a few recent ones, which bounds the memory that this holds at once.
#include "phi/graph/precedence.h"

#include "phi/core/overlap.h"

namespace phi::inline v1::graph {
namespace {

/// Half of a set's bits, so that what a passed step has passed fits too.
constexpr int kMostPassed = 31;
/// What a step and those that it passes may write. Larger steps fill the GPU by themselves.
constexpr std::int64_t kMostBytes = 32 << 20;

bool AnyOverlap(List<Place> some, List<Place> others) {
  return std::ranges::any_of(some, [&](const Place& a) {
    return a.meta.is_tensor() && std::ranges::any_of(others, [&](const Place& b) {
             return a.base == b.base && a.index == b.index && b.meta.is_tensor() &&
                    Overlap(a.meta, b.meta, b.offset - a.offset);
           });
  });
}

bool Conflict(const Launch& a, const Launch& b) {
  return AnyOverlap(a.outputs, b.inputs) || AnyOverlap(a.outputs, b.outputs) ||
         AnyOverlap(a.inputs, b.outputs);
}

// What each step writes, and the rest of each buffer that it is the first to write a part of.
std::vector<std::int64_t> BytesTaken(const Executable& graph) {
  std::vector<std::int64_t> taken;
  taken.reserve(graph.steps.size());
  std::vector<bool> is_begun(graph.buffers.size());
  for (std::size_t step = 0; step < graph.steps.size(); ++step) {
    std::int64_t& bytes = taken.emplace_back(graph.steps[step].bytes);
    for (const Place& output : graph.launches[step].outputs) {
      if (output.base != Place::Base::kBuffer || is_begun[output.index]) continue;
      is_begun[output.index] = true;
      bytes += graph.buffers[output.index].bytes -
               NumElements(output.meta.shape) * SizeOf(output.meta.dtype);
    }
  }
  return taken;
}

// A caller's allocator may hand out freed memory again, since it takes a stream to run in order.
bool Allocates(const PlanState& plan) {
  return plan.allocates_temporaries || std::ranges::any_of(plan.steps, &Step::allocates_workspace);
}

}  // namespace

std::vector<RecentSteps> FindPrecedence(Executable& graph) {
  const int count = static_cast<int>(graph.launches.size());
  const std::vector<std::int64_t> taken = BytesTaken(graph);
  const auto bytes_of = [&](int step) {
    if (!graph.device.is_cuda() || step == count || Allocates(*graph.launches[step].plan))
      return kMostBytes + 1;
    return std::min(taken[step], kMostBytes + 1);
  };
  std::vector<RecentSteps> passed(count + 1);
  graph.waits.resize(count + 1);
  for (int step = 0; step <= count; ++step) {
    std::int64_t bytes = bytes_of(step);
    RecentSteps pending = ~RecentSteps{1};
    for (int k = 1; k <= std::min(step, 2 * kMostPassed + 1); ++k) {
      const int earlier = step - k;
      bytes += bytes_of(earlier);
      if ((pending >> k & 1) == 0) continue;
      if (k <= kMostPassed && bytes <= kMostBytes &&
          !Conflict(graph.launches[earlier], graph.launches[step])) {
        passed[step] |= RecentSteps{1} << k;
      } else {
        graph.waits[step].push_back(earlier);
        pending &= passed[earlier] << k;
      }
    }
  }
  return passed;
}

}  // namespace phi::inline v1::graph
