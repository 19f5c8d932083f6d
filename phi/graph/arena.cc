// Greedy by size: the largest buffer first, each at the lowest offset that is free while it lives.
#include "phi/graph/arena.h"

#include <numeric>

#include "phi/core/arithmetic.h"

namespace phi::inline v1::graph {
namespace {

struct Lifetime {
  std::size_t first = SIZE_MAX;
  std::size_t last = 0;

  bool Meets(const Lifetime& other) const { return first <= other.last && other.first <= last; }
};

std::vector<Lifetime> LifetimesOf(const Executable& graph) {
  std::vector<Lifetime> lifetimes(graph.buffers.size());
  for (std::size_t step = 0; step < graph.launches.size(); ++step) {
    const Launch& launch = graph.launches[step];
    const auto use = [&](int buffer) {
      lifetimes[buffer] = {std::min(lifetimes[buffer].first, step), step};
    };
    use(launch.workspace);
    for (const auto* places : {&launch.inputs, &launch.outputs}) {
      for (const Place& place : *places) {
        if (place.base == Place::Base::kBuffer) use(place.index);
      }
    }
  }
  return lifetimes;
}

}  // namespace

void LayOutArena(Executable& graph) {
  constexpr std::int64_t kAlignment = WorkspaceLayout::kAlignment;
  std::vector<Buffer>& buffers = graph.buffers;
  const std::vector<Lifetime> lifetimes = LifetimesOf(graph);
  std::vector<int> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int index) { return buffers[index].bytes; });

  const auto offset_of = [&](int index) { return buffers[index].offset; };
  std::vector<int> placed;  // By offset.
  std::int64_t size = 0;
  for (const int index : order) {
    Buffer& buffer = buffers[index];
    if (buffer.bytes == 0) break;
    for (const int other : placed) {
      if (!lifetimes[index].Meets(lifetimes[other])) continue;
      if (buffers[other].offset - buffer.offset >= buffer.bytes) break;
      buffer.offset = std::max(buffer.offset,
                               RoundUp(buffers[other].offset + buffers[other].bytes, kAlignment));
    }
    placed.insert(std::ranges::upper_bound(placed, buffer.offset, {}, offset_of), index);
    size = std::max(size, CheckedAdd(CheckedAdd(buffer.offset, buffer.bytes), kAlignment));
  }
  graph.workspace_bytes = size;
}

}  // namespace phi::inline v1::graph
