// Greedy by size: the largest buffer first, each at the lowest offset that is free while it lives.
// One that would make the arena grow goes into an output that is not written until later, if it
// can.
#include "phi/graph/arena.h"

#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/core/overlap.h"

namespace phi::inline v1::graph {
namespace {

constexpr std::int64_t kAlignment = WorkspaceLayout::kAlignment;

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

// Memory that holds buffers: the arena, or an output.
struct Region {
  /// The lowest offset at which `wanted` bytes are free throughout `lifetime`.
  std::int64_t Find(std::int64_t wanted, const Lifetime& lifetime) const {
    std::int64_t offset = 0;
    for (const auto& [begin, tenant] : tenants) {
      if (!lifetime.Meets(tenant.lifetime)) continue;
      if (begin - offset >= wanted) break;
      offset = std::max(offset, RoundUp(tenant.end, kAlignment));
    }
    return offset;
  }

  bool HasRoom(std::int64_t wanted, const Lifetime& lifetime) const {
    return lifetime.last < free_until && wanted <= bytes &&
           Find(wanted, lifetime) <= bytes - wanted;
  }

  struct Tenant {
    std::int64_t end;
    Lifetime lifetime;
  };

  /// Less what it may take to align its start.
  std::int64_t bytes = 0;
  /// The step that first writes the output.
  std::size_t free_until = SIZE_MAX;
  /// By offset.
  std::multimap<std::int64_t, Tenant> tenants = {};
};

std::vector<Region> RegionsInOutputs(const Executable& graph) {
  std::vector<Region> regions;
  for (const TensorMeta& output : graph.outputs) {
    // Gaps between its elements are the caller's.
    const ByteRange range = ByteRangeOf(output);
    const bool is_solid =
        range.begin == 0 && range.end == NumElements(output.shape) * SizeOf(output.dtype);
    regions.push_back({is_solid ? range.end - kAlignment : 0});
  }
  for (std::size_t step = graph.launches.size(); step-- > 0;) {
    for (const Place& place : graph.launches[step].outputs) {
      if (place.base == Place::Base::kOutput) regions[place.index].free_until = step;
    }
  }
  return regions;
}

}  // namespace

void LayOutArena(Executable& graph) {
  std::vector<Buffer>& buffers = graph.buffers;
  const std::vector<Lifetime> lifetimes = LifetimesOf(graph);
  std::vector<int> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int index) { return buffers[index].bytes; });

  Region arena;
  std::vector<Region> outputs = RegionsInOutputs(graph);
  for (const int index : order) {
    Buffer& buffer = buffers[index];
    if (buffer.bytes == 0) break;
    const Lifetime& lifetime = lifetimes[index];
    const auto has_room = [&](const Region& region) {
      return region.HasRoom(buffer.bytes, lifetime);
    };
    const auto host = has_room(arena) ? outputs.end() : std::ranges::find_if(outputs, has_room);
    if (host != outputs.end()) buffer.host = static_cast<int>(host - outputs.begin());
    Region& region = buffer.host ? *host : arena;
    buffer.offset = region.Find(buffer.bytes, lifetime);
    const std::int64_t end = CheckedAdd(buffer.offset, buffer.bytes);
    region.tenants.insert({buffer.offset, {end, lifetime}});
    region.bytes = std::max(region.bytes, end);
  }
  graph.workspace_bytes = arena.bytes > 0 ? CheckedAdd(arena.bytes, kAlignment) : 0;
}

}  // namespace phi::inline v1::graph
