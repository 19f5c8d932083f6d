// PhiExecutionProvider: the objects and entry points that ONNX Runtime calls.
//
// It attaches to the runtime's CPU device even when it computes on a GPU, and copies at the edges
// of its groups. So it needs no GPU build of the runtime, nor that the runtime can find the GPU.
#include "integrations/onnxruntime/partition.h"
#include "integrations/onnxruntime/subgraph.h"

namespace phi::ort {
namespace {

constexpr const char* kName = "PhiExecutionProvider";

/// Of the last graph that this thread partitioned.
thread_local std::vector<LeftNode> left_nodes;

template <class Body>
abi::Status* Guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const InvalidArgumentError& error) {
    return abi::kCreateStatus(abi::kInvalidArgument, error.what());
  } catch (const std::exception& error) {
    return abi::kCreateStatus(abi::kFail, error.what());
  }
}

struct FusedNode : abi::ComputeInfo {
  FusedNode(const abi::Graph* graph, const abi::Node* node, Settings& settings)
      : subgraph(graph, node, settings) {
    create_state = [](abi::ComputeInfo* self, void*, void** state) -> abi::Status* {
      *state = self;
      return nullptr;
    };
    compute = [](abi::ComputeInfo* self, void*, abi::KernelContext* call) {
      return Guarded([&] { static_cast<FusedNode*>(self)->subgraph.Run(call); });
    };
    release_state = [](abi::ComputeInfo*, void*) {};
  }

  Subgraph subgraph;
};

struct Provider : abi::Provider {
  explicit Provider(const abi::SessionOptions* session) : settings(session) {
    get_name = [](const abi::Provider*) { return kName; };
    get_capability = [](abi::Provider*, const abi::Graph* graph, abi::Support* support) {
      return Guarded([&] { Claim(graph, support); });
    };
    compile = [](abi::Provider* self, const abi::Graph** graphs, const abi::Node** nodes,
                 std::size_t count, abi::ComputeInfo** infos, abi::Node**) {
      return Guarded([&] {
        std::vector<std::unique_ptr<FusedNode>> fused(count);
        for (std::size_t i = 0; i < count; ++i)
          fused[i] = std::make_unique<FusedNode>(graphs[i], nodes[i],
                                                 static_cast<Provider*>(self)->settings);
        for (std::size_t i = 0; i < count; ++i) infos[i] = fused[i].release();
      });
    };
    release_compute_infos = [](abi::Provider*, abi::ComputeInfo** infos, std::size_t count) {
      for (abi::ComputeInfo* info : std::span(infos, count)) delete static_cast<FusedNode*>(info);
    };
    // ONNX's own, channels first. The graph chooses the strides.
    get_preferred_layout = [](abi::Provider*, int* layout) -> abi::Status* {
      *layout = 0;
      return nullptr;
    };
  }

  static void Claim(const abi::Graph* graph, abi::Support* support) {
    // The body of a loop or a branch stays with the node that has it.
    if (abi::Get(abi::kGraphGetParentNode, graph) != nullptr) return;
    Partition partition = PartitionNodes(ReadNodes(graph));
    const abi::FusionOptions options{.drop_constant_initializers = true};
    for (const std::vector<const abi::Node*>& group : partition.groups)
      abi::Check(
          abi::kAddNodesToFuse.In(abi::kGetEpApi(), support, group.data(), group.size(), &options));
    left_nodes = std::move(partition.left);
  }

  Settings settings;
};

abi::Status* ListDevices(abi::Factory* factory, const abi::Hardware* const* hardware,
                         std::size_t hardware_count, abi::Device** devices, std::size_t capacity,
                         std::size_t* count) {
  *count = 0;
  for (const abi::Hardware* each : std::span(hardware, hardware_count)) {
    if (capacity == 0 || abi::kHardwareDeviceType(each) != abi::kCpuHardware) continue;
    *count = 1;
    return abi::kCreateEpDevice.In(abi::kGetEpApi(), factory, each, nullptr, nullptr, devices);
  }
  return nullptr;
}

abi::Factory factory = {
    .get_name = [](const abi::Factory*) { return kName; },
    .get_vendor = [](const abi::Factory*) { return "phi kernels"; },
    .get_supported_devices = ListDevices,
    .create_provider =
        [](abi::Factory*, const abi::Hardware* const*, const abi::Pairs* const*, std::size_t,
           const abi::SessionOptions* session, const void*, abi::Provider** provider) {
          left_nodes.clear();
          return Guarded([&] { *provider = new Provider(session); });
        },
    .release_provider = [](abi::Factory*,
                           abi::Provider* provider) { delete static_cast<Provider*>(provider); },
    .get_vendor_id = [](const abi::Factory*) { return std::uint32_t{0}; },
    .get_version = [](const abi::Factory*) { return Version().data(); },
    .create_allocator = [](abi::Factory*, const void*, const abi::Pairs*,
                           void** allocator) -> abi::Status* {
      *allocator = nullptr;
      return nullptr;
    },
    .release_allocator = [](abi::Factory*, void*) {},
    .create_data_transfer = [](abi::Factory*, void** transfer) -> abi::Status* {
      *transfer = nullptr;
      return nullptr;
    },
    .is_stream_aware = [](const abi::Factory*) { return false; },
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

abi::Status* CreateEpFactories(const char* /*name*/, const abi::ApiBase* base,
                               const void* /*logger*/, abi::Factory** factories,
                               std::size_t capacity, std::size_t* count) {
  abi::api = base->get_api(abi::kVersion);
  if (abi::api == nullptr)
    return abi::kCreateStatus.In(base->get_api(1), abi::kFail,
                                 "PhiExecutionProvider needs ONNX Runtime 1.24 or later");
  *count = std::min<std::size_t>(capacity, 1);
  if (capacity > 0) *factories = &factory;
  return nullptr;
}

abi::Status* ReleaseEpFactory(abi::Factory* /*factory*/) { return nullptr; }

/// The name (field 0), op (1) or reason (2) of a node that the last session that this thread
/// created left to the runtime; null past the last node.
const char* PhiLeftNode(std::size_t index, int field) {
  if (index >= left_nodes.size()) return nullptr;
  const LeftNode& node = left_nodes[index];
  return (field == 0 ? node.name : field == 1 ? node.op : node.reason).c_str();
}
}
#pragma GCC visibility pop

}  // namespace phi::ort
