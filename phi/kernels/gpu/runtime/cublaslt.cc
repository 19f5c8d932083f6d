#include "phi/kernels/gpu/runtime/cublaslt.h"

#include <cublasLt.h>

#include <cmath>
#include <numeric>

#include "phi/core/arithmetic.h"
#include "phi/core/cuda/status.h"
#include "phi/kernels/gpu/arch/sizes.h"
#include "phi/kernels/gpu/runtime/cublaslt_estimate.h"
#include "phi/kernels/gpu/runtime/library_handle.h"
#include "phi/kernels/gpu/runtime/shared_library.h"

namespace phi::inline v1::gpu {
namespace {

constexpr int kAlgorithmsToWeigh = 8;
constexpr std::size_t kMaxWorkspace = 32 << 20;

struct Library : SharedLibrary {
  Library() : SharedLibrary(StrCat("libcublasLt.so.", CUBLAS_VER_MAJOR)) {
    Find(status_string, "cublasLtGetStatusString");
    Find(create, "cublasLtCreate");
    Find(init_layout, "cublasLtMatrixLayoutInit_internal");
    Find(set_layout, "cublasLtMatrixLayoutSetAttribute");
    Find(init_operation, "cublasLtMatmulDescInit_internal");
    Find(set_operation, "cublasLtMatmulDescSetAttribute");
    Find(init_preference, "cublasLtMatmulPreferenceInit_internal");
    Find(set_preference, "cublasLtMatmulPreferenceSetAttribute");
    Find(heuristic, "cublasLtMatmulAlgoGetHeuristic");
    Find(get_algorithm, "cublasLtMatmulAlgoConfigGetAttribute");
    Find(matmul, "cublasLtMatmul");
  }

  decltype(&cublasLtGetStatusString) status_string{};
  decltype(&cublasLtCreate) create{};
  decltype(&cublasLtMatrixLayoutInit_internal) init_layout{};
  decltype(&cublasLtMatrixLayoutSetAttribute) set_layout{};
  decltype(&cublasLtMatmulDescInit_internal) init_operation{};
  decltype(&cublasLtMatmulDescSetAttribute) set_operation{};
  decltype(&cublasLtMatmulPreferenceInit_internal) init_preference{};
  decltype(&cublasLtMatmulPreferenceSetAttribute) set_preference{};
  decltype(&cublasLtMatmulAlgoGetHeuristic) heuristic{};
  decltype(&cublasLtMatmulAlgoConfigGetAttribute) get_algorithm{};
  decltype(&cublasLtMatmul) matmul{};
};

const Library& Blas() {
  static const Library* const kLibrary = new Library;
  return *kLibrary;
}

void Check(cublasStatus_t status, const char* action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw DeviceError(StrCat("cuBLASLt failed to ", action, ": ", Blas().status_string(status)));
}

cublasLtHandle_t CreateHandle() {
  cublasLtHandle_t handle = nullptr;
  Check(Blas().create(&handle), "create a handle");
  return handle;
}

template <class Setter, class Object, class Name, class Value>
void Set(Setter setter, Object& object, Name name, const Value& value) {
  Check(setter(&object, name, &value, sizeof(value)), "set an attribute");
}

cudaDataType DataTypeOf(DType dtype) {
  if (dtype == DType::kFloat16) return CUDA_R_16F;
  if (dtype == DType::kBFloat16) return CUDA_R_16BF;
  return dtype == DType::kFloat32 ? CUDA_R_32F : CUDA_R_64F;
}

// Whether a matrix can be read as cuBLASLt's own kind, with neighbouring rows side by side.
bool IsColumnMajor(const MatrixStrides& strides, std::int64_t rows, std::int64_t columns) {
  return (rows == 1 || strides.row == 1) && (columns == 1 || strides.column >= rows) &&
         !(rows == 1 && strides.column == 1 && columns > 1);
}

// The product as cuBLASLt sees it. Its result is column-major, so ours may be the transpose.
struct Description {
  Description(GemmProblem problem, bool allow_tf32)
      : is_double(problem.dtype == DType::kFloat64),
        is_transposed(!IsColumnMajor(problem.c, problem.rows, problem.columns)) {
    if (is_transposed) {
      std::swap(problem.rows, problem.columns);
      std::swap(problem.a, problem.b);
      for (MatrixStrides* strides : {&problem.a, &problem.b, &problem.c})
        std::swap(strides->row, strides->column);
    }
    column_major = problem;
    const cublasComputeType_t compute = is_double ? CUBLAS_COMPUTE_64F
                                        : allow_tf32 && problem.dtype == DType::kFloat32
                                            ? CUBLAS_COMPUTE_32F_FAST_TF32
                                            : CUBLAS_COMPUTE_32F;
    Check(Blas().init_operation(&operation, sizeof(operation), compute,
                                is_double ? CUDA_R_64F : CUDA_R_32F),
          "describe a product");
    Set(Blas().set_operation, operation, CUBLASLT_MATMUL_DESC_TRANSA,
        Describe(problem, problem.a, problem.rows, problem.depth, a));
    Set(Blas().set_operation, operation, CUBLASLT_MATMUL_DESC_TRANSB,
        Describe(problem, problem.b, problem.depth, problem.columns, b));
    if (problem.epilogue.has_bias) {
      Set(Blas().set_operation, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      if (problem.alignment > SizeOf(problem.dtype))
        bias_bytes = problem.rows * SizeOf(problem.dtype);
    }
    if (problem.keeps_sums) problem.dtype = ComputeDType(problem.dtype);
    Describe(problem, problem.c, problem.rows, problem.columns, c);
  }

  static cublasOperation_t Describe(const GemmProblem& problem, MatrixStrides strides,
                                    std::int64_t rows, std::int64_t columns,
                                    cublasLtMatrixLayoutOpaque_t& layout) {
    const bool as_it_is = IsColumnMajor(strides, rows, columns);
    if (!as_it_is) {
      std::swap(rows, columns);
      std::swap(strides.row, strides.column);
    }
    Check(Blas().init_layout(&layout, sizeof(layout), DataTypeOf(problem.dtype), rows, columns,
                             columns == 1 ? rows : strides.column),
          "describe a matrix");
    Set(Blas().set_layout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
        static_cast<std::int32_t>(problem.batch));
    Set(Blas().set_layout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, strides.batch);
    return as_it_is ? CUBLAS_OP_N : CUBLAS_OP_T;
  }

  std::size_t bias_room() const { return RoundUp(bias_bytes, WorkspaceLayout::kAlignment); }

  bool is_double;
  bool is_transposed;
  GemmProblem column_major = {};
  /// Of a bias that the algorithm may read in vectors, so that a misaligned one must be copied.
  std::int64_t bias_bytes = 0;
  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t a{};
  cublasLtMatrixLayoutOpaque_t b{};
  cublasLtMatrixLayoutOpaque_t c{};
};

class BlasGemm final : public Gemm {
 public:
  BlasGemm(std::shared_ptr<Description> description, const cublasLtMatmulHeuristicResult_t& choice,
           int rank)
      : description_(std::move(description)), choice_(choice), rank_(rank) {}

  void Run(Context& context, const void* a, const void* b, void* c, const Epilogue& epilogue,
           void* workspace) const override {
    static constexpr std::array<float, 2> kFloats = {0, 1};
    static constexpr std::array<double, 2> kDoubles = {0, 1};
    Description& d = *description_;
    const auto stream = static_cast<cudaStream_t>(context.stream());
    const auto factor = [&](int i) -> const void* {
      return d.is_double ? static_cast<const void*>(&kDoubles[i]) : &kFloats[i];
    };
    if (d.is_transposed) std::swap(a, b);
    cublasLtMatmulDescOpaque_t operation = d.operation;
    if (const void* bias = epilogue.bias; epilogue.has_bias) {
      if (d.bias_bytes > 0 && !IsAligned(bias, kVecBytes)) {
        cuda::Check(
            cudaMemcpyAsync(workspace, bias, d.bias_bytes, cudaMemcpyDeviceToDevice, stream),
            "copy a bias");
        bias = workspace;
      }
      Set(Blas().set_operation, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    }
    const BorrowedHandle handle(CreateHandle);
    Check(Blas().matmul(handle.get(), &operation, factor(1), a, &d.a, b, &d.b,
                        factor(epilogue.has_residual ? 1 : 0),
                        epilogue.has_residual ? epilogue.residual : c, &d.c, c, &d.c, &choice_.algo,
                        choice_.workspaceSize > 0 ? Advance(workspace, d.bias_room()) : nullptr,
                        choice_.workspaceSize, stream),
          "multiply matrices");
  }

  std::size_t workspace_bytes() const override {
    return description_->bias_room() + choice_.workspaceSize;
  }
  std::string variant() const override { return StrCat("cublaslt#", rank_); }

 private:
  std::shared_ptr<Description> description_;
  cublasLtMatmulHeuristicResult_t choice_;
  int rank_;
};

cublasLtMatmulPreferenceOpaque_t PreferenceFor(const GemmProblem& problem,
                                               std::size_t workspace_limit) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  Check(Blas().init_preference(&preference, sizeof(preference)), "describe a product");
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    Set(Blas().set_preference, preference, name, value);
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
      std::uint64_t{std::min(workspace_limit, kMaxWorkspace)});
  // The other schemes round partial sums to the result's dtype, or add them in any order.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  std::int64_t alignment = problem.alignment;
  for (const MatrixStrides& strides : {problem.a, problem.b, problem.c}) {
    if (problem.batch > 1) alignment = std::gcd(alignment, strides.batch * SizeOf(problem.dtype));
  }
  for (const auto name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    set(name, static_cast<std::uint32_t>(alignment));
  return preference;
}

using Choice = cublasLtMatmulHeuristicResult_t;

// Nothing unless it is one of the library's kernels for Hopper, which alone have clusters.
std::optional<GemmTiling> TilingOf(const Choice& choice) {
  struct Shape {
    std::uint32_t id;
    int rows;
    int columns;
  };
#include "cublaslt_shapes.inc"
  const auto get = [&](cublasLtMatmulAlgoConfigAttributes_t name, auto value) {
    std::size_t written = 0;
    Check(Blas().get_algorithm(&choice.algo, name, &value, sizeof(value), &written),
          "describe an algorithm");
    return value;
  };
  const Shape* tile =
      std::ranges::find(kTiles, get(CUBLASLT_ALGO_CONFIG_TILE_ID, std::uint32_t{}), &Shape::id);
  const Shape* cluster = std::ranges::find(
      kClusters, get(CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, std::uint16_t{}), &Shape::id);
  if (tile == std::end(kTiles) || cluster == std::end(kClusters)) return std::nullopt;
  return GemmTiling{{tile->rows, tile->columns},
                    {cluster->rows, cluster->columns},
                    std::max(get(CUBLASLT_ALGO_CONFIG_SPLITK_NUM, std::int32_t{}), 1)};
}

// The library's first choice is often a tenth slower than a later one, and at times twice as slow.
// Returns the place of the one to take, and its seconds, if there are estimates to go by.
std::optional<std::pair<int, double>> FastestOf(const GemmProblem& problem,
                                                std::span<const Choice> choices) {
  // So much faster must a later choice seem.
  constexpr double kMargin = 1.05;
  if (!HasTiledEstimate(problem) || !TilingOf(choices[0])) return std::nullopt;
  std::pair<int, double> best = {0, INFINITY};
  for (int i = 0; i < std::ssize(choices); ++i) {
    const std::optional<GemmTiling> tiling = TilingOf(choices[i]);
    const double seconds = tiling ? TiledSeconds(problem, *tiling) : INFINITY;
    if (seconds * (best.first == 0 ? kMargin : 1) < best.second) best = {i, seconds};
  }
  return best;
}

// cuBLAS 13.1 is reported to give wrong results once a leading dimension reaches 2^31 bytes.
bool IsTooLarge(const GemmProblem& problem) {
  const std::int64_t leading = std::max({problem.a.row, problem.a.column, problem.b.row,
                                         problem.b.column, problem.c.row, problem.c.column});
  return std::max({leading * SizeOf(problem.dtype), problem.batch, problem.rows, problem.columns,
                   problem.depth}) > INT32_MAX;
}

}  // namespace

BasicOffer<Gemm> OfferGemm(const GemmProblem& problem, Context& context,
                           std::size_t workspace_limit, bool tuning) {
  if (IsTooLarge(problem)) return BasicOffer<Gemm>::Decline("a matrix is too large for cuBLASLt");
  const cuda::RelaxedCapture relaxed;
  if (!Blas().failure().empty()) return BasicOffer<Gemm>::Decline(Blas().failure());
  const auto description = std::make_shared<Description>(problem, context.options().allow_tf32);
  Description& d = *description;
  if (!IsGemmEpilogue(problem.epilogue) || (problem.epilogue.has_bias && !d.is_transposed) ||
      d.bias_room() > workspace_limit)
    return BasicOffer<Gemm>::Decline("cuBLASLt cannot apply the epilogue");
  cublasLtMatmulPreferenceOpaque_t preference =
      PreferenceFor(problem, workspace_limit - d.bias_room());
  std::array<Choice, kAlgorithmsToWeigh> choices{};
  int count = 0;
  if (Blas().heuristic(BorrowedHandle(CreateHandle).get(), &d.operation, &d.a, &d.b, &d.c, &d.c,
                       &preference, tuning || HasTiledEstimate(problem) ? kAlgorithmsToWeigh : 1,
                       choices.data(), &count) != CUBLAS_STATUS_SUCCESS ||
      count == 0)
    return BasicOffer<Gemm>::Decline("cuBLASLt has no algorithm for the product");
  const auto make = [&](int i) {
    return std::make_shared<BlasGemm>(description, choices[i], i + 1);
  };
  const auto [best, seconds] =
      FastestOf(d.column_major, std::span(choices).first(count))
          .value_or(std::pair(0, LibrarySeconds(problem, context.options().allow_tf32)));
  auto offer = BasicOffer<Gemm>::Accept(make(best), {seconds});
  for (int i = 0; tuning && i < count; ++i) {
    if (i != best) offer.kernels.push_back(make(i));
  }
  return offer;
}

}  // namespace phi::inline v1::gpu
