// Folds small channels-first planes as the channels of one image.
//
// Their rows are too short to fill vectors or to repay finding their taps. A whole plane is one
// run, so a stack of them transposes quickly, and then shares each tap.
#include "phi/kernels/cpu/copy/convert_run.h"
#include "phi/kernels/cpu/separable/kernels.h"
#include "phi/kernels/cpu/vec/row.h"
#include "phi/kernels/cpu/vec/square.h"

namespace phi::inline v1::cpu {
namespace {

template <class Real>
class SmallPlanes final : public PlanesKernel {
 public:
  static std::unique_ptr<const PlanesKernel> Make(const Separable& problem, bool locates,
                                                  int threads) {
    const double pixels = static_cast<double>(problem.source_pixels() + problem.result_pixels());
    if (problem.channels > 1 ||
        pixels * kStack * sizeof(Real) > 2 * static_cast<double>(CoreCacheBytes()))
      return nullptr;
    // Folding rows first costs about as much for each row of the result as transposing so many
    // pixels.
    constexpr std::int64_t kRowCost = 256;
    if (problem.source_pixels() > kRowCost * problem.axes[0].results() * problem.axes[1].results())
      return nullptr;
    const int tasks = TasksFor(0, 2 * pixels * static_cast<double>(problem.planes), threads);
    // It gains enough to leave half of the lanes or the tasks idle.
    if (2 * problem.planes < kStack * tasks) return nullptr;
    return std::make_unique<SmallPlanes>(
        problem, locates, std::min<std::int64_t>(tasks, CeilDiv(problem.planes, kStack)));
  }

  SmallPlanes(const Separable& problem, bool locates, int tasks)
      : dtype_(problem.dtype),
        sources_(problem.source_pixels()),
        results_(problem.result_pixels()),
        tasks_(tasks) {
    Separable stack = problem;
    stack.dtype = ComputeDType(dtype_);
    stack.planes = 1;
    stack.channels = kStack;
    fold_ = MakeFold(stack, locates, /*threads=*/1);
    WorkspaceLayout layout;
    layout.Reserve(fold_->workspace_bytes());
    const auto reserve = [&](std::int64_t pixels) {
      return layout.Reserve(RoundUp(pixels, kWidth) * kStack * sizeof(Real));
    };
    source_ = reserve(sources_);
    result_ = reserve(results_);
    mask_ = reserve(locates ? results_ : 0);
    task_bytes_ = static_cast<std::int64_t>(layout.size());
  }

  std::int64_t workspace_bytes() const override { return tasks_ * task_bytes_; }
  // Each task writes tables of its own as it starts.
  void Prepare(Context& /*context*/, void* /*workspace*/) const override {}

  void Run(Context& context, void* workspace, std::int64_t planes, const void* source, void* result,
           std::int32_t* mask) const override {
    ParallelRanges(context, tasks_, CeilDiv(planes, kStack), [&](int task, Range stacks) {
      std::byte* const scratch = Advance(workspace, task * task_bytes_);
      fold_->Prepare(context, scratch);
      auto* const stacked = BufferAt<Real>(scratch, source_);
      auto* const folded = result != nullptr ? BufferAt<Real>(scratch, result_) : nullptr;
      auto* const places = mask != nullptr ? BufferAt<std::int32_t>(scratch, mask_) : nullptr;
      for (std::int64_t stack = stacks.begin; stack < stacks.end; ++stack) {
        const std::int64_t first = stack * kStack;
        const std::int64_t count = std::min(kStack, planes - first);
        Elements<Real>(source, dtype_).With([&](const auto* from) {
          Interleave(from + first * sources_, count, sources_, stacked);
        });
        fold_->Run(context, scratch, 1, stacked, folded, places);
        if (folded != nullptr) {
          Elements<Real>(result, dtype_).With([&](auto* to) {
            Separate(folded, count, results_, to + first * results_);
          });
        }
        if (places != nullptr) {
          Separate(reinterpret_cast<const float*>(places), count, results_,
                   reinterpret_cast<float*>(mask + first * results_));
        }
      }
    });
  }

 private:
  static constexpr int kWidth = kLanesOf<Real>;
  static constexpr std::int64_t kStack = 4 * kWidth;

  // From [planes, pixels] to [pixels, kStack]. The last plane fills the stack up.
  template <class T>
  [[gnu::noinline]] static void Interleave(const T* from, std::int64_t planes, std::int64_t pixels,
                                           Real* to) {
    for (std::int64_t first = 0; first < kStack; first += kWidth) {
      const T* rows[kWidth];
      for (int i = 0; i < kWidth; ++i) rows[i] = from + std::min(first + i, planes - 1) * pixels;
      ForEachVector<Real>(
          0, pixels, [&](std::int64_t pixel, auto count) __attribute__((always_inline)) {
            Square<Real> square;
            Unroll<kWidth>([&](int i) { square[i] = LoadFirst(rows[i] + pixel, count); });
            square.Transpose();
            Unroll<kWidth>([&](int i) { Store(to + (pixel + i) * kStack + first, square[i]); });
          });
    }
  }

  template <class Lane, class T>
  [[gnu::noinline]] static void Separate(const Lane* from, std::int64_t planes, std::int64_t pixels,
                                         T* to) {
    constexpr int kSide = kLanesOf<Lane>;
    for (std::int64_t first = 0; first < planes; first += kSide) {
      ForEachVector<Lane>(
          0, pixels, [&](std::int64_t pixel, auto count) __attribute__((always_inline)) {
            const auto square = Square<Lane>::LoadTransposed(from + pixel * kStack + first, kStack);
            Unroll<kSide>([&](int i) __attribute__((always_inline)) {
              if (first + i < planes)
                StoreFirst(to + (first + i) * pixels + pixel, square[i], count);
            });
          });
    }
  }

  DType dtype_;
  /// The pixels of a plane.
  std::int64_t sources_;
  std::int64_t results_;
  int tasks_;
  /// Of one stack. Its workspace starts a task's scratch.
  std::unique_ptr<const PlanesKernel> fold_;
  std::int64_t source_;
  std::int64_t result_;
  std::int64_t mask_;
  std::int64_t task_bytes_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakeSmallPlanes(const Separable& problem, bool locates,
                                                    int threads) {
  return problem.dtype == DType::kFloat64 ? SmallPlanes<double>::Make(problem, locates, threads)
                                          : SmallPlanes<float>::Make(problem, locates, threads);
}

}  // namespace phi::inline v1::cpu
