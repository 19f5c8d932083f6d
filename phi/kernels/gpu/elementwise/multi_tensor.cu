// cast_each and fold_batch_norms: many small tensors in one launch, whose parameters list them all.
//
// A block finds its tensor by a binary search. Each tensor is packed, so it is one flat run.
#include "phi/core/arithmetic.h"
#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/elementwise/codec.cuh"
#include "phi/kernels/gpu/register.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kWidth = FloatCodec::kWidth;
constexpr int kPacks = 4;
constexpr int kBlockElements = kThreads * kPacks * kWidth;

using Values = Pack<float, kWidth>;

struct Common {
  DType from;
  DType to;
  float epsilon;
};

// A job's first output is its first input, after Change.
struct CastJob {
  static bool Takes(List<TensorMeta> /*inputs*/, List<TensorMeta> /*outputs*/) { return true; }
  void Plan(const TensorMeta& /*x*/) {}
  __device__ void Change(const Common& /*common*/, int /*start*/, Values& /*values*/) const {}

  const void* inputs[1];
  void* outputs[1];
  int size;
};

struct FoldJob {
  enum { kMean = 1, kVariance, kScale, kBias };

  static bool Takes(List<TensorMeta> inputs, List<TensorMeta> outputs) {
    const TensorMeta& weights = inputs[0];
    const std::int64_t size = NumElements(weights.shape);
    return size > 0 && (weights.shape[0] == 1 || weights.strides[0] * weights.shape[0] == size) &&
           outputs[0].is_tensor() && outputs[1].is_tensor();
  }
  void Plan(const TensorMeta& weights) { row = Divisor(size / weights.shape[0]); }

  __device__ void Change(const Common& common, int start, Values& values) const {
    float factor = 0;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      int channel = start + i;
      if (channel >= size) return;
      const bool is_first = row.Split(channel) == 0;
      const auto load = [&](int input) {
        return static_cast<float>(LoadReal(common.from, inputs[input], channel));
      };
      if (i == 0 || is_first) factor = load(kScale) * rsqrtf(load(kVariance) + common.epsilon);
      if (is_first) {
        FloatCodec::Store(Place<int, kWidth>{outputs[1], common.to, false, 1, {channel}},
                          {load(kBias) - load(kMean) * factor});
      }
      values[i] *= factor;
    }
  }

  const void* inputs[5];
  void* outputs[2];
  int size;
  /// The weights of one channel.
  Divisor row;
};

template <class Job>
struct Params {
  /// So many fit in the 4 KiB of parameters that every GPU takes.
  static constexpr int kJobs = std::bit_floor(4000 / (sizeof(Job) + sizeof(int)));

  Common common;
  /// The block after each job's last.
  int ends[kJobs];
  Job jobs[kJobs];
};

template <class Job>
__global__ void __launch_bounds__(kThreads) RunJobs(const __grid_constant__ Params<Job> params) {
  const int block = blockIdx.x;
  int index = 0;
#pragma unroll
  for (int half = Params<Job>::kJobs / 2; half > 0; half /= 2)
    index += params.ends[index + half - 1] <= block ? half : 0;
  const Job& job = params.jobs[index];
  const Common& common = params.common;
  const int first =
      (block - (index > 0 ? params.ends[index - 1] : 0)) * kBlockElements + threadIdx.x * kWidth;
  const auto start_of = [&](int pack) { return first + pack * kThreads * kWidth; };
  const auto locate = [&](const void* data, DType dtype, int pack) {
    const int start = start_of(pack);
    const int count = min(job.size - start, kWidth);
    const bool is_vector =
        count == kWidth && reinterpret_cast<std::uintptr_t>(data) % kVecBytes == 0;
    return Place<int, kWidth>{
        const_cast<void*>(data), dtype, is_vector, count, {start, start + 1, start + 2, start + 3}};
  };
  AwaitPriorKernels();
  FloatCodec::Raw raw[kPacks];
#pragma unroll
  for (int pack = 0; pack < kPacks; ++pack)
    raw[pack] = FloatCodec::Fetch(locate(job.inputs[0], common.from, pack));
#pragma unroll
  for (int pack = 0; pack < kPacks; ++pack) {
    Values values = FloatCodec::Decode(raw[pack], common.from);
    job.Change(common, start_of(pack), values);
    FloatCodec::Store(locate(job.outputs[0], common.to, pack), values);
  }
}

template <class Job>
class MultiTensorKernel final : public Kernel {
 public:
  static Offer Prepare(const Problem& problem, Context& /*context*/) {
    const AttributeMap& attributes = problem.attributes;
    Common common = {problem.dtype, ParseDType(attributes.at("dtype").name())};
    if (attributes.contains("epsilon")) common.epsilon = attributes.at("epsilon").number().real();
    if (ComputeDType(common.to) != DType::kFloat32)
      return Offer::Decline("it gives float32, float16 or bfloat16");
    const List<TensorMeta> inputs = problem.inputs;
    const List<TensorMeta> outputs = problem.outputs;
    for (std::size_t i = 0; i < inputs.size() / kInputs; ++i) {
      if (NumElements(inputs[i * kInputs].shape) > INT32_MAX - kBlockElements)
        return Offer::Decline("it has 32-bit offsets");
      if (!Job::Takes(inputs.subspan(i * kInputs), outputs.subspan(i * kOutputs)))
        return Offer::Decline("it gives both results, of weights whose channels lie outermost");
    }
    return Offer::Accept(std::make_shared<MultiTensorKernel>(problem, common));
  }

  MultiTensorKernel(const Problem& problem, const Common& common) {
    const int count = static_cast<int>(problem.inputs.size()) / kInputs;
    for (int first = 0; first < count; first += kJobs) {
      Params<Job> params = {common};
      int blocks = 0;
      for (int i = 0; i < kJobs; ++i) {
        Job& job = params.jobs[i];
        if (first + i < count && problem.outputs[(first + i) * kOutputs].is_tensor()) {
          const TensorMeta& x = problem.inputs[(first + i) * kInputs];
          job.size = static_cast<int>(NumElements(x.shape));
          job.Plan(x);
        }
        params.ends[i] = blocks += CeilDiv(job.size, kBlockElements);
      }
      if (blocks > 0)
        batches_.push_back({first,
                            std::min(kJobs, count - first),
                            params,
                            {RunJobs<Job>, Grid(blocks), kThreads}});
    }
  }

  void Run(const KernelArgs& args) const override {
    for (const Batch& batch : batches_) {
      Params<Job> params = batch.params;
      for (int i = 0; i < batch.count; ++i) {
        const int job = batch.first + i;
        std::copy_n(args.inputs.begin() + job * kInputs, kInputs, params.jobs[i].inputs);
        std::copy_n(args.outputs.begin() + job * kOutputs, kOutputs, params.jobs[i].outputs);
      }
      batch.launch(args.context.stream(), params);
    }
  }

 private:
  static constexpr int kJobs = Params<Job>::kJobs;
  static constexpr int kInputs = std::extent_v<decltype(Job::inputs)>;
  static constexpr int kOutputs = std::extent_v<decltype(Job::outputs)>;

  struct Batch {
    int first;
    int count;
    Params<Job> params;
    Launch<Params<Job>> launch;
  };

  std::vector<Batch> batches_;
};

}  // namespace

void RegisterMultiTensorKernels(Registry& registry) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
    registry.AddCandidate({"cast_each", Backend::kGpu, dtype},
                          {"multi_tensor", MultiTensorKernel<CastJob>::Prepare, /*priority=*/1});
    registry.AddCandidate({"fold_batch_norms", Backend::kGpu, dtype},
                          {"multi_tensor", MultiTensorKernel<FoldJob>::Prepare, /*priority=*/1});
  }
}

}  // namespace phi::inline v1::gpu
