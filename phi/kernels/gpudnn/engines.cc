// Picks cuDNN engines by its heuristics, leaving out those whose rounding breaks our promises.
#include "phi/kernels/gpudnn/engines.h"

#include <mutex>

#include "phi/kernels/gpu/runtime/launch.h"
#include "phi/kernels/gpu/runtime/library_handle.h"
#include "phi/kernels/gpudnn/estimate.h"
#include "phi/kernels/gpudnn/graph.h"
#include "phi/kernels/gpudnn/survey.h"

namespace phi::inline v1::gpudnn {
namespace {

constexpr std::size_t kEnginesToTime = 12;
constexpr std::int64_t kMaxConfigs = 64;

class EngineKernel final : public ConvKernel, public std::enable_shared_from_this<EngineKernel> {
 public:
  EngineKernel(Device device, cudnnHandle_t handle, const Descriptor& config, std::string name)
      : device_(device),
        plan_(Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                  .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
                  .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
                  .Finalize()),
        workspace_bytes_(plan_.GetInteger(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)),
        name_(std::move(name)) {}

  void Run(const ConvArgs& args) const override {
    std::array pointers = {args.input, args.filter, args.output};
    std::ranges::replace(pointers, static_cast<const void*>(nullptr), args.result);
    Descriptor operands(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    operands.Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, kTensorIds)
        .SetList<const void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
        .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, args.workspace)
        .Finalize();
    const Stream stream = args.context.stream();
    // A graph may refer to code that the plan owns.
    if (IsCapturing(device_, stream)) KeepUntilDone(device_, stream, shared_from_this());
    const gpu::BorrowedHandle handle(CreateHandle);
    Check(Library::Get().set_stream(handle.get(), cuda::Native(stream)), "set the stream");
    const std::lock_guard lock(mutex_);
    Check(Library::Get().execute(handle.get(), plan_.get(), operands.get()), "run a convolution");
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }
  std::string variant() const override { return name_; }

 private:
  Device device_;
  Descriptor plan_;
  std::size_t workspace_bytes_;
  std::string name_;
  // cuDNN does not promise that two threads may launch one plan at once.
  mutable std::mutex mutex_;
};

bool IsAllowed(cudnnBackendNumericalNote_t note, const ConvProblem& problem,
               const ContextOptions& options) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
      return problem.dtype != DType::kFloat32 || options.allow_tf32;
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
    // Their transforms spread a NaN or an outlier past its windows.
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
      return false;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      // Their atomic additions also round to the result's dtype each time.
      return !options.deterministic && !IsHalf(problem.dtype);
    default:
      return true;
  }
}

std::vector<cudnnBackendNumericalNote_t> NotesOf(const Descriptor& engine) {
  return engine.GetList<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                     CUDNN_TYPE_NUMERICAL_NOTE,
                                                     2 * CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
}

bool IsAllowed(const Descriptor& engine, const ConvProblem& problem,
               const ContextOptions& options) {
  const auto behaviours = engine.GetList<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
      2 * CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::ranges::all_of(NotesOf(engine),
                             [&](auto note) { return IsAllowed(note, problem, options); }) &&
         (problem.tuning ||
          std::ranges::count(behaviours, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0);
}

std::vector<Descriptor> ConfigsOf(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  return Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
      .Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
      .Finalize()
      .GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMaxConfigs);
}

void AddEngines(const ConvProblem& problem, Context& context, ConvOffer& offer) {
  const gpu::BorrowedHandle handle(CreateHandle);
  const Descriptor graph = BuildGraph(problem, handle.get());
  const Platform platform{Library::Get().version(), gpu::CurrentDeviceLimits().architecture};
  int rank = 0;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& config : ConfigsOf(graph, mode)) {
      ++rank;
      try {
        const Descriptor engine =
            config.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
        if (!IsAllowed(engine, problem, context.options())) continue;
        const std::int64_t index = engine.GetInteger(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
        // The plain loop nest is up to 80 times slower than the rest, and would make tuning so too.
        if (index == 0 && !offer.kernels.empty()) continue;
        auto kernel = std::make_shared<EngineKernel>(problem.device, handle.get(), config,
                                                     StrCat("engine", index, "#", rank));
        if (kernel->workspace_bytes() > problem.workspace_limit ||
            !KeepsToItsNotes(platform, {problem.pass, index, kernel->workspace_bytes()},
                             problem.dtype))
          continue;
        const bool uses_tf32 =
            std::ranges::count(NotesOf(engine), CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
        if (offer.kernels.empty())
          offer.estimate.seconds = EngineSeconds(problem, uses_tf32, SlowdownOf(platform, index));
        offer.kernels.push_back(std::move(kernel));
      } catch (const DeviceError&) {
        continue;  // The heuristics also list engines that do not build.
      }
      if (offer.kernels.size() == (problem.tuning ? kEnginesToTime : 1)) return;
    }
    // With many groups, timing the fallback engines takes minutes.
    if (problem.shape.groups > 1 && !offer.kernels.empty()) return;
  }
}

}  // namespace

ConvOffer OfferEngines(const ConvProblem& problem, Context& context) {
  const cuda::RelaxedCapture relaxed;
  ConvOffer offer = ConvOffer::Decline(
      "no cuDNN engine fits the problem, the context's options and the workspace limit");
  try {
    AddEngines(problem, context, offer);
  } catch (const DeviceError& error) {
    offer.reason = error.what();
  }
  return offer;
}

}  // namespace phi::inline v1::gpudnn
