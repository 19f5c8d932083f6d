// Bands of rows from a few channels-first planes, on their way through shared memory.
//
// A band is one run of memory in each slice of each plane. Runs move in aligned vecs, however wide
// the rows are, since a store that fills only part of a sector is several times slower.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/kernels/common/window/separable.h"
#include "phi/kernels/gpu/arch/async_copy.cuh"
#include "phi/kernels/gpu/arch/divisor.h"
#include "phi/kernels/gpu/runtime/launch.h"

namespace phi::inline v1::gpu {

inline constexpr int kBandThreads = 256;
inline constexpr int kBandBlocks = 4;
/// The shared memory that each of those may have.
inline int BandBytes(const DeviceLimits& limits) {
  constexpr int kReservedBytes = 3 << 10;
  return limits.shared_bytes_per_processor / kBandBlocks - kReservedBytes;
}

/// Where a tensor's runs lie, in elements. In shared memory, each is as far from an aligned place
/// as it is in the tensor.
struct BandLayout {
  BandLayout() = default;
  /// For up to so many runs, of up to `length` elements of `dtype`.
  BandLayout(DType dtype, std::int64_t planes, std::int64_t plane_step, std::int64_t most_slices,
             std::int64_t slice_step, std::int64_t length)
      : is_one_run(most_slices == 1 && length == plane_step),
        slices(most_slices),
        plane_stride(static_cast<int>(plane_step)),
        slice_stride(static_cast<int>(slice_step)) {
    const std::int64_t width = kVecBytes / SizeOf(dtype);
    // No two runs share a vec.
    const auto pitch = [&](std::int64_t span, std::int64_t stride) {
      return static_cast<int>(RoundUp(span, width) + width + stride % width);
    };
    slice_pitch = pitch(length, slice_step);
    plane_pitch =
        is_one_run ? plane_stride : pitch((most_slices - 1) * slice_pitch + length, plane_step);
    vecs = Divisor(CeilDiv(length * (is_one_run ? planes : 1), width) + 1);
    size = static_cast<int>(RoundUp(planes * plane_pitch, width) + width);
  }

  bool is_one_run;
  Divisor slices;
  /// The most that a run meets.
  Divisor vecs;
  int plane_stride;
  int slice_stride;
  int plane_pitch;
  int slice_pitch;
  /// Of all that shared memory holds.
  int size;
};

/// One block's runs of a tensor of T.
template <class T>
class Band {
 public:
  __device__ Band(const BandLayout& layout, T* first, int planes, int slices, int length)
      : layout_(layout),
        first_(first),
        start_(reinterpret_cast<std::uintptr_t>(first) % kVecBytes / sizeof(T)),
        planes_(layout.is_one_run ? 1 : planes),
        slices_(slices),
        length_(layout.is_one_run ? planes * length : length) {}

  /// Of a run in shared memory.
  __device__ int PlaceOf(int plane, int slice = 0) const {
    return start_ + plane * layout_.plane_pitch + slice * layout_.slice_pitch;
  }

  /// It also brings what lies before a run in its first vec, which is in the same page.
  __device__ __forceinline__ void Fetch(std::remove_const_t<T>* shared) const {
    ForEachVec([&](int place, T* from, int /*begin*/, int end) {
      CopyBytesAsync(shared + place, from, end * sizeof(T));
    });
  }

  template <class Held>
  __device__ __forceinline__ void Store(const Held* shared) const {
    ForEachVec([&](int place, T* to, int begin, int end) {
      const auto held = LoadPack<Pack<Held, kWidth>>(shared + place);
      Pack<T, kWidth> vec;
      if constexpr (std::same_as<Held, T>) {
        vec = held;
      } else {
        vec = Narrow<T>(held);
      }
      if (end - begin == kWidth) return StorePack(to, vec);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (i >= begin && i < end) to[i] = vec[i];
      }
    });
  }

 private:
  static constexpr int kWidth = kVecBytes / sizeof(T);

  // Calls `visit` with a vec's two places, and the range of its elements that lie in the run.
  template <class Visit>
  __device__ __forceinline__ void ForEachVec(const Visit& visit) const {
    const int count = planes_ * layout_.slices.value * layout_.vecs.value;
#pragma unroll 2
    for (int index = threadIdx.x; index < count; index += kBandThreads) {
      int plane = index;
      const int vec = layout_.vecs.Split(plane);
      const int slice = layout_.slices.Split(plane);
      const int place = PlaceOf(plane, slice);
      const int at = vec * kWidth - (place & (kWidth - 1));
      if (slice < slices_ && max(at, 0) < length_)
        visit(place + at,
              first_ + (plane * layout_.plane_stride + slice * layout_.slice_stride + at),
              max(-at, 0), min(length_ - at, kWidth));
    }
  }

  const BandLayout& layout_;
  T* first_;
  int start_;
  int planes_;
  int slices_;
  int length_;
};

/// How a kernel's blocks cut the planes, slices and rows of its result.
struct BandGrid {
  struct Corner {
    int plane;
    int slice;
    int row;
  };

  BandGrid() = default;
  BandGrid(const Separable& problem, std::int64_t block_planes, std::int64_t block_rows)
      : planes(static_cast<int>(block_planes)),
        rows(static_cast<int>(block_rows)),
        bands(CeilDiv(problem.axes[1].results(), block_rows)),
        slices(problem.axes[0].results()),
        blocks(CeilDiv(problem.planes, block_planes) * slices.value * bands.value) {}

  __device__ Corner OwnCorner() const {
    int index = blockIdx.x;
    const int row = bands.Split(index) * rows;
    const int slice = slices.Split(index);
    return {index * planes, slice, row};
  }

  /// Of a multiprocessor, where a block keeps it busy for `work` cycles and waits for `latency`.
  double Cycles(const DeviceLimits& limits, double work, double latency) const {
    const double each = Times(CeilDiv(blocks, limits.processors));
    return (each + 1) * work + std::ceil(each / kBandBlocks) * latency;
  }

  int planes;
  int rows;
  Divisor bands;
  Divisor slices;
  std::int64_t blocks;
};

/// The least costly of `plan(planes, rows)`, which gives a Plan with its `cycles`, or nothing if it
/// does not fit.
template <class Make>
auto BestBands(const Separable& problem, std::int64_t plane_step, std::int64_t most_rows,
               const Make& plan) {
  decltype(plan(1, 1)) best;
  const std::int64_t height = problem.axes[1].results();
  for (std::int64_t most = std::min(height, most_rows); most >= 1; most = most * 3 / 4) {
    for (std::int64_t groups = 1; (groups - 1) * plane_step < problem.planes;
         groups += CeilDiv(groups, 8)) {
      const auto each = plan(groups * plane_step, EvenPart(height, most));
      if (!each) break;
      if (!best || each->cycles < best->cycles) best = each;
    }
  }
  return best;
}

}  // namespace phi::inline v1::gpu
