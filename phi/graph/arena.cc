// Greedy by size: the largest buffer first, each at the lowest offset that is free while it lives.
// One that would make the arena grow goes into an output that is not written until later, if it
// can.
#include "phi/graph/arena.h"

#include <limits>
#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/core/overlap.h"

namespace phi::inline v1::graph {
namespace {

constexpr std::int64_t kAlignment = WorkspaceLayout::kAlignment;

struct Lifetime {
  /// In the order of the steps.
  void Use(std::size_t step, RecentSteps passed_by_step) {
    first = std::min(first, step);
    users = (step - last < kBits ? users << (step - last) : 0) | 1;
    passed |= step - first < kBits ? passed_by_step >> (step - first) : 0;
    last = step;
  }

  bool EndsBefore(const Lifetime& other) const {
    const std::size_t gap = other.first - last;
    return last < other.first && (gap >= kBits || (other.passed >> gap & users) == 0);
  }
  bool Meets(const Lifetime& other) const { return !EndsBefore(other) && !other.EndsBefore(*this); }

  static constexpr std::size_t kBits = std::numeric_limits<RecentSteps>::digits;
  std::size_t first = SIZE_MAX;
  std::size_t last = 0;
  /// Counted back from `last`.
  RecentSteps users = 0;
  /// By any user, counted back from `first`.
  RecentSteps passed = 0;
};

struct Lifetimes {
  Lifetimes(const Executable& graph, List<RecentSteps> passed)
      : buffers(graph.buffers.size()), outputs(graph.outputs.size()) {
    for (std::size_t step = 0; step < graph.launches.size(); ++step) {
      const Launch& launch = graph.launches[step];
      buffers[launch.workspace].Use(step, passed[step]);
      for (const auto* places : {&launch.inputs, &launch.outputs}) {
        for (const Place& place : *places) {
          if (place.base == Place::Base::kBuffer) buffers[place.index].Use(step, passed[step]);
          if (place.base == Place::Base::kOutput) outputs[place.index].Use(step, passed[step]);
        }
      }
    }
  }

  std::vector<Lifetime> buffers;
  std::vector<Lifetime> outputs;
};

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
    return lifetime.EndsBefore(output) && wanted <= bytes &&
           Find(wanted, lifetime) <= bytes - wanted;
  }

  struct Tenant {
    std::int64_t end;
    Lifetime lifetime;
  };

  /// Less what it may take to align its start.
  std::int64_t bytes = 0;
  /// Of the output's own elements.
  Lifetime output = {};
  /// By offset.
  std::multimap<std::int64_t, Tenant> tenants = {};
};

std::vector<Region> RegionsInOutputs(const Executable& graph, List<Lifetime> lifetimes) {
  std::vector<Region> regions;
  for (std::size_t i = 0; i < graph.outputs.size(); ++i) {
    const TensorMeta& output = graph.outputs[i];
    // Gaps between its elements are the caller's.
    const ByteRange range = ByteRangeOf(output);
    const bool is_solid =
        range.begin == 0 && range.end == NumElements(output.shape) * SizeOf(output.dtype);
    regions.push_back({is_solid ? range.end - kAlignment : 0, lifetimes[i]});
  }
  return regions;
}

}  // namespace

void LayOutArena(Executable& graph, List<RecentSteps> passed) {
  std::vector<Buffer>& buffers = graph.buffers;
  const Lifetimes lifetimes(graph, passed);
  std::vector<int> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int index) { return buffers[index].bytes; });

  Region arena;
  std::vector<Region> outputs = RegionsInOutputs(graph, lifetimes.outputs);
  for (const int index : order) {
    Buffer& buffer = buffers[index];
    if (buffer.bytes == 0) break;
    const Lifetime& lifetime = lifetimes.buffers[index];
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
