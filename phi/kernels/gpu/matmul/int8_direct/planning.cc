// Chooses the direct int8 kernel's tiles, slices and turns, by an estimate of its cycles.
#include <bit>
#include <map>

#include "phi/core/text.h"
#include "phi/kernels/gpu/matmul/candidates.h"
#include "phi/kernels/gpu/matmul/int8_direct/kernel.h"
#include "phi/kernels/gpu/matmul/int8_estimate.h"

namespace phi::inline v1::gpu {
namespace int8_direct {
namespace {

struct Design {
  int warps() const { return std::max(slices, 4); }
  int block_rows() const { return turns * warps() / slices * tile.down * kSquareRows; }

  TileShape tile;
  int slices;
  int turns;
};

// The offsets that an operand's elements lie between, with a's padding.
struct Extent {
  void Add(std::int64_t size, std::int64_t step) {
    (step < 0 ? low : high) += Times(size - 1, step);
  }
  void Add(const DimList& dims, std::int64_t Offsets::*operand) {
    for (int i = 0; i < dims.count(); ++i) Add(dims[i].size, dims[i].step.*operand);
  }

  double low = 0;
  double high = 0;
};

Extent ExtentOf(const Contraction& problem, std::int64_t Offsets::*operand) {
  Extent extent;
  for (const DimList* dims : {&problem.batch, &problem.rows, &problem.terms})
    extent.Add(*dims, operand);
  extent.Add(problem.columns.size, problem.columns.step.*operand);
  for (const WindowAxis& axis : problem.window)
    extent.Add(axis.size, operand == &Offsets::a ? axis.stride : 0);
  return extent;
}

bool HasSmallOffsets(const Contraction& problem) {
  double reach = 0;
  for (int i = 0; i < kWindowAxes; ++i) {
    const WindowAxis& axis = problem.window[i];
    reach += Times(std::abs(axis.stride)) *
             (Times(axis.padding) + Times(problem.rows[i].size, problem.rows[i].step.position[i]) +
              Times(problem.terms[i + 1].size + 16, problem.terms[i + 1].step.position[i]));
  }
  return std::ranges::all_of(
      std::array{&Offsets::a, &Offsets::c, &Offsets::row_scale}, [&](auto operand) {
        const auto [low, high] = ExtentOf(problem, operand);
        return high - low + (operand == &Offsets::a ? reach : 0) < INT32_MAX - (1 << 10);
      });
}

// As many as fill a square's columns, where each lies right after the one before it.
std::int64_t GroupsToJoin(const Contraction& problem) {
  const auto& [groups, step] = problem.batch[0];
  const auto& [columns, column] = problem.columns;
  if (step.channel != columns || step.row_scale != 0 ||
      (columns > 1 && step.c != columns * column.c) || step.a != problem.terms[0].size)
    return 1;
  const std::int64_t most = std::clamp<std::int64_t>(kSquareColumns / columns, 1, groups);
  // Items of whole vecs are worth half of a square.
  const bool halves = groups % most != 0 && most * step.a == 2 * kVecBytes && most % 2 == 0 &&
                      groups % (most / 2) == 0;
  return halves ? most / 2 : most;
}

class Planner {
 public:
  explicit Planner(const Contraction& problem) : problem_(problem) {
    const DimList& terms = problem.terms;
    const bool has_runs = terms[0].size == 1 || terms[0].step.a == 1;
    const std::int64_t groups = has_runs ? GroupsToJoin(problem) : 1;
    const std::int64_t channels = groups * terms[0].size;
    const bool is_ragged = problem.batch.size() % groups != 0;
    access_ =
        channels <= PieceTermsOf(Access::kBytes) && !is_ragged ? Access::kBytes : Access::kShifted;
    const std::int64_t tap_pieces = CeilDiv(channels, PieceTermsOf(access_));
    const std::int64_t pieces = tap_pieces * terms.size(1);
    const std::int64_t columns = groups * problem.columns.size;
    packing_ = {Narrow(CeilDiv(problem.batch.size(), groups)),
                Narrow(groups),
                Narrow(channels),
                Narrow(columns),
                Narrow(((problem.batch.size() - 1) % groups + 1) * problem.columns.size),
                Narrow(CeilDiv(columns, kSquareColumns)),
                PieceTermsOf(access_),
                Narrow(pieces),
                Narrow(CeilDiv(pieces * PieceTermsOf(access_), kStepTerms)),
                Divisor(tap_pieces),
                Divisor(terms[1].size)};
    common_ = CommonParams();
    int steps = packing_.channels | common_.item_step.a | common_.origin;
    for (const Params::Steps& each : common_.row_steps) steps |= each.a;
    for (const Params::Axis& axis : common_.axes) steps |= axis.tap_step;
    if (access_ == Access::kShifted && steps % kVecBytes == 0 && !is_ragged)
      access_ = Access::kAligned;
  }

  const Packing& packing() const { return packing_; }
  Access access() const { return access_; }
  std::int64_t packed_bytes() const {
    return packing_.ones_offset() + (problem_.b_format.is_shifted() ? packing_.weight_bytes() : 0);
  }

  // By their seconds.
  std::multimap<double, Design> Designs() const {
    std::multimap<double, Design> designs;
    for (const TileShape& tile : kTileShapes) {
      // Two vecs for each piece leave a wide tile too few registers.
      if (tile.across > packing_.squares || (tile.across > 1 && access_ == Access::kShifted))
        continue;
      const int most = tile.across > 1 ? 1 : std::min(kMaxWarps, packing_.steps);
      for (int slices = 1; slices <= most; slices *= 2) {
        for (Design design = {tile, slices, 1};
             design.turns <= (slices > 1 || tile.down == 1 ? 1 : 8); design.turns *= 2) {
          if (design.turns == 1 || BlocksOf(design) >= 2 * speeds_.processors)
            designs.emplace(Seconds(design), design);
        }
      }
    }
    return designs;
  }

  std::int64_t BlocksOf(const Design& design) const {
    return CeilDiv(problem_.rows.size(), design.block_rows()) * packing_.items *
           CeilDiv(packing_.squares, design.tile.across);
  }

  Params ParamsOf(const Design& design) const {
    Params params = common_;
    params.column_tiles = Divisor(CeilDiv(packing_.squares, design.tile.across));
    params.slices_log2 = std::countr_zero(static_cast<unsigned>(design.slices));
    params.turns = design.turns;
    params.warp_bytes = WarpBytes(design.tile, design.slices);
    return params;
  }

 private:
  static int Narrow(std::int64_t value) { return static_cast<int>(value); }

  Params CommonParams() const {
    const DimList& rows = problem_.rows;
    const auto steps_of = [](std::int64_t size, const Offsets& step) {
      return size > 1 ? Params::Steps{Narrow(step.a), Narrow(step.c), Narrow(step.row_scale)}
                      : Params::Steps{};
    };
    const Offsets& group = problem_.batch[0].step;
    const Offsets item = Offsets{}.After(group, packing_.groups);
    Params params{
        .packing = packing_,
        .rows = Narrow(rows.size()),
        .width = Divisor(rows[0].size),
        .height = Divisor(rows[1].size),
        .items = Divisor(packing_.items),
        .item_step = steps_of(packing_.items, item),
        .item_channels = Narrow(item.channel),
        .channel_step = problem_.terms[0].size > 1 ? Narrow(problem_.terms[0].step.a) : 1,
        .column_step = Narrow(problem_.columns.size > 1 ? problem_.columns.step.c : group.c),
        .end = static_cast<int>(ExtentOf(problem_, &Offsets::a).high) + 1,
        .problem = problem_};
    for (int i = 0; i < std::ssize(params.row_steps); ++i)
      params.row_steps[i] = steps_of(rows[i].size, rows[i].step);
    for (int i = 0; i < kWindowAxes; ++i) {
      const auto& [size, stride, padding] = problem_.window[i];
      const std::int64_t pixel = size > 1 ? stride : 0;
      const std::int64_t dilation = problem_.terms[i + 1].step.position[i];
      params.axes[i] = {Narrow(size), Narrow(rows[i].step.position[i]), Narrow(dilation),
                        Narrow(padding), Narrow(dilation * pixel)};
      params.row_steps[i].a += Narrow(rows[i].step.position[i] * pixel);
      params.origin -= Narrow(padding * pixel);
    }
    const int vector = std::min(8, kVecBytes / SizeOf(problem_.result_dtype));
    int steps = params.item_step.c;
    for (const Params::Steps& each : params.row_steps) steps |= each.c;
    params.stores_vectors = params.column_step == 1 &&
                            (packing_.columns | packing_.last_columns) % 8 == 0 &&
                            steps % vector == 0;
    return params;
  }

  // A multiprocessor is bound by its warps' instructions, or a warp by its own one after another.
  double Seconds(const Design& design) const {
    constexpr int kRegisters = 1 << 16;
    const auto [down, across] = design.tile;
    const double steps = packing_.steps;
    const double fetch = access_ == Access::kBytes     ? 7.7 * packing_.pieces
                         : access_ == Access::kShifted ? 44 * steps
                                                       : 21 * steps;
    const double multiply = down * fetch + steps * across * (7 * down + 16);
    const double column_tiles = Times(CeilDiv(packing_.squares, across));
    const double store =
        41 + down * packing_.squares / column_tiles * (common_.stores_vectors ? 22 : 45);
    const double blocks = Times(BlocksOf(design));
    const double tiles =
        Times(CeilDiv(problem_.rows.size(), down * kSquareRows), packing_.items, column_tiles);
    const double busy = tiles / blocks * (multiply + store) + 51 * design.warps();
    const double alone =
        165 * (design.slices - 1) + design.turns * (Times(CeilDiv(packing_.steps, design.slices)) *
                                                        (120 + 7.25 * multiply / steps) +
                                                    33 * store);
    const int resident =
        kRegisters / kWarpSize / design.warps() /
        RegistersOf(design.tile, access_, problem_.is_windowed || access_ == Access::kBytes);
    const double each = std::ceil(blocks / speeds_.processors);
    const double waves = each > resident ? each / resident + 0.67 : 1;
    return Int8Seconds(1.1e-6, Overlapped(each * busy, waves * alone), 1.44 * Int8Bytes(problem_));
  }

  const Contraction& problem_;
  Speeds speeds_ = Speeds::Current();
  Access access_;
  Packing packing_;
  Params common_;
};

class DirectProduct final : public Kernel {
 public:
  DirectProduct(const Planner& planner, const Design& design)
      : params_(planner.ParamsOf(design)),
        design_(design),
        packed_bytes_(planner.packed_bytes()),
        pack_(PackingLaunch(planner.packing())) {
    const auto launch_of = [&](Access access) {
      return Launch<Params>(FunctionFor(design.tile, access, params_.problem.is_windowed),
                            Grid(planner.BlocksOf(design)), design.warps() * kWarpSize,
                            design.warps() * params_.warp_bytes);
    };
    aligned_ = launch_of(planner.access());
    misaligned_ = planner.access() == Access::kAligned ? launch_of(Access::kShifted) : aligned_;
  }

  void Run(const KernelArgs& args) const override {
    const Stream stream = args.context.stream();
    Params params = params_;
    ContractionData& data = params.data = params.problem.DataOf(args);
    if (!packed_) PackWeights(stream, data.b, args.workspace);
    data.b = packed_ ? packed_.get() : args.workspace;
    params.stores_vectors &= IsAligned(data.c, kVecBytes);
    (IsAligned(data.a, kVecBytes) ? aligned_ : misaligned_)(stream, params);
  }

  std::size_t workspace_bytes() const override { return packed_ ? 0 : packed_bytes_; }
  std::string variant() const override {
    return StrCat(design_.tile.down * kSquareRows, "x", design_.tile.across * kSquareColumns, "/",
                  design_.slices, "x", design_.turns);
  }

  std::shared_ptr<const Kernel> Packed(Packer& packer, int input, const void* data) const override {
    if (input != params_.problem.b_input) return nullptr;
    const auto kernel = std::make_shared<DirectProduct>(*this);
    kernel->packed_ = packer.Pack(
        packed_bytes_, [&](void* packed) { PackWeights(packer.context().stream(), data, packed); });
    return kernel;
  }

 private:
  void PackWeights(Stream stream, const void* b, void* packed) const {
    const Contraction& problem = params_.problem;
    pack_(stream, {problem, params_.packing, Divisor(problem.terms[0].size),
                   Divisor(problem.columns.size), b, packed});
  }

  Params params_;
  Design design_;
  std::int64_t packed_bytes_;
  Launch<PackParams> pack_;
  Launch<Params> aligned_;
  Launch<Params> misaligned_;
  std::shared_ptr<const void> packed_;
};

}  // namespace
}  // namespace int8_direct

Offer OfferInt8Direct(const Contraction& problem, Context& /*context*/) {
  using namespace int8_direct;
  const DimList& terms = problem.terms;
  if (problem.batch.count() > 1 || problem.rows.count() > 3 ||
      (!problem.is_windowed && terms.count() > 1))
    return Offer::Decline("its operands have too many dims");
  if (terms[0].size > PieceTermsOf(Access::kBytes) && terms[0].step.a != 1)
    return Offer::Decline("its terms are not neighbours");
  const double padded_weights =
      Times(problem.batch.size(), RoundUp(problem.columns.size, kSquareColumns), terms.size(1),
            RoundUp(terms[0].size, kStepTerms));
  if (!problem.has_small_indices() || !HasSmallOffsets(problem) ||
      padded_weights > Contraction::kSmallIndex)
    return Offer::Decline("it counts in 32 bits");
  const Planner planner(problem);
  Offer offer;
  for (const auto& [seconds, design] : planner.Designs()) {
    if (offer.kernels.empty()) {
      const double packing = Speeds::Current().PassSeconds(Times(4, planner.packed_bytes()));
      offer.estimate = {seconds + packing, packing};
    } else if (!problem.tuning) {
      break;
    }
    offer.kernels.push_back(std::make_shared<DirectProduct>(planner, design));
  }
  return offer;
}

}  // namespace phi::inline v1::gpu
