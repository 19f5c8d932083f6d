// The gradient of max pooling: each window's goes to the place of its maximum.
//
// An item owns a band of the result, and reads every window that reaches into it. So no two tasks
// write one element, and each sum has one order.
#include "phi/kernels/cpu/copy/convert_run.h"
#include "phi/kernels/cpu/runtime/work_sizes.h"
#include "phi/kernels/cpu/separable/kernels.h"

namespace phi::inline v1::cpu {
namespace {

template <class Real>
class Scatter final : public PlanesKernel {
 public:
  Scatter(const Separable& problem, int threads) : problem_(problem) {
    const std::int64_t height = problem.axes[1].results();
    const std::int64_t row = problem.axes[2].results() * problem.channels;
    tasks_ = TasksFor(
        0, 2 * static_cast<double>(problem.planes * problem.result_pixels() * problem.channels),
        threads);
    const std::int64_t slices = problem.planes * problem.axes[0].results();
    // Windows that straddle two bands are read twice, and their places cannot be predicted.
    const std::int64_t straddled = problem.axes[1].reach() - 1;
    const std::int64_t fitting =
        std::max<std::int64_t>(CoreCacheBytes() / 2 / sizeof(Real) / row, 128 * straddled);
    band_ = EvenPart(height, std::clamp(fitting, {1}, CeilDiv(height, CeilDiv(tasks_, slices))));
    // Those that do not overlap need not straddle at all.
    const std::int64_t windows = std::max<std::int64_t>(problem.axes[1].sources(), 1);
    const std::int64_t stride = std::max<std::int64_t>((height + windows / 2) / windows, 1);
    if (straddled == 0) band_ = std::min(RoundUp(band_, stride), height);
    WorkspaceLayout each;
    sums_ = each.Reserve(IsHalf(problem.dtype) ? band_ * row * sizeof(Real) : 0);
    constexpr std::int64_t kRunElements = 2048;
    run_size_ = std::max<std::int64_t>(kRunElements / problem.channels, 1) * problem.channels;
    terms_ = each.Reserve(IsHalf(problem.dtype) ? run_size_ * sizeof(Real) : 0);
    task_bytes_ = static_cast<std::int64_t>(each.size());
    table_bytes_ = RoundUp(problem.table_bytes(), WorkspaceLayout::kAlignment);
  }

  std::int64_t workspace_bytes() const override { return table_bytes_ + tasks_ * task_bytes_; }
  void Prepare(Context& context, void* workspace) const override {
    Tabulate<Real>(problem_, context, tasks_, workspace);
  }

  void Run(Context& context, void* workspace, std::int64_t planes, const void* source, void* result,
           std::int32_t* mask) const override {
    const std::int64_t height = problem_.axes[1].results();
    const std::int64_t bands = CeilDiv(height, band_);
    ParallelRanges(context, tasks_, planes * problem_.axes[0].results() * bands,
                   [&](int task, Range items) {
                     for (std::int64_t item = items.begin; item < items.end; ++item) {
                       const std::int64_t first = item % bands * band_;
                       FillBand(workspace, Advance(workspace, table_bytes_ + task * task_bytes_),
                                item / bands, {first, std::min(first + band_, height)},
                                {source, problem_.dtype}, mask, {result, problem_.dtype});
                     }
                   });
  }

 private:
  // The rows of windows that reach into `rows`.
  Range WindowRows(void* tables, Range rows) const {
    const AxisTaps& down = problem_.axes[1];
    if (rows.end - rows.begin == down.results()) return {0, down.sources()};
    Range windows = {down.sources(), 0};
    for (std::int64_t y = rows.begin; y < rows.end; ++y) {
      const TapList<Real> list = problem_.ListOf<Real>(tables, 1, y);
      if (list.count == 0) continue;
      windows = {std::min<std::int64_t>(windows.begin, list.first),
                 std::max<std::int64_t>(windows.end, list.last() + 1)};
    }
    return windows;
  }

  // A place in another band, or in no image, is passed over.
  template <bool kPlanar>
  [[gnu::noinline]] static void AddRun(const Real* terms, const std::int32_t* places,
                                       std::int64_t size, std::int64_t channels, std::int64_t first,
                                       std::uint64_t pixels, Real* sums) {
    const std::int64_t run = kPlanar ? size : channels;
    for (std::int64_t start = 0; start < size; start += run) {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < run; ++i) {
        const auto pixel = static_cast<std::uint64_t>(places[start + i] - first);
        if (pixel < pixels) [[likely]]
          sums[kPlanar ? pixel : pixel * channels + i] += terms[start + i];
      }
    }
  }

  void FillBand(void* tables, std::byte* scratch, std::int64_t slice, Range rows,
                const Elements<Real> out_grad, const std::int32_t* mask,
                const Elements<Real> x_grad) const {
    const auto& [deep, down, across] = problem_.axes;
    const std::int64_t channels = problem_.channels;
    const std::int64_t plane = slice / deep.results();
    const std::int64_t z = slice % deep.results();
    const std::int64_t first = (z * down.results() + rows.begin) * across.results();
    const auto pixels = static_cast<std::uint64_t>((rows.end - rows.begin) * across.results());
    const std::int64_t start = (plane * problem_.result_pixels() + first) * channels;
    Real* sums = x_grad.Target(start, BufferAt<Real>(scratch, sums_));
    std::fill_n(sums, pixels * channels, Real{0});
    const Range windows = WindowRows(tables, rows);
    const std::int64_t row = across.sources() * channels;
    const TapList<Real> layers = problem_.ListOf<Real>(tables, 0, z);
    for (int layer = 0; layer < layers.count; ++layer) {
      const std::int64_t top = (plane * deep.sources() + layers[layer].source) * down.sources();
      const std::int64_t end = (top + windows.end) * row;
      for (std::int64_t run = (top + windows.begin) * row; run < end; run += run_size_) {
        const std::int64_t size = std::min(run_size_, end - run);
        const Real* terms = out_grad.Read(run, size, BufferAt<Real>(scratch, terms_));
        channels == 1 ? AddRun<true>(terms, mask + run, size, 1, first, pixels, sums)
                      : AddRun<false>(terms, mask + run, size, channels, first, pixels, sums);
      }
    }
    x_grad.Write(start, pixels * channels, sums);
  }

  Separable problem_;
  /// Rows of one slice.
  std::int64_t band_;
  /// The whole pixels of out_grad that are read at once.
  std::int64_t run_size_;
  std::int64_t sums_;
  std::int64_t terms_;
  std::int64_t task_bytes_;
  std::int64_t table_bytes_;
  int tasks_;
};

}  // namespace

std::unique_ptr<const PlanesKernel> MakeScatter(const Separable& problem, int threads) {
  if (problem.dtype == DType::kFloat64) return std::make_unique<Scatter<double>>(problem, threads);
  return std::make_unique<Scatter<float>>(problem, threads);
}

}  // namespace phi::inline v1::cpu
