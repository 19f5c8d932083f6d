#include "phi/core/overlap.h"

#include <cstdlib>
#include <numeric>

#include "phi/core/arithmetic.h"

namespace phi::inline v1 {
namespace {

// The sums of step * k over some terms, each k in [0, its count].
class ReachableSums {
 public:
  void Add(std::int64_t step, std::int64_t count) {
    if (step == 0 || count <= 0) return;
    int at = 0;
    while (at < size_ && terms_[at].step > step) ++at;
    if (at == size_ || terms_[at].step != step) {
      std::move_backward(terms_.begin() + at, terms_.begin() + size_, terms_.begin() + size_ + 1);
      terms_[at] = {step, 0};
      ++size_;
    }
    terms_[at].count += count;
  }

  void AddDims(const TensorMeta& meta) {
    for (int dim = 0; dim < meta.rank(); ++dim) {
      Add(std::abs(meta.strides[dim]) * SizeOf(meta.dtype), meta.shape[dim] - 1);
    }
  }

  bool MayReach(std::int64_t low, std::int64_t high) {
    for (int i = size_ - 1; i >= 0; --i) {
      reach_[i] = reach_[i + 1] + terms_[i].step * terms_[i].count;
      divisor_[i] = std::gcd(divisor_[i + 1], terms_[i].step);
    }
    return Search(0, low, high);
  }

 private:
  struct Term {
    std::int64_t step;
    std::int64_t count;
  };
  static constexpr int kMaxTerms = 2 * kMaxRank;

  // Largest step first, which leaves a choice of one or two for each k in ordinary layouts.
  bool Search(int i, std::int64_t low, std::int64_t high) {
    low = std::max<std::int64_t>(low, 0);
    high = std::min(high, reach_[i]);
    if (low > high) return false;
    if (i == size_ || --budget_ < 0) return true;
    if (high / divisor_[i] * divisor_[i] < low) return false;
    const auto [step, count] = terms_[i];
    const std::int64_t first = CeilDiv(std::max<std::int64_t>(low - reach_[i + 1], 0), step);
    for (std::int64_t k = first; k <= std::min(count, high / step); ++k) {
      if (Search(i + 1, low - k * step, high - k * step)) return true;
    }
    return false;
  }

  std::array<Term, kMaxTerms> terms_{};
  std::array<std::int64_t, kMaxTerms + 1> reach_{};
  std::array<std::int64_t, kMaxTerms + 1> divisor_{};
  int size_ = 0;
  int budget_ = 1 << 16;
};

}  // namespace

bool Overlap(const TensorMeta& a, const TensorMeta& b, std::int64_t distance) {
  const ByteRange range_a = ByteRangeOf(a);
  const ByteRange range_b = ByteRangeOf(b);
  if (range_a.size() == 0 || range_b.size() == 0) return false;
  // Counting a's bytes up from its first and b's down from its last, they meet if the two walks
  // together cover the gap, to within the bytes of one element each.
  ReachableSums sums;
  sums.AddDims(a);
  sums.AddDims(b);
  const std::int64_t gap = distance + range_b.end - 1 - range_a.begin;
  return sums.MayReach(gap - (SizeOf(a.dtype) - 1) - (SizeOf(b.dtype) - 1), gap);
}

bool OverlapsItself(const TensorMeta& meta) {
  if (NumElements(meta.shape) == 0) return false;
  // Two indices first differ at some dim, by 1 or more; later dims differ in either direction.
  for (int first = 0; first < meta.rank(); ++first) {
    if (meta.shape[first] == 1) continue;
    ReachableSums sums;
    sums.Add(std::abs(meta.strides[first]), meta.shape[first] - 2);
    std::int64_t target = -std::abs(meta.strides[first]);
    for (int dim = first + 1; dim < meta.rank(); ++dim) {
      sums.Add(std::abs(meta.strides[dim]), 2 * (meta.shape[dim] - 1));
      target += std::abs(meta.strides[dim]) * (meta.shape[dim] - 1);
    }
    if (sums.MayReach(target, target)) return true;
  }
  return false;
}

}  // namespace phi::inline v1
