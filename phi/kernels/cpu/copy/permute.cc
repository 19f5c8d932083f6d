// The elementwise engine's tiles span two dims, which may hold only a few elements. Here a box
// spans as many dims as make long runs in both layouts. It stays in L1, where it is copied along
// whichever two of its dims are quickest.
#include "phi/kernels/cpu/copy/permute.h"

#include <bit>
#include <numeric>

#include "phi/kernels/cpu/copy/copy_tile.h"
#include "phi/kernels/cpu/runtime/parallel.h"
#include "phi/kernels/cpu/runtime/work_sizes.h"

namespace phi::inline v1::cpu {
namespace {

struct Dim {
  std::int64_t size;
  /// In elements.
  std::int64_t from;
  std::int64_t to;
  /// Of a box.
  std::int64_t extent = 1;
};

class Permute final : public Kernel {
 public:
  /// `dims` are in the result's order, innermost first.
  Permute(std::vector<Dim> dims, int element_size, int tasks)
      : dims_(std::move(dims)), element_size_(element_size), tasks_(tasks) {
    WidenElements();
    ShapeBoxes();
    ChoosePlane();
  }

  void Run(const KernelArgs& args) const override {
    ParallelRanges(args.context, tasks_, boxes_, [&](int /*task*/, Range boxes) {
      for (std::int64_t box = boxes.begin; box < boxes.end; ++box) CopyBox(args, box);
    });
  }

 private:
  using Extents = std::array<std::int64_t, kMaxRank>;

  static constexpr std::int64_t kVectorBytes = 16;
  static constexpr std::int64_t kRunBytes = 256;
  static constexpr std::int64_t kBoxBytes = 16 << 10;

  // A few neighbours in both layouts move as one element.
  void WidenElements() {
    const Dim first = dims_.front();
    const std::int64_t bytes = first.size * element_size_;
    const auto keeps_them = [&](const Dim& dim) { return (dim.from | dim.to) % first.size == 0; };
    if (first.from != 1 || first.to != 1 || bytes > kVectorBytes ||
        !std::has_single_bit<std::uint64_t>(bytes) ||
        !std::all_of(dims_.begin() + 1, dims_.end(), keeps_them))
      return;
    element_size_ = static_cast<int>(bytes);
    dims_.erase(dims_.begin());
    for (Dim& dim : dims_) dim = {dim.size, dim.from / first.size, dim.to / first.size};
  }

  std::vector<int> InOrderOf(std::int64_t Dim::*stride) const {
    std::vector<int> order(dims_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int dim) { return std::abs(dims_[dim].*stride); });
    return order;
  }

  void ShapeBoxes() {
    for (const auto stride : {&Dim::to, &Dim::from}) {
      std::int64_t bytes = element_size_;
      for (const int index : InOrderOf(stride)) {
        Dim& dim = dims_[index];
        dim.extent = std::clamp(CeilDiv(kRunBytes, bytes), dim.extent, dim.size);
        bytes *= dim.extent;
      }
    }
    std::int64_t bytes = element_size_;
    for (const Dim& dim : dims_) bytes *= dim.extent;
    for (Dim& dim : dims_) {
      const std::int64_t others = bytes / dim.extent;
      dim.extent = std::clamp(kBoxBytes / others, dim.extent, dim.size);
      bytes = others * dim.extent;
      boxes_ *= CeilDiv(dim.size, dim.extent);
    }
  }

  // Whole rows are best, then squares to transpose, and then long loops.
  void ChoosePlane() {
    const int inner = InOrderOf(&Dim::from).front();
    const std::int64_t side = std::max<std::int64_t>(kVectorBytes / element_size_, 2);
    const bool has_neighbours = dims_[0].to == 1 && dims_[inner].from == 1;
    order_.resize(dims_.size());
    std::iota(order_.begin(), order_.end(), 0);
    const auto take = [&](int place, int dim) {
      const auto found = std::ranges::find(order_, dim);
      std::rotate(order_.begin() + place, found, found + 1);
    };
    const auto longest = [&](int first) {
      return *std::ranges::max_element(order_.begin() + first, order_.end(), {},
                                       [&](int dim) { return dims_[dim].extent; });
    };
    if (has_neighbours && inner != 0 && std::min(dims_[0].extent, dims_[inner].extent) >= side)
      return take(1, inner);
    if (!has_neighbours || inner != 0 || dims_[0].extent < 2 * side) take(0, longest(0));
    take(1, longest(1));
  }

  void CopyBox(const KernelArgs& args, std::int64_t box) const {
    auto* from = static_cast<std::byte*>(const_cast<void*>(args.inputs[0]));
    auto* to = static_cast<std::byte*>(args.outputs[0]);
    Extents extents;
    for (std::size_t i = 0; i < dims_.size(); ++i) {
      const Dim& dim = dims_[i];
      const std::int64_t count = CeilDiv(dim.size, dim.extent);
      const std::int64_t first = box % count * dim.extent;
      box /= count;
      extents[i] = std::min(dim.extent, dim.size - first);
      from += first * dim.from * element_size_;
      to += first * dim.to * element_size_;
    }
    CopyPlanes(from, to, extents, order_.size() - 1);
  }

  void CopyPlanes(std::byte* from, std::byte* to, const Extents& extents, std::size_t level) const {
    const Dim& dim = dims_[order_[level]];
    if (level == 1) {
      const Dim& cols = dims_[order_[0]];
      return CopyTile(element_size_, {from, dim.from, cols.from}, {to, dim.to, cols.to},
                      extents[order_[1]], extents[order_[0]]);
    }
    for (std::int64_t i = 0; i < extents[order_[level]]; ++i)
      CopyPlanes(from + i * dim.from * element_size_, to + i * dim.to * element_size_, extents,
                 level - 1);
  }

  std::vector<Dim> dims_;
  /// Of the loops over a box: its columns, its rows, and then the others.
  std::vector<int> order_;
  int element_size_;
  int tasks_;
  std::int64_t boxes_ = 1;
};

}  // namespace

std::shared_ptr<const Kernel> MakePermute(const IterationSpace& space, int threads) {
  // With larger tiles the engine is as fast, and can also write around the cache.
  constexpr std::int64_t kLargestTile = 1024;
  const SpaceOperand& source = space.operands[0];
  if (!source.is_tensor() || source.dtype != space.operands[kFirstResult].dtype ||
      space.dims.size() < 3 || space.size() == 0 ||
      space.dims[0].size * space.dims[std::max(space.TransposedDim(), 1)].size > kLargestTile)
    return nullptr;
  std::vector<Dim> dims;
  dims.reserve(space.dims.size());
  for (const SpaceDim& dim : space.dims)
    dims.push_back({dim.size, dim.strides[0], dim.strides[kFirstResult]});
  // A copy in place has nothing to move, and its two sides would overlap.
  if (std::ranges::all_of(dims, [](const Dim& dim) { return dim.from == dim.to; })) return nullptr;
  return std::make_shared<Permute>(dims, SizeOf(source.dtype),
                                   TasksFor(0, Times(2, space.size()), threads));
}

}  // namespace phi::inline v1::cpu
