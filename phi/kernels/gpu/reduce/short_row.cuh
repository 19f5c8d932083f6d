// One thread takes a whole row of a few elements, such as a pixel's classes. It stands in for a
// RowReducer, whose team would spend far more on meeting than on its elements.
#pragma once

#include "phi/kernels/gpu/arch/pack.cuh"

namespace phi::inline v1::gpu {

inline constexpr int kMaxShortRow = 32;
inline constexpr int kShortRowThreads = 64;

/// Interleaved rows are read where they lie. Those that lie one after another are staged: a block's
/// rows pass through shared memory, so that global memory sees whole vectors.
template <class T, bool kIsStaged>
class ShortRow {
 public:
  static constexpr int kWidth = 1;
  static constexpr bool kHolds = true;

  using Real = ComputeType<T>;
  using Values = Pack<Real, 1>;
  using Total = Real;

  __device__ ShortRow(std::int64_t rows, int size, std::int64_t step)
      : size_(size), step_(kIsStaged ? 1 : step) {
    const std::int64_t first = std::int64_t{blockIdx.x} * kShortRowThreads;
    block_start_ = first * size;
    block_size_ = static_cast<int>(std::min<std::int64_t>(rows - first, kShortRowThreads)) * size;
    // A thread past the last row repeats that one, and writes nothing.
    has_row_ = first + threadIdx.x < rows;
    row_ = has_row_ ? first + threadIdx.x : rows - 1;
    start_ = kIsStaged ? row_ * size : row_ + row_ / step * (size - 1) * step;
  }

  __device__ std::int64_t row() const { return row_; }
  __device__ bool has_row() const { return has_row_; }
  __device__ bool leads() const { return has_row_; }
  __device__ bool Owns(std::int64_t /*column*/) const { return true; }
  __device__ std::int64_t OffsetOf(std::int64_t column) const { return start_ + column * step_; }

  __device__ __forceinline__ auto ReadTensor(const T* x, Real /*filler*/,
                                             const T* other = nullptr) {
    if constexpr (kIsStaged) {
      CopyTile(x + block_start_, Tile(0));
      if (other != nullptr) CopyTile(other + block_start_, Tile(1));
      __syncthreads();
    }
    T elements[kMaxShortRow];
    ForEachColumn([&](int column) { elements[column] = *Locate(x, 0, column); });
    if (!kIsStaged && other != nullptr)
      ForEachColumn([&](int column) { others_[column] = *Locate(other, 1, column); });
    ForEachColumn([&](int column) { held_[column][0] = static_cast<Real>(elements[column]); });
    return [this](const auto& visit) {
      ForEachColumn([&](int column) { visit(column, held_[column]); });
    };
  }

  /// Of the tensor that ReadTensor was given second.
  __device__ __forceinline__ Values Load(const T* other, int column) const {
    return {static_cast<Real>(kIsStaged ? *Locate(other, 1, column) : others_[column])};
  }

  __device__ __forceinline__ void Write(T* out, int column, const Values& values) {
    out_ = out;
    if (kIsStaged || has_row_) *Locate(out, 0, column) = Convert<T>(values[0]);
  }

  __device__ void Flush() const {
    if (!kIsStaged || out_ == nullptr) return;
    __syncthreads();
    CopyTile(Tile(0), out_ + block_start_);
  }

  template <class Value, class Join>
  __device__ Value Combine(Value value, const Join& /*join*/) const {
    return value;
  }
  __device__ Real Sum(Total share) const { return share; }

 private:
  __device__ T* Tile(int index) const {
    extern __shared__ uint4 tiles[];
    return reinterpret_cast<T*>(tiles) + index * kShortRowThreads * size_;
  }

  template <class Element>
  __device__ __forceinline__ Element* Locate(Element* tensor, int tile, int column) const {
    return kIsStaged ? Tile(tile) + threadIdx.x * size_ + column : tensor + OffsetOf(column);
  }

  __device__ __forceinline__ void CopyTile(const T* from, T* to) const {
    constexpr int kVector = kVecBytes / sizeof(T);
    constexpr int kVectors = kMaxShortRow / kVector;
    const int whole = block_size_ / kVector;
    uint4 vectors[kVectors];
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (const int at = i * kShortRowThreads + threadIdx.x; at < whole)
        vectors[i] = reinterpret_cast<const uint4*>(from)[at];
    }
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (const int at = i * kShortRowThreads + threadIdx.x; at < whole)
        reinterpret_cast<uint4*>(to)[at] = vectors[i];
    }
    if (const int at = whole * kVector + threadIdx.x; at < block_size_) to[at] = from[at];
  }

  // Fours are skipped by one branch, and their elements by predicates.
  template <class Visit>
  __device__ __forceinline__ void ForEachColumn(const Visit& visit) const {
#pragma unroll
    for (int four = 0; four < kMaxShortRow; four += 4) {
      if (four >= size_) break;
#pragma unroll
      for (int column = four; column < four + 4; ++column) {
        if (column == four || column < size_) visit(column);
      }
    }
  }

  int size_;
  std::int64_t step_;
  std::int64_t block_start_;
  int block_size_;
  bool has_row_;
  std::int64_t row_;
  std::int64_t start_;
  T* out_ = nullptr;
  Values held_[kMaxShortRow];
  T others_[kIsStaged ? 1 : kMaxShortRow];
};

}  // namespace phi::inline v1::gpu
