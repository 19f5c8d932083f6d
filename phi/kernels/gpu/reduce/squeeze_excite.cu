// Squeeze-and-excitation in one launch that reads each image once, where its steps would take four.
//
// A cluster holds an image in shared memory, and each of its blocks some of the pixels. A block
// also owns a slice of the channels, with their weights. The blocks send one another three things:
// their share of each mean, their slice's terms of each hidden unit, and their slice's gates.
#include <map>

#include "phi/infermeta/image.h"
#include "phi/infermeta/squeeze_excite.h"
#include "phi/kernels/common/elementwise/activation_functors.h"
#include "phi/kernels/gpu/arch/cluster.cuh"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/conv/epilogue.cuh"
#include "phi/kernels/gpu/register.h"
#include "phi/kernels/gpu/runtime/estimate.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kThreads = 512;
constexpr int kResidentBlocks = 2;
/// So that the sums of a vec's channels lie in different banks.
constexpr int kSumsPitch = kThreads + 4;

/// The arrays in a block's shared memory.
enum Array : std::uint8_t {
  kPixels,          // [pixel][channel]
  kSqueezeWeights,  // [unit][channel of the slice]
  kExciteWeights,   // [channel of the slice][unit]
  kThreadSums,      // [channel of a vec][thread]
  kMeanShares,      // [rank][channel of the slice]
  kMeans,           // [channel of the slice]
  kUnitShares,      // [rank][unit]
  kUnits,
  kGateBiases,  // [channel of the slice]
  kGates,
  kArrays,
};

struct Params {
  const void* inputs[kExciteBias + 1];
  void* out;
  bool is_aligned;
  int cluster;
  int channels;
  int units;
  int pixels;
  int block_pixels;
  /// The vecs of a pixel. A thread keeps one of them, and so many `members` share its pixels.
  Divisor vecs;
  int members;
  /// The channels that a block owns, and the same in vecs.
  Divisor slice;
  Divisor slice_vecs;
  Epilogue hidden;
  bool has_hard_gate;
  float slope;
  float offset;
  /// In bytes. The last is their end.
  int starts[kArrays + 1];
};

/// Calls use(index, sum, lane, lanes) for each index below `count`, in each of the few neighbouring
/// lanes that have added up its terms.
template <class Term, class Use>
__device__ __forceinline__ void SumEach(int count, int terms, const Term& term, const Use& use) {
  int lanes_log2 = 0;
  while (1 << lanes_log2 < min(terms, kWarpSize) && count << lanes_log2 <= kThreads / 2)
    ++lanes_log2;
  const int lanes = 1 << lanes_log2;
  const int lane = threadIdx.x & (lanes - 1);
#pragma unroll 1
  for (int first = 0; first < count; first += kThreads >> lanes_log2) {
    const int index = first + (threadIdx.x >> lanes_log2);
    float sum = 0;
#pragma unroll 4
    for (int i = index < count ? lane : terms; i < terms; i += lanes) sum += term(index, i);
#pragma unroll 1
    for (int half = lanes / 2; half > 0; half /= 2) sum += __shfl_xor_sync(~0U, sum, half);
    if (index < count) use(index, sum, lane, lanes);
  }
}

template <class T>
class Block {
 public:
  __device__ __forceinline__ Block(const Params& params, std::byte* shared, Inbox* inboxes)
      : params_(params),
        shared_(shared),
        inboxes_(inboxes),
        rank_(blockIdx.x),
        first_channel_(rank_ * params.slice.value),
        own_(max(min(params.slice.value, params.channels - first_channel_), 0)) {
    const int first_pixel = rank_ * params.block_pixels;
    start_ = (std::int64_t{blockIdx.y} * params.pixels + first_pixel) * params.channels;
    end_ = threadIdx.x < Step()
               ? min(params.block_pixels, params.pixels - first_pixel) * params.channels
               : 0;
  }

  __device__ __forceinline__ void Run() const {
    if (threadIdx.x == 0) {
      inboxes_[0].Open(params_.cluster * own_ * sizeof(float));
      inboxes_[1].Open(params_.cluster * params_.units * sizeof(float));
      inboxes_[2].Open(params_.channels * sizeof(float));
    }
    ArriveAtCluster();
    AwaitCluster();
    AwaitPriorKernels();
    Fetch();
    const float unit_bias = threadIdx.x < params_.units ? BiasOf(kSqueezeBias, threadIdx.x) : 0;
    for (int i = threadIdx.x; i < own_; i += kThreads)
      At<float>(kGateBiases)[i] = BiasOf(kExciteBias, first_channel_ + i);
    SendMeanShares();
    SendUnitShares();
    SendGates(unit_bias);
    Scale();
  }

 private:
  static constexpr int kWidth = kVecBytes / sizeof(T);
  using Values = Pack<float, kWidth>;

  template <class Element>
  __device__ Element* At(Array array) const {
    return reinterpret_cast<Element*>(shared_ + params_.starts[array]);
  }
  __device__ const T* Input(int index) const {
    return static_cast<const T*>(params_.inputs[index]);
  }
  __device__ float BiasOf(int input, int i) const {
    return Input(input) != nullptr ? static_cast<float>(Input(input)[i]) : 0;
  }
  __device__ int Step() const { return params_.members * params_.vecs.value; }
  __device__ static Values ValuesAt(const T* from) {
    return Widen(LoadPack<Pack<T, kWidth>>(from));
  }

  /// Calls `visit` with the offset of each of this thread's vecs among the block's pixels.
  template <class Visit>
  __device__ __forceinline__ void ForEachVec(const Visit& visit) const {
#pragma unroll 4
    for (int at = threadIdx.x * kWidth; at < end_; at += Step() * kWidth) visit(at);
  }

  __device__ __noinline__ static void CopyElements(T* to, const T* from) {
    for (int i = 0; i < kWidth; ++i) to[i] = from[i];
  }

  // The weights land while the pixels are added up.
  __device__ __forceinline__ void Fetch() const {
    const auto copy = [&](T* to, const T* from) {
      params_.is_aligned ? CopyVecAsync(to, from) : CopyElements(to, from);
    };
    ForEachVec([&](int at) { copy(At<T>(kPixels) + at, Input(0) + start_ + at); });
    CommitCopies();
    for (int vec = threadIdx.x; vec < params_.units * params_.slice_vecs.value; vec += kThreads) {
      int unit = vec;
      if (const int channel = params_.slice_vecs.Split(unit) * kWidth; channel < own_)
        copy(At<T>(kSqueezeWeights) + vec * kWidth,
             Input(kSqueezeWeight) + unit * params_.channels + first_channel_ + channel);
      if (vec * kWidth < own_ * params_.units)
        copy(At<T>(kExciteWeights) + vec * kWidth,
             Input(kExciteWeight) + first_channel_ * params_.units + vec * kWidth);
    }
    CommitCopies();
  }

  __device__ __forceinline__ void SendMeanShares() const {
    AwaitCommittedCopies<1>();
    // Each term is scaled, so that no sum overflows.
    const float weight = 1.0F / params_.pixels;
    Values sums = {};
    ForEachVec([&](int at) {
      const Values values = ValuesAt(At<T>(kPixels) + at);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sums[i] = fmaf(values[i], weight, sums[i]);
    });
    float* const all = At<float>(kThreadSums);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) all[i * kSumsPitch + threadIdx.x] = sums[i];
    __syncthreads();
    SumEach(
        params_.channels, params_.members,
        [&](unsigned channel, int member) {
          return all[channel % kWidth * kSumsPitch + channel / kWidth +
                     member * params_.vecs.value];
        },
        [&](int channel, float sum, int lane, int /*lanes*/) {
          int owner = channel;
          const int place = rank_ * params_.slice.value + params_.slice.Split(owner);
          if (lane == 0) inboxes_[0].Send(owner, At<float>(kMeanShares)[place], sum);
        });
  }

  __device__ __forceinline__ void SendUnitShares() const {
    inboxes_[0].Await();
    for (int i = threadIdx.x; i < own_; i += kThreads)
      At<T>(kMeans)[i] = Convert<T>(Total(At<float>(kMeanShares) + i, params_.slice.value));
    AwaitCommittedCopies<0>();
    __syncthreads();
    MultiplyRows(At<T>(kSqueezeWeights), params_.units, params_.slice.value, At<T>(kMeans), own_,
                 inboxes_[1], At<float>(kUnitShares) + rank_ * params_.units,
                 [](int /*unit*/, float sum) { return sum; });
  }

  __device__ __forceinline__ void SendGates(float unit_bias) const {
    inboxes_[1].Await();
    if (threadIdx.x < params_.units) {
      Pack<float, 1> unit = {Total(At<float>(kUnitShares) + threadIdx.x, params_.units) +
                             unit_bias};
      Activate(params_.hidden, unit);
      At<T>(kUnits)[threadIdx.x] = Convert<T>(unit[0]);
    }
    __syncthreads();
    MultiplyRows(At<T>(kExciteWeights), own_, params_.units, At<T>(kUnits), params_.units,
                 inboxes_[2], At<float>(kGates) + first_channel_, [&](int channel, float sum) {
                   sum += At<float>(kGateBiases)[channel];
                   return params_.has_hard_gate
                              ? functors::Hardsigmoid::Apply(sum, params_.slope, params_.offset)
                              : QuickSigmoid(1, sum);
                 });
  }

  __device__ __forceinline__ void Scale() const {
    inboxes_[2].Await();
    int member = threadIdx.x;
    const auto gates = LoadPack<Values>(At<float>(kGates) + params_.vecs.Split(member) * kWidth);
    T* const out = static_cast<T*>(params_.out) + start_;
    ForEachVec([&](int at) {
      T* const held = At<T>(kPixels) + at;
      Values values = ValuesAt(held);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) values[i] *= gates[i];
      if (params_.is_aligned) return StorePack(out + at, Narrow<T>(values));
      StorePack(held, Narrow<T>(values));
      CopyElements(out + at, held);
    });
  }

  /// Of the ranks' shares, in their order.
  __device__ __forceinline__ float Total(const float* shares, int step) const {
    float total = 0;
#pragma unroll
    for (int rank = 0; rank < kMaxCluster; ++rank) {
      if (rank < params_.cluster) total += shares[rank * step];
    }
    return total;
  }

  /// Sends every block finish(row, its product with `vector`), for each row of `matrix`.
  template <class Finish>
  __device__ __forceinline__ void MultiplyRows(const T* matrix, int rows, int pitch,
                                               const T* vector, int terms, Inbox& inbox, float* to,
                                               const Finish& finish) const {
    const auto send = [&](int row, float sum, int lane, int lanes) {
      const float result = finish(row, sum);
      for (int rank = lane; rank < params_.cluster; rank += lanes)
        inbox.Send(rank, to[row], result);
    };
    const auto of_element = [&](int row, int i) {
      return static_cast<float>(matrix[row * pitch + i]) * static_cast<float>(vector[i]);
    };
    const auto of_vec = [&](int row, int vec) {
      const Values weights = ValuesAt(matrix + row * pitch + vec * kWidth);
      const Values values = ValuesAt(vector + vec * kWidth);
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sum = fmaf(weights[i], values[i], sum);
      return sum;
    };
    terms % kWidth == 0 ? SumEach(rows, terms / kWidth, of_vec, send)
                        : SumEach(rows, terms, of_element, send);
  }

  const Params& params_;
  std::byte* shared_;
  Inbox* inboxes_;
  int rank_;
  int first_channel_;
  /// The channels of this block's slice that exist.
  int own_;
  /// In elements: where the block's pixels start, and how many of them this thread goes through.
  std::int64_t start_;
  int end_;
};

template <class T>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    ScaleByGates(const __grid_constant__ Params params) {
  extern __shared__ __align__(kVecBytes) std::byte shared[];
  __shared__ Inbox inboxes[3];
  Block<T>(params, shared, inboxes).Run();
}

class SqueezeExcite final : public Kernel {
 public:
  SqueezeExcite(KernelFunction<Params> function, const Params& params, std::int64_t samples)
      : params_(params),
        launch_(function, dim3(params.cluster, samples), kThreads, params.starts[kArrays],
                params.cluster) {}

  std::string variant() const override { return StrCat(params_.cluster); }

  void Run(const KernelArgs& args) const override {
    Params params = params_;
    std::ranges::copy(args.inputs, params.inputs);
    params.out = args.outputs[0];
    params.is_aligned = AreAligned(
        {args.inputs[0], args.inputs[kSqueezeWeight], args.inputs[kExciteWeight], params.out},
        kVecBytes);
    launch_(args.context.stream(), params);
  }

 private:
  Params params_;
  Launch<Params> launch_;
};

Params ParamsOf(const Problem& problem, const Image& image, int cluster) {
  const AttributeMap& attributes = problem.attributes;
  const int size = SizeOf(problem.dtype);
  const int width = kVecBytes / size;
  const auto channels = static_cast<int>(image.channels());
  const auto units = static_cast<int>(problem.inputs[kSqueezeWeight].shape[0]);
  const auto pixels = static_cast<int>(NumElements(image.sizes));
  const auto slice = static_cast<int>(CeilDiv(channels / width, cluster)) * width;
  Params params{.cluster = cluster,
                .channels = channels,
                .units = units,
                .pixels = pixels,
                .block_pixels = static_cast<int>(CeilDiv(pixels, cluster)),
                .vecs = Divisor(channels / width),
                .members = kThreads / (channels / width),
                .slice = Divisor(slice),
                .slice_vecs = Divisor(slice / width),
                .hidden = Epilogue::Of(problem, TensorMeta::Absent(), TensorMeta::Absent()),
                .has_hard_gate = HasHardGate(attributes),
                .slope = static_cast<float>(attributes.at("slope").number().real()),
                .offset = static_cast<float>(attributes.at("offset").number().real())};
  constexpr int kFloat = sizeof(float);
  const int bytes[kArrays] = {params.block_pixels * channels * size,
                              units * slice * size,
                              slice * units * size,
                              width * kSumsPitch * kFloat,
                              cluster * slice * kFloat,
                              slice * size,
                              cluster * units * kFloat,
                              units * size,
                              slice * kFloat,
                              channels * kFloat};
  for (int i = 0; i < kArrays; ++i)
    params.starts[i + 1] = params.starts[i] + static_cast<int>(RoundUp(bytes[i], kVecBytes));
  return params;
}

// Blocks that share a multiprocessor hide only their exchanges, and half of the wait for memory.
double Seconds(const Params& params, std::int64_t samples, int resident, double bytes) {
  constexpr double kBytesPerCycle = 36;
  constexpr double kWeightBytesPerCycle = 20;
  constexpr double kLatency = 5200;
  const Speeds speeds = Speeds::Current();
  const double work =
      2 * params.starts[kSqueezeWeights] / kBytesPerCycle +
      (params.starts[kThreadSums] - params.starts[kSqueezeWeights]) / kWeightBytesPerCycle;
  const double each = Times(
      CeilDiv(samples * params.cluster, ProcessorsForClusters(speeds.processors, params.cluster)));
  return speeds.KernelSeconds(each * work + std::ceil(each / resident) * kLatency, 0) +
         bytes / speeds.bytes_per_second;
}

Offer OfferSqueezeExcite(const Problem& problem, Context& /*context*/) {
  constexpr std::int64_t kMaxSamples = 65535;
  constexpr double kFourStartsSeconds = 7.5e-6;
  // Apart, the image is read twice and written once, a little below the memory's speed.
  constexpr double kPassesApart = 3.3;
  constexpr int kInboxBytes = 3 * kVecBytes;
  const Image image(problem.inputs[0], problem.attributes);
  const std::int64_t pixel_bytes = image.channels() * SizeOf(problem.dtype);
  const std::int64_t units = problem.inputs[kSqueezeWeight].shape[0];
  const double image_bytes = Times(pixel_bytes, NumElements(image.sizes));
  const KernelFunction<Params> function = WithNarrowFloatType(
      problem.dtype, []<class T>(T) { return KernelFunction<Params>{ScaleByGates<T>}; });
  const auto* const untyped = reinterpret_cast<const void*>(function);
  if (!image.channels_innermost || pixel_bytes % kVecBytes != 0)
    return Offer::Decline("it takes channels that lie last, in whole vectors");
  if (!HasClusters(untyped)) return Offer::Decline("it needs a GPU that has clusters");
  const int room = CurrentDeviceLimits().shared_bytes_per_block - kInboxBytes;
  if (pixel_bytes > kThreads * kVecBytes || units == 0 || units > kThreads ||
      image_bytes > kMaxCluster * room || image.samples() > kMaxSamples)
    return Offer::Decline("its sizes are beyond a cluster's");

  const double bytes = Times(image.samples(), image_bytes);
  std::multimap<double, Params> ranked;
  // A block cannot send to itself unless it has neighbours.
  for (int cluster = 2; cluster <= kMaxCluster; cluster *= 2) {
    const Params params = ParamsOf(problem, image, cluster);
    if (const int shared_bytes = params.starts[kArrays]; shared_bytes <= room)
      ranked.emplace(
          Seconds(params, image.samples(), ResidentBlocks(untyped, kThreads, shared_bytes), bytes),
          params);
  }
  const double apart =
      kFourStartsSeconds + kPassesApart * bytes / Speeds::Current().bytes_per_second;
  Offer offer = Offer::Decline("it would be slower than its steps apart, or not fit a cluster");
  for (const auto& [seconds, params] : ranked) {
    if (problem.tuning || (offer.kernels.empty() && seconds < apart))
      offer.kernels.push_back(std::make_shared<SqueezeExcite>(function, params, image.samples()));
  }
  return offer;
}

}  // namespace

void RegisterSqueezeExciteKernels(Registry& registry) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16})
    registry.AddCandidate({"squeeze_excite", Backend::kGpu, dtype},
                          {"cluster", OfferSqueezeExcite, /*priority=*/1});
}

}  // namespace phi::inline v1::gpu
