// The main loop, which each of the .cu files beside it compiles for one arithmetic.
#pragma once

#include "phi/kernels/gpu/conv/igemm_multistage/float_sums.cuh"
#include "phi/kernels/gpu/conv/igemm_multistage/storer.cuh"
#include "phi/kernels/gpu/conv/igemm_multistage/tf32_sums.cuh"
#include "phi/kernels/gpu/conv/igemm_multistage/warpgroup_sums.cuh"

namespace phi::inline v1::gpu::multistage {

// The instruction takes only a constant.
template <int kPending = kMaxLead - 1>
__device__ __forceinline__ void AwaitAllCopiesBut(int pending) {
  if constexpr (kPending > 0) {
    if (pending < kPending) return AwaitAllCopiesBut<kPending - 1>(pending);
  }
  AwaitCommittedCopies<kPending>();
}

template <class Arithmetic, Tile kTile, bool kAIsKMajor, bool kBIsKMajor, class Sums>
__device__ __forceinline__ void ComputeTile(const Params& params) {
  constexpr int kStepTerms = kLineBytes / sizeof(Arithmetic);
  // The swizzle repeats every 8 lines.
  extern __shared__ __align__(8 * kLineBytes) std::byte shared[];
  const Product& product = params.product;
  const Job job(params, kTile);
  const Phase& phase = product.phases[job.phase];
  Loader<Arithmetic, kTile.rows, kTile.threads, kAIsKMajor> a(
      product.a, product.rows, kRows, job.first_row, job.OriginIn(product.a, phase.a));
  Loader<Arithmetic, kTile.columns, kTile.threads, kBIsKMajor> b(
      product.b, product.columns, kColumns, job.first_column, job.OriginIn(product.b, phase.b));
  Storer<ElementOf<Arithmetic>, kTile> storer(params, job, shared);
  int first = ((job.part << params.cluster_log2) + job.rank) * params.steps * kStepTerms;
  // Otherwise the compiler would work it out again at every step.
  asm("" : "+r"(first));
  const int end = first + min(params.steps * kStepTerms, max(phase.terms.count - first, 0));
  const int lead = params.lead * kStepTerms;
  AwaitPriorKernels();

  // The ring has one stage more than the lead, so a turn refills the stage of the turn before it.
  Sums sums;
  int stage = params.stage_bytes;
  int last_stage = 0;
#pragma unroll 1
  for (int term = first - lead; term < end; term += kStepTerms) {
    if (term >= first) {
      AwaitAllCopiesBut(params.lead - 1);
      a.Realign(shared + stage);
      b.Realign(shared + stage + params.b_offset);
      sums.Await();
      __syncthreads();
      sums.Start(shared + stage, shared + stage + params.b_offset, end - term);
    }
    if (term + lead < end) {
      a.Load(phase.terms, term + lead, shared + last_stage);
      b.Load(phase.terms, term + lead, shared + last_stage + params.b_offset);
    }
    CommitCopies();
    if (term == first - kStepTerms) storer.Prepare();
    last_stage = stage;
    stage = stage == params.lead * params.stage_bytes ? 0 : stage + params.stage_bytes;
  }
  sums.Await();
  __syncthreads();
  storer.Store(sums);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kHasWgmma = true;
#else
inline constexpr bool kHasWgmma = false;
template <class Arithmetic, Tile kTile, bool kAIsKMajor, bool kBIsKMajor>
class WarpgroupSums;
#endif

template <class Arithmetic, std::size_t kIndex>
inline constexpr Tile kTileOf = TilesOf<Arithmetic>()[kIndex];

// A warp is too few threads for a launch, which is how the host learns that the code is missing.
template <class Arithmetic, std::size_t kIndex, bool kAIsKMajor, bool kBIsKMajor>
__global__ void __launch_bounds__(sizeof(Arithmetic) == 4 || kHasWgmma
                                      ? kTileOf<Arithmetic, kIndex>.threads
                                      : kWarpSize,
                                  kTileOf<Arithmetic, kIndex>.resident)
    IgemmMultistage(const __grid_constant__ Params params) {
  constexpr Tile kTile = kTileOf<Arithmetic, kIndex>;
  if constexpr (std::same_as<Arithmetic, float>) {
    ComputeTile<Arithmetic, kTile, kAIsKMajor, kBIsKMajor,
                FloatSums<kTile, kAIsKMajor, kBIsKMajor>>(params);
  } else if constexpr (std::same_as<Arithmetic, Tf32>) {
    ComputeTile<Arithmetic, kTile, kAIsKMajor, kBIsKMajor, Tf32Sums<kTile, kAIsKMajor, kBIsKMajor>>(
        params);
  } else if constexpr (kHasWgmma) {
    ComputeTile<Arithmetic, kTile, kAIsKMajor, kBIsKMajor,
                WarpgroupSums<Arithmetic, kTile, kAIsKMajor, kBIsKMajor>>(params);
  }
}

template <class Arithmetic>
KernelFunction<Params> FunctionOf(std::size_t tile, bool a_is_k_major, bool b_is_k_major) {
  return [&]<std::size_t... kIndices>(std::index_sequence<kIndices...>) {
    constexpr KernelFunction<Params> kFunctions[] = {
        IgemmMultistage<Arithmetic, kIndices / 4, (kIndices & 2) != 0, (kIndices & 1) != 0>...};
    return kFunctions[tile * 4 + (a_is_k_major ? 2 : 0) + (b_is_k_major ? 1 : 0)];
  }
  (std::make_index_sequence<TilesOf<Arithmetic>().size() * 4>());
}

}  // namespace phi::inline v1::gpu::multistage
