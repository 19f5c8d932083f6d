// A captured stream's next node depends on a set of nodes, which its owner may replace.
#include <cudaTypedefs.h>

#include <algorithm>

#include "phi/core/cuda/cuda.h"
#include "phi/core/cuda/status.h"

namespace phi::inline v1::cuda {
namespace {

// The runtime's names for these differ between its releases.
struct Driver {
  static const Driver& Get() {
    static const Driver kDriver;
    return kDriver;
  }

  static constexpr int kVersion = 12030;
  PFN_cuStreamGetCaptureInfo_v12030 get =
      reinterpret_cast<decltype(get)>(FindDriverFunction("cuStreamGetCaptureInfo", kVersion));
  PFN_cuStreamUpdateCaptureDependencies_v12030 set = reinterpret_cast<decltype(set)>(
      FindDriverFunction("cuStreamUpdateCaptureDependencies", kVersion));
};

class Dependencies {
 public:
  static Dependencies Of(Stream stream) {
    CUstreamCaptureStatus status{};
    const CUgraphNode* nodes = nullptr;
    const CUgraphEdgeData* edges = nullptr;
    std::size_t count = 0;
    if (Driver::Get().get(Native(stream), &status, nullptr, nullptr, &nodes, &edges, &count) !=
        CUDA_SUCCESS)
      throw DeviceError("CUDA failed to describe the capture");
    Dependencies found;
    for (std::size_t i = 0; i < count; ++i)
      found.Add(nodes[i], edges != nullptr ? edges[i] : CUgraphEdgeData{});
    return found;
  }

  void Add(const Dependencies& other) {
    for (std::size_t i = 0; i < other.nodes_.size(); ++i) Add(other.nodes_[i], other.edges_[i]);
  }

  void ApplyTo(Stream stream) {
    if (Driver::Get().set(Native(stream), nodes_.data(), edges_.data(), nodes_.size(),
                          CU_STREAM_SET_CAPTURE_DEPENDENCIES) != CUDA_SUCCESS)
      throw DeviceError("CUDA failed to branch the capture");
  }

 private:
  // A step that enqueued nothing ends in the nodes that it began with.
  void Add(CUgraphNode node, const CUgraphEdgeData& edge) {
    if (std::ranges::count(nodes_, node) > 0) return;
    nodes_.push_back(node);
    edges_.push_back(edge);
  }

  std::vector<CUgraphNode> nodes_;
  std::vector<CUgraphEdgeData> edges_;
};

// For a caller that goes on capturing after a step has failed, unless that broke the capture.
void Rejoin(Stream stream, std::span<const Dependencies> ends) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(Native(stream), &status);
  if (status != cudaStreamCaptureStatusActive) return;
  Dependencies all = Dependencies::Of(stream);
  for (const Dependencies& end : ends) all.Add(end);
  all.ApplyTo(stream);
}

}  // namespace

void CaptureBranches(Stream stream, std::span<const std::vector<int>> waits,
                     const std::function<void(int)>& enqueue) {
  const int steps = static_cast<int>(waits.size()) - 1;
  int version = 0;
  Check(cudaDriverGetVersion(&version), "read the driver's version");
  if (version < Driver::kVersion) {
    for (int step = 0; step < steps; ++step) enqueue(step);
    return;
  }
  const Dependencies start = Dependencies::Of(stream);
  std::vector<Dependencies> ends;
  for (int step = 0;; ++step) {
    Dependencies before = waits[step].empty() ? start : Dependencies();
    for (const int earlier : waits[step]) before.Add(ends[earlier]);
    before.ApplyTo(stream);
    if (step == steps) return;
    try {
      enqueue(step);
    } catch (...) {
      Rejoin(stream, ends);
      throw;
    }
    ends.push_back(Dependencies::Of(stream));
  }
}

}  // namespace phi::inline v1::cuda
