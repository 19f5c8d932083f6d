#include "phi/kernels/gpu/elementwise/map_reduce.h"

#include <bit>
#include <optional>

#include "phi/core/arithmetic.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kWarpBits = 5;
constexpr int kBlockBits = std::countr_zero<unsigned>(kMapReduceThreads);
// Enough blocks for the last of them to be a small part of the work.
constexpr std::int64_t kBlocksPerProcessor = 24;

int BitsFor(std::int64_t count) {
  return static_cast<int>(std::bit_width<std::uint64_t>(count - 1));
}

std::int64_t Volume(const std::vector<SpaceDim>& dims) {
  std::int64_t count = 1;
  for (const SpaceDim& dim : dims) count *= dim.size;
  return count;
}

bool SumsAll(const std::vector<SpaceDim>& dims, int result) {
  return std::ranges::all_of(dims, [&](const SpaceDim& dim) { return dim.strides[result] == 0; });
}

std::vector<int> ResultsOf(const IterationSpace& space) {
  std::vector<int> results;
  for (int result = kFirstResult; result < kSpaceOperands; ++result) {
    if (space.operands[result].is_tensor()) results.push_back(result);
  }
  return results;
}

// A space's dims as columns, rows and layers.
struct Arrangement {
  SpaceDim cols;
  std::vector<SpaceDim> rows;
  std::vector<SpaceDim> layers;

  // The rows are what one output sums, preferably one that has no other way to be summed.
  explicit Arrangement(const IterationSpace& space) {
    if (space.dims.empty()) return;
    cols = space.dims[0];
    const std::vector<SpaceDim> others(space.dims.begin() + 1, space.dims.end());
    std::vector<int> results = ResultsOf(space);
    std::stable_partition(results.begin(), results.end(),
                          [&](int result) { return cols.strides[result] != 0; });
    const auto leader = std::ranges::find_if(results, [&](int result) {
      return std::ranges::any_of(others,
                                 [&](const SpaceDim& dim) { return dim.strides[result] == 0; });
    });
    for (const SpaceDim& dim : others)
      (leader == results.end() || dim.strides[*leader] == 0 ? rows : layers).push_back(dim);
  }

  bool SumsCols(int result) const { return cols.size > 1 && cols.strides[result] == 0; }
  bool SumsRows(int result) const { return !rows.empty() && SumsAll(rows, result); }
};

// Where an operand of a launch lies: in the workspace, or else at one of the run's pointers.
struct Source {
  SpaceOperand operand;
  int pointer = 0;
  std::optional<std::int64_t> workspace_offset = {};
};

using Sources = std::array<Source, kSpaceOperands>;

struct Pass {
  MapReduceParams params;
  Sources sources;
  int width;
  Launch<MapReduceParams> launch;
  std::optional<Launch<MapReduceParams>> regular = {};
};

class MapReducePlanner {
 public:
  explicit MapReducePlanner(bool may_split) : may_split_(may_split) {}

  std::vector<Pass>& passes() { return passes_; }
  std::size_t workspace_bytes() const { return workspace_.size(); }

  // Outputs that are not summed come last, since they may overwrite an input.
  void AddOp(const IterationSpace& space, const Recipe& recipe, MapReduceFunction function) {
    Sources sources;
    for (int operand = 0; operand < kSpaceOperands; ++operand)
      sources[operand] = {space.operands[operand], operand};
    const Arrangement arrangement(space);
    std::vector<int> together;
    for (const int result : ResultsOf(space)) {
      if (!space.IsSummed(result) ||
          (may_split_ && (arrangement.SumsCols(result) || arrangement.SumsRows(result)))) {
        together.push_back(result);
      } else {
        AddPass(space.Only({result}, recipe), sources, function);
      }
    }
    if (!together.empty()) AddPass(space.Only(together, recipe), sources, function);
  }

 private:
  void AddPass(IterationSpace space, Sources sources, MapReduceFunction function) {
    if (!may_split_) KeepColumns(space);
    const Arrangement arrangement(space);
    MapReduceParams params{};
    const std::int64_t blocks = ShapeBlocks(space, arrangement, function.width, params);

    std::vector<std::pair<IterationSpace, Sources>> unfinished;
    int next_term = 0;
    bool is_regular = function.regular != nullptr && arrangement.rows.size() <= 1 &&
                      params.cols % function.width == 0 && params.strip_rows < INT32_MAX / 2;
    for (int index = 0; index < kSpaceOperands; ++index) {
      if (space.operands[index].kind == SpaceOperand::Kind::kUnused) continue;
      MapReduceOperand& operand = params.operands[index];
      operand.sums_cols = index >= kFirstResult && arrangement.SumsCols(index);
      operand.sums_rows = index >= kFirstResult && arrangement.SumsRows(index);
      std::vector<SpaceDim> dims = WrittenDims(arrangement, operand, params, function.width);
      if (index >= kFirstResult && std::ranges::any_of(dims, [&](const SpaceDim& dim) {
            return dim.size > 1 && dim.strides[index] == 0;
          })) {
        unfinished.push_back(Divert(index, dims, sources[index]));
      }
      operand.dtype = sources[index].operand.dtype;
      operand.col_stride = dims[0].strides[index];
      const std::int64_t row_stride = dims.size() > 1 ? dims[1].strides[index] : 0;
      operand.row_stride = static_cast<int>(row_stride);
      const bool is_sum = operand.sums_rows || operand.sums_cols;
      is_regular &= operand.row_stride == row_stride && space.operands[index].is_tensor() &&
                    (is_sum || operand.dtype == function.regular_dtype);
      operand.SetIndexing(std::span(dims).subspan(1), index, params.terms, next_term);
      const bool aligned = std::all_of(dims.begin() + 1, dims.end(), [&](const SpaceDim& dim) {
        return dim.size == 1 || dim.strides[index] % function.width == 0;
      });
      operand.mode = operand.col_stride == 1 && aligned ? MapReduceOperand::kVector
                                                        : MapReduceOperand::kStrided;
      if (!space.operands[index].is_tensor()) operand.mode = MapReduceOperand::kConstant;
    }
    passes_.push_back(
        {params, sources, function.width, {function.function, Grid(blocks), kMapReduceThreads}});
    if (is_regular)
      passes_.back().regular.emplace(function.regular, Grid(blocks), kMapReduceThreads);
    for (const auto& [rest, rest_sources] : unfinished)
      AddPass(rest, rest_sources, SumFunction(rest.operands[0].dtype));
  }

  // Without a workspace, one block has to see all of a sum, and it can only do so down its rows.
  static void KeepColumns(IterationSpace& space) {
    const int result = ResultsOf(space).front();
    const auto kept = std::ranges::find_if(
        space.dims, [&](const SpaceDim& dim) { return dim.strides[result] != 0; });
    if (kept == space.dims.end()) {
      space.dims.insert(space.dims.begin(), SpaceDim{});
    } else {
      std::rotate(space.dims.begin(), kept, kept + 1);
    }
  }

  // Returns the number of blocks.
  std::int64_t ShapeBlocks(const IterationSpace& space, const Arrangement& arrangement, int width,
                           MapReduceParams& params) const {
    params.cols = arrangement.cols.size;
    params.rows = Volume(arrangement.rows);
    params.layers = Volume(arrangement.layers);
    const int wanted_col_bits = BitsFor(CeilDiv(params.cols, width));
    params.row_bits = std::min(BitsFor(CeilDiv(params.rows, 4)),
                               kBlockBits - std::min(wanted_col_bits, kWarpBits));
    params.col_bits = std::min(wanted_col_bits, kBlockBits - params.row_bits);
    const std::int64_t col_blocks =
        Grid(CeilDiv(params.cols, std::int64_t{width} << params.col_bits)).x;
    const std::int64_t layer_blocks =
        CeilDiv(params.layers, kMapReduceThreads >> (params.col_bits + params.row_bits));

    const bool sums_rows = std::ranges::any_of(
        ResultsOf(space), [&](int result) { return arrangement.SumsRows(result); });
    const std::int64_t row_threads = std::int64_t{1} << params.row_bits;
    // Short strips would leave about as many partial sums as there were elements.
    const std::int64_t most =
        sums_rows && !may_split_ ? 1 : CeilDiv(params.rows, row_threads * (sums_rows ? 16 : 4));
    const std::int64_t wanted =
        CeilDiv(CurrentDeviceLimits().processors * kBlocksPerProcessor, col_blocks * layer_blocks);
    params.strip_rows =
        RoundUp(CeilDiv(params.rows, std::min(wanted, most)), row_threads * kMapReduceBatch);
    params.strips = Divisor(CeilDiv(params.rows, params.strip_rows));
    params.col_blocks = Divisor(col_blocks);
    return col_blocks * params.strips.value * layer_blocks;
  }

  // The dims that an operand has in a launch: what it sums shrinks to warps or to strips.
  static std::vector<SpaceDim> WrittenDims(const Arrangement& arrangement,
                                           const MapReduceOperand& operand,
                                           const MapReduceParams& params, int width) {
    std::vector<SpaceDim> dims = {arrangement.cols};
    if (operand.sums_cols) dims[0].size = CeilDiv(params.cols, std::int64_t{width} << kWarpBits);
    if (operand.sums_rows) {
      dims.push_back({params.strips.value});
    } else {
      dims.insert(dims.end(), arrangement.rows.begin(), arrangement.rows.end());
    }
    dims.insert(dims.end(), arrangement.layers.begin(), arrangement.layers.end());
    return dims;
  }

  // Sends an output to the workspace, and returns the sum that then remains to be done.
  std::pair<IterationSpace, Sources> Divert(int result, std::vector<SpaceDim>& dims,
                                            Source& source) {
    IterationSpace rest;
    std::int64_t count = 1;
    for (SpaceDim& dim : dims) {
      SpaceDim& summed = rest.dims.emplace_back(SpaceDim{dim.size});
      summed.strides[kFirstResult] = std::exchange(dim.strides[result], count);
      summed.strides[0] = count;
      count *= dim.size;
    }
    rest.MergeDims();
    Sources sources;
    sources[kFirstResult] = source;
    source.operand.dtype = ComputeDType(source.operand.dtype);
    source.workspace_offset = workspace_.Reserve(count * SizeOf(source.operand.dtype));
    sources[0] = source;
    for (const int operand : {0, kFirstResult}) rest.operands[operand] = sources[operand].operand;
    return {rest, sources};
  }

  bool may_split_;
  std::vector<Pass> passes_;
  WorkspaceLayout workspace_;
};

class MapReduceKernel final : public Kernel {
 public:
  explicit MapReduceKernel(MapReducePlanner planner)
      : passes_(std::move(planner.passes())), workspace_bytes_(planner.workspace_bytes()) {}

  void Run(const KernelArgs& args) const override {
    for (const Pass& pass : passes_) {
      MapReduceParams params = pass.params;
      bool regular = pass.regular.has_value();
      for (int index = 0; index < kSpaceOperands; ++index) {
        MapReduceOperand& operand = params.operands[index];
        if (operand.mode == MapReduceOperand::kUnused) continue;
        const Source& source = pass.sources[index];
        const void* pointer = source.workspace_offset
                                  ? Advance(args.workspace, *source.workspace_offset)
                                  : PointerOf(args, source.pointer);
        operand.Bind(source.operand, pointer, 0, pass.width);
        regular &= operand.sums_rows || operand.sums_cols || operand.IsRegular(operand.col_stride);
      }
      (regular ? *pass.regular : pass.launch)(args.context.stream(), params);
    }
  }
  std::size_t workspace_bytes() const override { return workspace_bytes_; }

 private:
  std::vector<Pass> passes_;
  std::size_t workspace_bytes_;
};

}  // namespace

std::shared_ptr<const Kernel> MakeMapReduceKernel(const IterationSpace& space, const Recipe& recipe,
                                                  MapReduceFunction function,
                                                  std::size_t workspace_limit) {
  const auto plan = [&](bool may_split) {
    MapReducePlanner planner(may_split);
    planner.AddOp(space, recipe, function);
    return std::make_shared<MapReduceKernel>(std::move(planner));
  };
  const auto kernel = plan(true);
  return kernel->workspace_bytes() <= workspace_limit ? kernel : plan(false);
}

}  // namespace phi::inline v1::gpu
