// Fetching memory ahead of its use, and writing it around the cache.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/kernels/cpu/vec/lanes.h"

namespace phi::inline v1::cpu {

inline constexpr std::int64_t kLineBytes = 64;
/// A vector that is only part of a cache line streams several times slower than it stores.
inline constexpr bool kVectorsStreamWell = sizeof(Vec) == kLineBytes;

/// Asks the second-level cache for a line, which need not exist.
PHI_INLINE void Prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

/// The same, for the first-level cache.
PHI_INLINE void PrefetchNear(const void* address) { __builtin_prefetch(address); }

/// For a pointer that an unrolled loop steps. Or else the compiler works out each of its places
/// ahead of the loop, and spills them.
template <class T>
PHI_INLINE void KeepStepping(T*& pointer) {
  asm("" : "+r"(pointer));
}

/// Fetches a range of memory bit by bit, from within a loop. A burst would stall the arithmetic.
class Prefetcher {
 public:
  /// It gets through the range in `steps`, or else a line a step. With no bytes it stays at
  /// `start`.
  Prefetcher(const void* start, std::int64_t bytes, std::int64_t steps)
      : Prefetcher(start, bytes > 0 ? std::min(kLineBytes,
                                               CeilDiv(bytes, std::max<std::int64_t>(steps, 1)))
                                    : 0) {}
  Prefetcher(const void* start, std::int64_t bytes_per_step)
      : next_(std::bit_cast<std::uintptr_t>(start)), step_(bytes_per_step) {}

  PHI_INLINE void Step() {
    Prefetch(std::bit_cast<const void*>(next_));
    next_ += step_;
  }

 private:
  // Not a pointer, since it may run past the end of its buffer.
  std::uintptr_t next_;
  std::int64_t step_;
};

/// Streamed stores are not ordered with the others, so another thread may miss them until this.
inline void FinishStreaming() { isa::Fence(); }

/// Streams consecutive floats that come in pieces of any length, to any alignment.
class StreamWriter {
 public:
  explicit StreamWriter(float* to)
      : begin_(static_cast<std::int64_t>(std::bit_cast<std::uintptr_t>(to) % kLineBytes /
                                         sizeof(float))),
        end_(begin_),
        to_(to - begin_) {}
  ~StreamWriter() {
    Flush();
    std::copy(buffer_ + begin_, buffer_ + end_, to_ + begin_);
  }
  StreamWriter(const StreamWriter&) = delete;
  StreamWriter& operator=(const StreamWriter&) = delete;

  PHI_INLINE void Append(Vec values, std::int64_t count) {
    Store(buffer_ + end_, values);
    end_ += std::min<std::int64_t>(count, kLanes);
    if (end_ >= kCapacity) Flush();
  }

 private:
  static constexpr std::int64_t kLine = kLineBytes / sizeof(float);
  static constexpr std::int64_t kCapacity = 16 * kLine;

  // Leaves the last line, which is not whole yet. The first one may be shared with other data.
  void Flush() {
    const std::int64_t whole = end_ / kLine * kLine;
    if (whole == 0) return;
    const std::int64_t first = RoundUp(begin_, kLine);
    std::copy(buffer_ + begin_, buffer_ + first, to_ + begin_);
    for (std::int64_t i = first; i < whole; i += kLanes) Stream(to_ + i, Load(buffer_ + i));
    std::memcpy(buffer_, buffer_ + whole, kLineBytes);
    to_ += whole;
    end_ -= whole;
    begin_ = 0;
  }

  alignas(kLineBytes) float buffer_[kCapacity + 2 * kLine];
  std::int64_t begin_;
  std::int64_t end_;
  /// Where the buffer's start belongs.
  float* to_;
};

}  // namespace phi::inline v1::cpu
