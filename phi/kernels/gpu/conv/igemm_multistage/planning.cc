// Chooses the tile, the split of the sum and the stages of the multistage implicit GEMM, by an
// estimate of its time.
#include "phi/kernels/common/numeric/element_type.h"
#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/conv/candidates.h"
#include "phi/kernels/gpu/conv/estimate.h"
#include "phi/kernels/gpu/conv/igemm_multistage/estimate.h"
#include "phi/kernels/gpu/conv/shortlist.h"
#include "phi/kernels/gpu/conv/split_k.h"

namespace phi::inline v1::gpu {
namespace multistage {
namespace {

/// What the driver keeps of each block's shared memory.
constexpr int kReservedBytes = 1024;

struct Design {
  std::size_t tile;
  int cluster;
  /// Of a filter gradient, which SplitK adds if there are several.
  std::int64_t parts;
  /// The blocks that share a multiprocessor, and so its shared memory.
  int resident;
};

struct Prepared {
  Params params;
  Launch<Params> launch;
};

class MultistageKernel final : public ConvKernel {
 public:
  MultistageKernel(const Prepared& aligned, const Prepared& misaligned,
                   const std::optional<SplitK>& split_k, std::string name)
      : aligned_(aligned), misaligned_(misaligned), split_k_(split_k), name_(std::move(name)) {}

  void Run(const ConvArgs& args) const override {
    const void* a = args.filter != nullptr ? args.filter : args.output;
    const void* b = args.source();
    if (aligned_.params.product.source_is_a) std::swap(a, b);
    void* const result = split_k_ ? args.workspace : args.result;
    const Prepared& prepared =
        AreAligned({a, b, result, args.residual}, kVecBytes) ? aligned_ : misaligned_;
    Params params = prepared.params;
    params.product.a.data = const_cast<void*>(a);
    params.product.b.data = const_cast<void*>(b);
    params.product.result.data = result;
    params.epilogue = args.Bind(params.epilogue);
    prepared.launch(args.context.stream(), params);
    if (split_k_) split_k_->Reduce(args.context.stream(), args.workspace, args.result);
  }

  std::size_t workspace_bytes() const override { return split_k_ ? split_k_->bytes() : 0; }
  std::string variant() const override { return name_; }

 private:
  Prepared aligned_;
  Prepared misaligned_;
  std::optional<SplitK> split_k_;
  std::string name_;
};

using FunctionFinder = decltype(&FunctionOf<float>);

FunctionFinder FunctionsFor(DType dtype, bool allow_tf32) {
  if (dtype == DType::kFloat32) return allow_tf32 ? FunctionOf<Tf32> : FunctionOf<float>;
  return dtype == DType::kFloat16 ? FunctionOf<Float16> : FunctionOf<BFloat16>;
}

const void* AnyFunctionFor(DType dtype, bool allow_tf32) {
  return reinterpret_cast<const void*>(FunctionsFor(dtype, allow_tf32)(0, true, true));
}

class Planner {
 public:
  Planner(const ConvProblem& problem, const Product& product, bool allow_tf32, bool keeps_sums)
      : problem_(problem), product_(product), allow_tf32_(allow_tf32), keeps_sums_(keeps_sums) {
    for (const Phase& phase : std::span(product.phases).first(product.phase_count))
      all_steps_ = std::max(all_steps_, CeilDiv(phase.terms.count, LineElements()));
  }

  ConvOffer Offer() const {
    const int most_cluster =
        HasClusters(AnyFunctionFor(problem_.dtype, allow_tf32_)) ? kMaxCluster : 1;
    Shortlist<Design> shortlist;
    for (std::size_t tile = 0; tile < Tiles().size(); ++tile) {
      for (int cluster = 1; cluster <= most_cluster && cluster <= all_steps_; cluster *= 2) {
        for (int resident = 1; resident <= Tiles()[tile].resident; ++resident)
          ConsiderParts({tile, cluster, 1, resident}, shortlist);
      }
    }
    return shortlist.Offer(
        problem_.tuning, "its grid is too large",
        [&](const Design& design, double seconds) { return Build(design, seconds); });
  }

 private:
  std::span<const Tile> Tiles() const {
    static constexpr auto kOfHalves = TilesOf<Float16>();
    static constexpr auto kOfFloats = TilesOf<float>();
    return IsHalf(problem_.dtype) ? std::span<const Tile>(kOfHalves) : kOfFloats;
  }
  int LineElements() const { return kLineBytes / SizeOf(problem_.dtype); }

  std::int64_t RowTiles(const Design& design) const {
    return CeilDiv(product_.rows.count, Tiles()[design.tile].rows);
  }
  std::int64_t ColumnTiles(const Design& design) const {
    return CeilDiv(product_.columns.count, Tiles()[design.tile].columns);
  }
  std::int64_t Blocks(const Design& design) const {
    return problem_.shape.groups * product_.phase_count * RowTiles(design) * ColumnTiles(design) *
           design.cluster * design.parts;
  }
  std::int64_t Steps(const Design& design) const {
    return CeilDiv(all_steps_, design.cluster * design.parts);
  }

  int TileBytes(const Operand& factor, int extent) const {
    constexpr int kShiftBytes = 8 * kLineBytes;
    return IsShifted(factor, problem_.dtype) ? 2 * extent * kLineBytes + kShiftBytes
                                             : extent * kLineBytes;
  }

  // With as long a lead as shared memory has room for, which may be none.
  Params ParamsOf(const Design& design, const Product& product) const {
    const Tile& tile = Tiles()[design.tile];
    const bool rows_are_inner = RowTiles(design) < ColumnTiles(design);
    const int b_offset = TileBytes(product.a, tile.rows);
    const int stage_bytes = b_offset + TileBytes(product.b, tile.columns);
    const int room = std::min(limits_.shared_bytes_per_processor / design.resident - kReservedBytes,
                              limits_.shared_bytes_per_block) -
                     TableBytes(tile);
    const auto steps = static_cast<int>(Steps(design));
    const int stages = std::min({room / stage_bytes, steps, kMaxLead + 1});
    const int sum_bytes = tile.rows * (tile.columns + kRowPadding) * 4;
    const int lanes = std::min(product.columns.count, tile.columns) / product.result.width;
    return {.product = product,
            .cluster_log2 = std::countr_zero<unsigned>(design.cluster),
            .phases = Divisor(product.phase_count),
            .inner_tiles = Divisor(rows_are_inner ? RowTiles(design) : ColumnTiles(design)),
            .outer_tiles = Divisor(rows_are_inner ? ColumnTiles(design) : RowTiles(design)),
            .parts = Divisor(design.parts),
            .rows_are_inner = rows_are_inner,
            .steps = steps,
            .lead = sum_bytes > room  ? 0
                    : stages == steps ? std::min(steps, kMaxLead)
                                      : stages - 1,
            .stage_bytes = stage_bytes,
            .b_offset = b_offset,
            .destinations_offset = std::max(stages * stage_bytes, sum_bytes),
            .lanes_log2 = static_cast<int>(std::bit_width<unsigned>(lanes - 1)),
            .part_elements =
                design.parts > 1 || keeps_sums_ ? static_cast<int>(problem_.filter.elements()) : 0,
            .epilogue = problem_.epilogue};
  }

  static int TableBytes(const Tile& tile) {
    return (tile.rows + tile.columns) * static_cast<int>(sizeof(Destination)) + tile.threads * 4;
  }

  // What a call takes if one of its pointers is aligned only to an element.
  static Product Misaligned(Product product) {
    product.a.width = product.b.width = product.result.width = 1;
    return product;
  }
  static Design Alone(Design design) {
    design.resident = 1;
    return design;
  }

  // A filter gradient tries the fewest parts, and as many as fill the GPU's last wave.
  void ConsiderParts(Design design, Shortlist<Design>& shortlist) const {
    // A running sum of more would lose digits that a float32 result has.
    constexpr std::int64_t kMaxFloatSteps = 256;
    if (problem_.pass != ConvPass::kFilterGrad) return Consider(design, shortlist);
    const std::int64_t steps = Steps(design);
    const std::int64_t blocks = Blocks(design);
    const std::int64_t wave = std::int64_t{design.resident} * limits_.processors;
    const std::int64_t fewest = IsHalf(problem_.dtype) ? 1 : CeilDiv(steps, kMaxFloatSteps);
    const std::int64_t most = std::max<std::int64_t>(SplitK::MostParts(problem_), 1);
    for (const std::int64_t parts : {fewest, RoundUp(fewest * blocks, wave) / blocks}) {
      design.parts = CeilDiv(steps, CeilDiv(steps, std::min(parts, most)));
      Consider(design, shortlist);
    }
  }

  void Consider(const Design& design, Shortlist<Design>& shortlist) const {
    if (Blocks(design) > INT32_MAX ||
        (design.resident - 1) * std::int64_t{limits_.processors} >= Blocks(design))
      return;
    if (IsHalf(problem_.dtype) && problem_.pass != ConvPass::kFilterGrad &&
        Steps(design) * LineElements() > kLongestTensorSum && design.cluster < kMaxCluster &&
        2 * Blocks(design) <= limits_.processors)
      return;
    const Params params = ParamsOf(design, product_);
    if (params.lead < 1 || ParamsOf(Alone(design), Misaligned(product_)).lead < 1) return;
    const auto family =
        static_cast<int>(design.tile * 8) + params.cluster_log2 * 2 + (design.parts > 1 ? 1 : 0);
    shortlist.Consider(family, Seconds(design, params), design);
  }

  double Seconds(const Design& design, const Params& params) const {
    const Tile& tile = Tiles()[design.tile];
    const int resident = std::min(
        tile.resident, limits_.shared_bytes_per_processor /
                           (params.destinations_offset + TableBytes(tile) + kReservedBytes));
    const double cycles =
        Cycles(params, tile, problem_.dtype, allow_tf32_, Blocks(design), resident);
    return SecondsOf(problem_, cycles) +
           (design.parts > 1 ? SplitK::Seconds(problem_, design.parts) : 0);
  }

  Prepared Prepare(const Design& design, const Product& product) const {
    const Tile& tile = Tiles()[design.tile];
    const Params params = ParamsOf(design, product);
    return {params,
            {FunctionsFor(problem_.dtype, allow_tf32_)(design.tile, product.a.is_k_major,
                                                       product.b.is_k_major),
             Grid(Blocks(design)), tile.threads, params.destinations_offset + TableBytes(tile),
             design.cluster}};
  }

  ConvOffer Build(const Design& design, double seconds) const {
    const Tile& tile = Tiles()[design.tile];
    std::optional<SplitK> split_k;
    Product product = product_;
    if (design.parts > 1) {
      ConvProblem in_parts = problem_;
      ConvProblem sums = problem_;
      if (keeps_sums_) sums.dtype = DType::kFloat32;
      in_parts.filter = split_k.emplace(sums, design.parts).layout();
      product = ProductOf(in_parts).value_or(product);
    }
    const Prepared aligned = Prepare(design, product);
    return ConvOffer::Accept(std::make_shared<MultistageKernel>(
                                 aligned, Prepare(Alone(design), Misaligned(product)), split_k,
                                 StrCat(tile.rows, "x", tile.columns, "/", design.parts, "x",
                                        design.cluster, "/", aligned.params.lead)),
                             {seconds});
  }

  const ConvProblem& problem_;
  const Product& product_;
  bool allow_tf32_;
  bool keeps_sums_;
  DeviceLimits limits_ = CurrentDeviceLimits();
  /// Of the longest phase.
  std::int64_t all_steps_ = 1;
};

const char* Obstacle(const ConvProblem& problem) {
  if (problem.dtype == DType::kFloat64) return "it takes no float64";
  if (IsHalf(problem.dtype) &&
      !HasHopperCode(AnyFunctionFor(problem.dtype, false), TilesOf<Float16>().front().threads))
    return "in 16 bits it needs a Hopper GPU, and a build for sm_90a";
  const ConvShape& shape = problem.shape;
  if (shape.groups > 1 && shape.groups == shape.in_channels && shape.groups == shape.out_channels)
    return "it is depthwise";
  return nullptr;
}

ConvOffer Offer(const ConvProblem& problem, Context& context, bool keeps_sums) {
  if (const char* obstacle = Obstacle(problem)) return ConvOffer::Decline(obstacle);
  const ConvProblem subsampled = Subsampled(problem);
  return OfferStaged(subsampled, context, DemandsOf(subsampled), [&](const ConvProblem& staged) {
    const std::optional<Product> product = ProductOf(staged);
    if (!product) return ConvOffer::Decline("it has too many phases, or too much padding");
    return Planner(staged, *product, context.options().allow_tf32, keeps_sums).Offer();
  });
}

}  // namespace
}  // namespace multistage

ConvOffer OfferIgemmMultistage(const ConvProblem& problem, Context& context) {
  return multistage::Offer(problem, context, /*keeps_sums=*/false);
}

ConvOffer OfferIgemmMultistageSums(const ConvProblem& problem, Context& context) {
  return multistage::Offer(problem, context, /*keeps_sums=*/true);
}

}  // namespace phi::inline v1::gpu
