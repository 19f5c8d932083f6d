#include "phi/kernels/gpudnn/engines.h"

#include <mutex>

#include "phi/core/context_state.h"
#include "phi/core/cuda.h"
#include "phi/core/cuda_status.h"
#include "phi/kernels/gpudnn/graph.h"

namespace phi::inline v1::gpudnn {
namespace {

constexpr std::size_t kEnginesToTime = 12;
constexpr std::int64_t kMostConfigs = 64;

class EngineKernel final : public ConvKernel, public std::enable_shared_from_this<EngineKernel> {
 public:
  EngineKernel(std::shared_ptr<const Handle> handle, const Descriptor& config, std::string name)
      : handle_(std::move(handle)),
        plan_(Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                  .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_->get())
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
    Context::State& state = StateOf(args.context);
    const Stream stream = args.context.stream();
    // A graph may refer to code that the plan owns.
    if (cuda::IsCapturing(stream)) state.workspaces.Retain(shared_from_this());
    const cuda::RelaxedCapture relaxed;
    const cudnnHandle_t handle = state.Resource<Handle>()->get();
    Check(Library::Get().set_stream(handle, static_cast<cudaStream_t>(stream)), "set the stream");
    const std::lock_guard lock(mutex_);
    Check(Library::Get().execute(handle, plan_.get(), operands.get()), "run a convolution");
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }
  std::string variant() const override { return name_; }

 private:
  std::shared_ptr<const Handle> handle_;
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
    // An FFT's error is past the float32 bound, and it mixes the items of a batch.
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13:
      return false;
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      return !options.strict && problem.dtype == DType::kFloat32;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      // Their atomic additions also round to the result's dtype each time.
      return !options.deterministic && !IsHalf(problem.dtype);
    default:
      return true;
  }
}

// What random tests found engines of cuDNN 9.14 and 9.19 to do without a note that says so.
struct MissingNote {
  ConvPass pass;
  std::int64_t engine;
  cudnnBackendNumericalNote_t note;
  bool in_16_bits;
};

constexpr std::array<MissingNote, 5> kMissingNotes = {{
    {ConvPass::kFilterGrad, 17, CUDNN_NUMERICAL_NOTE_WINOGRAD, false},
    {ConvPass::kFilterGrad, 47, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, true},
    // These three call cuBLASLt, and let it round the parts of a split sum.
    {ConvPass::kForward, 58, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, true},
    {ConvPass::kInputGrad, 63, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, true},
    {ConvPass::kFilterGrad, 62, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, true},
}};

bool IsAllowed(const Descriptor& engine, const ConvProblem& problem,
               const ContextOptions& options) {
  const std::int64_t index = engine.GetInteger(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
  for (const MissingNote& missing : kMissingNotes) {
    if (missing.pass == problem.pass && missing.engine == index &&
        (!missing.in_16_bits || IsHalf(problem.dtype)) &&
        !IsAllowed(missing.note, problem, options))
      return false;
  }
  const auto notes = engine.GetList<cudnnBackendNumericalNote_t>(
      CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
      2 * CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto behaviours = engine.GetList<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
      2 * CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::ranges::all_of(notes, [&](auto note) { return IsAllowed(note, problem, options); }) &&
         (problem.tuning ||
          std::ranges::count(behaviours, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0);
}

std::vector<Descriptor> ConfigsOf(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  return Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
      .Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
      .Finalize()
      .GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostConfigs);
}

void AddEngines(const ConvProblem& problem, Context& context, ConvOffer& offer) {
  const auto handle = StateOf(context).Resource<Handle>();
  const Descriptor graph = BuildGraph(problem, *handle);
  int rank = 0;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& config : ConfigsOf(graph, mode)) {
      ++rank;
      try {
        const Descriptor engine =
            config.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
        if (!IsAllowed(engine, problem, context.options())) continue;
        // The plain loop nest is up to 80 times slower than the rest, and would make tuning so too.
        if (engine.GetInteger(CUDNN_ATTR_ENGINE_GLOBAL_INDEX) == 0 && !offer.kernels.empty())
          continue;
        auto kernel = std::make_shared<EngineKernel>(
            handle, config,
            StrCat("engine", engine.GetInteger(CUDNN_ATTR_ENGINE_GLOBAL_INDEX), "#", rank));
        if (kernel->workspace_bytes() <= problem.workspace_limit)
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
