// A chain of elementwise ops and the sums down its result's columns, as a bias gradient is, in one
// pass over memory.
//
// The space is seen as layers x rows x columns. A thread keeps its columns and walks down the rows,
// and fetches each row while it interprets the one before. If there are several parts, a second
// launch adds them in order.
#include "phi/kernels/gpu/elementwise/chain_machine.cuh"
#include "phi/kernels/gpu/elementwise/entry.cuh"
#include "phi/kernels/gpu/reduce/team.cuh"
#include "phi/kernels/gpu/register.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kOut = kFirstResult;
constexpr int kSum = kFirstResult + 1;
constexpr int kResident = 3;

struct Operand {
  void* data;
  DType dtype;
  std::int64_t column_stride;
  std::int64_t row_stride;
  std::int64_t layer_stride;
};

struct Work {
  ChainProgram program;
  Operand operands[kSpaceOperands];
  int columns;
  /// Of a row.
  Divisor packs;
  /// [parts, layers, columns], or null if one launch does it all.
  double* partials;
  std::int64_t layers;
};

__device__ __forceinline__ void StoreSum(const Work& work, int layer, int column, double sum) {
  const Operand& result = work.operands[kSum];
  const std::int64_t offset = layer * result.layer_stride + column * result.column_stride;
  FloatCodec::Store(
      Place<std::int64_t, FloatCodec::kWidth>{result.data, result.dtype, false, 1, {offset}},
      {static_cast<float>(sum)});
}

/// If it `kIsRegular`, a thread's elements of each operand are one vector or one element.
template <class Codec, bool kIsRegular>
struct SumRows {
  static constexpr int kResidentBlocks = kResident;
  static constexpr int kWidth = Codec::kWidth;

  __device__ static void Run(const Team& team, const TeamLayout& /*layout*/, const Work& work) {
    auto layer = static_cast<int>(team.owner());
    const int column = work.packs.Split(layer) * kWidth;
    const int count = kIsRegular ? kWidth : min(work.columns - column, kWidth);
    const auto locate = [&](const Operand& operand, int row) {
      const std::int64_t offset =
          layer * operand.layer_stride + row * operand.row_stride + column * operand.column_stride;
      if constexpr (kIsRegular) {
        return RegularPlace<kWidth>{operand.data, operand.dtype, operand.column_stride == 0,
                                    offset};
      } else {
        Place<std::int64_t, kWidth> place{operand.data, operand.dtype, false, count};
#pragma unroll
        for (int i = 0; i < kWidth; ++i) place.offsets[i] = offset + i * operand.column_stride;
        return place;
      }
    };
    ChainMachine<kWidth> machine(work.program);
    typename Codec::Raw raw[kMaxChainInputs];
    // A thread has few enough terms that float32 rounds far less than their 16 bits did.
    Pack<std::conditional_t<std::same_as<Codec, FloatCodec>, double, float>, kWidth> own = {};
    auto next = static_cast<int>(team.first());
    // The first turn only fetches.
#pragma unroll 1
    for (int turn = 0; turn <= team.count(); ++turn, next += team.step()) {
#pragma unroll
      for (int i = 0; i < kMaxChainInputs; ++i) {
        if (turn == 0 || i == work.program.inputs) break;
        machine.SetInput(i, Codec::Decode(raw[i], work.operands[i].dtype));
      }
#pragma unroll
      for (int i = 0; i < kMaxChainInputs; ++i) {
        if (turn == team.count() || i == work.program.inputs) break;
        raw[i] = Codec::Fetch(locate(work.operands[i], next));
      }
      if (turn == 0) continue;
      const auto& values = machine.Run();
      if (work.operands[kOut].data != nullptr)
        Codec::Store(locate(work.operands[kOut], next - team.step()), values);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) own[i] += values[i];
    }
    Pack<double, kWidth> sums;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) sums[i] = own[i];
    sums = team.CombineEach(sums, std::plus());
    const std::int64_t first = (team.part() * work.layers + layer) * work.columns + column;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (!team.leads() || i >= count) break;
      if (work.partials != nullptr) {
        work.partials[first + i] = sums[i];
      } else {
        StoreSum(work, layer, column + i, sums[i]);
      }
    }
  }
};

/// An owner is an element of the sum.
struct SumParts {
  __device__ static void Run(const Team& team, const TeamLayout& layout, const Work& work) {
    double sum = 0;
    team.ForEach([&](std::int64_t at) { return work.partials[at]; },
                 [&](std::int64_t /*at*/, double more) { sum += more; }, team.owner(),
                 layout.owners);
    sum = team.Combine(sum, std::plus());
    const auto owner = static_cast<int>(team.owner());
    if (team.leads()) StoreSum(work, owner / work.columns, owner % work.columns, sum);
  }
};

class SummedChain final : public Kernel {
 public:
  template <class Codec>
  SummedChain(const IterationSpace& space, const ChainProgram& program, Codec /*codec*/)
      : work_{program} {
    const SpaceDim& columns = space.dims[0];
    const SpaceDim& rows = space.dims[1];
    const SpaceDim& layers = space.dims[2];
    bool is_regular = columns.size % Codec::kWidth == 0;
    for (int i = 0; i < kSpaceOperands; ++i) {
      const Operand& operand = work_.operands[i] = {
          nullptr, space.operands[i].dtype, columns.strides[i], rows.strides[i], layers.strides[i]};
      is_regular &= i == kSum || operand.column_stride == 0 ||
                    (operand.column_stride == 1 &&
                     (operand.row_stride | operand.layer_stride) % Codec::kWidth == 0);
    }
    work_.columns = static_cast<int>(columns.size);
    work_.packs = Divisor(CeilDiv(columns.size, Codec::kWidth));
    work_.layers = layers.size;
    const TeamLayout layout(layers.size * work_.packs.value, rows.size,
                            TeamLayout::Adjacent::kOwners,
                            /*may_cut=*/true, kResident);
    const int shared_bytes = kTeamBlockThreads * program.SharedBytesOfThread(Codec::kWidth);
    general_ = {SumRows<Codec, false>(), layout, shared_bytes};
    if (is_regular) regular_.emplace(SumRows<Codec, true>(), layout, shared_bytes);
    if (layout.parts == 1 && space.SizeOf(kSum) == layers.size * columns.size) return;
    const std::int64_t partials = layout.parts * layers.size * columns.size;
    const std::int64_t results = space.SizeOf(kSum);
    finish_.emplace(SumParts(), TeamLayout(results, partials / results,
                                           TeamLayout::Adjacent::kTerms, /*may_cut=*/false));
    workspace_bytes_ = partials * sizeof(double);
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void Run(const KernelArgs& args) const override {
    Work work = work_;
    work.partials = finish_ ? static_cast<double*>(args.workspace) : nullptr;
    bool is_regular = regular_.has_value();
    for (int i = 0; i < kSpaceOperands; ++i) {
      Operand& operand = work.operands[i];
      operand.data = const_cast<void*>(PointerOf(args, i));
      is_regular &= i == kSum || operand.column_stride == 0 || IsAligned(operand.data, kVecBytes);
    }
    (is_regular ? *regular_ : general_)(args.context.stream(), work);
    if (finish_) (*finish_)(args.context.stream(), work);
  }

 private:
  Work work_;
  TeamLaunch<Work> general_;
  std::optional<TeamLaunch<Work>> regular_;
  std::optional<TeamLaunch<Work>> finish_;
  std::size_t workspace_bytes_ = 0;
};

Offer Prepare(const Problem& problem, Context& /*context*/) {
  constexpr unsigned kEveryInput = (1U << kMaxChainInputs) - 1;
  constexpr std::int64_t kMostIndex = INT32_MAX / 2;
  const auto is_full = [](const TensorMeta& x) {
    return x.is_tensor() && NumElements(x.shape) > 0;
  };
  if (!std::ranges::all_of(problem.inputs, is_full) || !is_full(problem.outputs[1]))
    return Offer::Decline("it takes only tensors that have elements, and always gives the sum");
  IterationSpace space =
      MakeIterationSpace(problem, {.op = "summed_chain", .read_masks = {kEveryInput, kEveryInput}});
  std::vector<SpaceDim>& dims = space.dims;
  if (dims.size() < 3) dims.resize(3);
  if (dims[1].strides[kSum] != 0) std::swap(dims[1], dims[2]);
  if (dims.size() > 3 || dims[0].strides[kSum] == 0 || dims[1].strides[kSum] != 0 ||
      std::max(dims[1].size, dims[0].size * dims[2].size) > kMostIndex)
    return Offer::Decline("it sums down the columns of a batch of matrices");
  const ChainProgram program(
      ParseChain(problem.attributes.at("expression").name(), problem.inputs.size()),
      static_cast<int>(problem.inputs.size()));
  const auto kernel = IsAllHalves(space) && program.may_be_wide()
                          ? std::make_shared<SummedChain>(space, program, HalfCodec<>())
                          : std::make_shared<SummedChain>(space, program, FloatCodec());
  return kernel->workspace_bytes() <= problem.workspace_limit
             ? Offer::Accept(kernel)
             : Offer::Decline("its partial sums outgrow the workspace");
}

}  // namespace

void RegisterSummedChainKernels(Registry& registry) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kBFloat16})
    registry.AddCandidate({"summed_chain", Backend::kGpu, dtype},
                          {"teams", Prepare, /*priority=*/1});
}

}  // namespace phi::inline v1::gpu
