#include <bit>
#include <numeric>

#include "phi/kernels/gpu/norm/channel/one_launch.h"
#include "phi/kernels/gpu/runtime/estimate.h"

namespace phi::inline v1::gpu {
namespace one_launch {
namespace {

// As many as a float32 sum takes well.
constexpr std::int64_t kMaxSteps = 256;

struct Design {
  std::int64_t side;
  std::int64_t parts;
};

class OneLaunch final : public NormPasses {
 public:
  OneLaunch(const Geometry& geometry, const Launch<Params>& launch)
      : geometry_(geometry), launch_(launch) {}

  std::string variant() const override { return StrCat(geometry_.side.value, "x", parts.value); }

  bool Run(Stream stream, const NormWork& work) const override {
    if (!AreImagesAligned(work.norm, kVecBytes)) return false;
    if (parts.value > 1) return launch_.TryCooperative(stream, {work, geometry_});
    launch_(stream, {work, geometry_});
    return true;
  }

 private:
  Geometry geometry_;
  Launch<Params> launch_;
};

class Planner {
 public:
  explicit Planner(const ChannelNorm& norm)
      : norm_(norm),
        width_(kVecBytes / SizeOf(norm.dtype)),
        owner_channels_(norm.interleaved ? width_ : 1),
        owners_(norm.channels / owner_channels_),
        terms_((norm.spans_batch ? norm.samples : 1) * norm.pixels * owner_channels_ / width_),
        tensors_((norm.is_gradient ? 2 : 1) + (HasOther(norm) ? 1 : 0)),
        tensor_bytes_(Times(norm.samples, norm.channels, norm.pixels, SizeOf(norm.dtype))) {
    constexpr int kReservedBytes = (1 << 10) + kMaxLocalSets * sizeof(SetRecord<float>);
    const DeviceLimits limits = CurrentDeviceLimits();
    const int room = limits.shared_bytes_per_processor / kResidentBlocks - kReservedBytes;
    slots_ = std::min((room - kExchangeBytes) / kSlotBytes, kMaxSlots);
    places_ = std::int64_t{kResidentBlocks} * limits.processors;
  }

  // By their seconds.
  std::multimap<double, Design> Designs() const {
    // With fewer, too few loads would be in flight.
    constexpr int kLeastSlots = 12;
    std::multimap<double, Design> designs;
    if (!norm_.measures || norm_.dtype == DType::kFloat64 || norm_.output_places.result < 0 ||
        !HasWholePacks(norm_, width_) || slots_ < kLeastSlots || tensor_bytes_ == 0 ||
        Times(norm_.samples, norm_.x_pitch, norm_.pixels) > INT32_MAX / 2)
      return designs;
    const std::int64_t unit = std::lcm(norm_.group, owner_channels_) / owner_channels_;
    const std::int64_t most =
        std::min<std::int64_t>({owners_, kThreads, kMaxColumns / owner_channels_});
    for (std::int64_t side = unit; side <= most; side += unit) {
      if (side != EvenPart(owners_ / unit, side / unit) * unit) continue;
      const std::int64_t least_steps = CeilDiv(terms_, kThreads / side);
      // The most parts with which so many slabs run at a time.
      for (std::int64_t parts = 1; parts <= std::min(places_, least_steps);
           parts = parts == places_ ? parts + 1 : places_ / (places_ / (parts + 1))) {
        if (least_steps <= parts * kMaxSteps)
          designs.emplace(Seconds({side, parts}), Design{side, parts});
      }
    }
    return designs;
  }

  double ThreeLaunchSeconds() const {
    const double again =
        Times(MeasuredTensors() - (norm_.output_places.z_grad >= 0 ? 1 : 0), tensor_bytes_);
    return 10.5e-6 + 1.07 * (LeastBytes() + Rereading(again, 1)) / speeds_.bytes_per_second;
  }

  std::shared_ptr<const NormPasses> Build(const Design& design) const {
    const Geometry geometry = GeometryOf(design);
    const Launch<Params> launch(FunctionFor(norm_), Grid(BlocksOf(design)), kThreads,
                                kExchangeBytes + geometry.depth * tensors_ * kSlotBytes);
    const auto passes = std::make_shared<OneLaunch>(geometry, launch);
    passes->samples = norm_.spans_batch ? 1 : norm_.samples;
    passes->parts = Divisor(design.parts);
    return passes;
  }

 private:
  std::int64_t SlabsOf(const Design& design) const {
    return (norm_.spans_batch ? 1 : norm_.samples) * CeilDiv(owners_, design.side);
  }
  std::int64_t BlocksOf(const Design& design) const {
    return EvenPart(SlabsOf(design), places_ / design.parts) * design.parts;
  }
  std::int64_t StepsOf(const Design& design) const {
    return CeilDiv(terms_, design.parts * (kThreads / design.side));
  }
  std::int64_t DepthOf(const Design& design) const {
    return std::min<std::int64_t>(StepsOf(design), slots_ / tensors_);
  }

  bool SettlesLocally(const Design& design) const {
    return design.parts == 1 && design.side * owner_channels_ <= kMaxLocalSets * norm_.group;
  }

  // In step, all blocks would exchange their sums at once, and leave memory idle. So half of them
  // wait for as long as the others can keep it busy, and then the two take turns.
  int StaggerOf(const Design& design) const {
    constexpr double kExchangeSeconds = 4e-6;
    const std::int64_t rounds = CeilDiv(SlabsOf(design) * design.parts, BlocksOf(design));
    const double loading =
        MeasuredTensors() * tensor_bytes_ / Times(2, rounds) / speeds_.bytes_per_second;
    return rounds > 1
               ? static_cast<int>(std::min(loading, kExchangeSeconds) * speeds_.cycles_per_second)
               : 0;
  }

  double LeastBytes() const {
    const std::array more = {norm_.input_places.residual_out_grad, norm_.output_places.z_grad,
                             norm_.output_places.residual_out};
    return tensor_bytes_ * Times(tensors_ + 1 + std::ssize(more) - std::ranges::count(more, -1));
  }

  // A forward op's z joins only in the second pass.
  int MeasuredTensors() const {
    return tensors_ - (norm_.input_places.z >= 0 && !norm_.is_gradient ? 1 : 0);
  }

  // In bytes of memory. In each round, L2 still holds the end of the first pass.
  static double Rereading(double bytes, double rounds) {
    constexpr double kCachedBytes = 12e6;
    return bytes - std::min(bytes, rounds * kCachedBytes) / 2;
  }

  // The factors were measured on an H100.
  double Seconds(const Design& design) const {
    const std::int64_t blocks = BlocksOf(design);
    const double rounds = Times(CeilDiv(SlabsOf(design) * design.parts, blocks));
    const double steps = Times(StepsOf(design));
    const double again = (1 - Times(DepthOf(design)) / steps) * MeasuredTensors() * tensor_bytes_;
    // Memory gives short runs more slowly, and more so those that split its bursts.
    constexpr std::int64_t kBurstBytes = 64;
    const std::int64_t run = kVecBytes * (norm_.interleaved ? design.side : kThreads / design.side);
    const double waste = !norm_.interleaved       ? 10
                         : design.side == owners_ ? 0
                         : run % kBurstBytes == 0 ? 10
                                                  : 30;
    const double memory = (1.02 + waste / Times(run)) * (LeastBytes() + Rereading(again, rounds)) /
                          speeds_.bytes_per_second;
    const bool is_smooth = norm_.activation != Activation::kIdentity &&
                           norm_.activation != Activation::kRelu &&
                           norm_.activation != Activation::kRelu6;
    const double step_cycles =
        (270.0 + 310 * tensors_ + (is_smooth ? 230 : 0) * (norm_.is_gradient ? 2 : 1)) *
        (blocks > speeds_.processors ? 1.45 : 1);
    const double arithmetic = rounds * steps * step_cycles / speeds_.cycles_per_second;
    const double exchange = (SettlesLocally(design) ? 1.8e-6 : 2.5e-6) +
                            Times(design.side, owner_channels_, 10e-9) +
                            (design.parts > 1 ? 1.7e-6 + Times(design.parts, 5.5e-9) : 0);
    return 2.9e-6 + rounds * exchange + Overlapped(memory, arithmetic);
  }

  Geometry GeometryOf(const Design& design) const {
    const std::int64_t members = kThreads / design.side;
    const std::int64_t columns = design.side * owner_channels_;
    const auto lanes_log2 = [](std::int64_t sums, std::int64_t terms) {
      const std::int64_t lanes = std::min<std::int64_t>(
          {kThreads / sums, static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(terms)),
           kWarpSize});
      return static_cast<int>(std::bit_width<std::uint64_t>(std::max<std::int64_t>(lanes, 1))) - 1;
    };
    return {Divisor(design.side),
            Divisor(members),
            Divisor(CeilDiv(owners_, design.side)),
            static_cast<int>(SlabsOf(design) * design.parts),
            static_cast<int>(terms_),
            static_cast<int>(StepsOf(design)),
            static_cast<int>(DepthOf(design)),
            Divisor(CeilDiv(norm_.pixels, width_)),
            static_cast<int>((norm_.channels - 1) * norm_.pixels),
            static_cast<int>(std::min<std::int64_t>(DepthOf(design), 6 - tensors_)),
            lanes_log2(columns, members),
            lanes_log2(columns / norm_.group, norm_.group),
            lanes_log2(CeilDiv(columns / norm_.group, design.parts), design.parts),
            SettlesLocally(design),
            StaggerOf(design)};
  }

  const ChannelNorm& norm_;
  Speeds speeds_ = Speeds::Current();
  int width_;
  std::int64_t owner_channels_;
  std::int64_t owners_;
  std::int64_t terms_;
  int tensors_;
  double tensor_bytes_;
  int slots_;
  std::int64_t places_;
};

}  // namespace
}  // namespace one_launch

std::multimap<double, std::shared_ptr<const NormPasses>> PlanOneLaunch(const ChannelNorm& norm,
                                                                       std::size_t count) {
  const one_launch::Planner planner(norm);
  std::multimap<double, std::shared_ptr<const NormPasses>> ways;
  for (const auto& [seconds, design] : planner.Designs()) {
    if (ways.size() < count)
      ways.emplace(seconds / planner.ThreeLaunchSeconds(), planner.Build(design));
  }
  return ways;
}

}  // namespace phi::inline v1::gpu
