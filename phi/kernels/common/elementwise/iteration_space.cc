#include "phi/kernels/common/elementwise/iteration_space.h"

#include <cstdlib>
#include <cstring>

#include "phi/core/text.h"
#include "phi/infermeta/broadcast.h"
#include "phi/infermeta/elementwise.h"
#include "phi/kernels/common/elementwise/host_scalars.h"

namespace phi::inline v1 {
namespace {

using Kind = SpaceOperand::Kind;

// Orders dims by the strides of the first operand that steps along both, trying outputs first.
void SortDims(IterationSpace& space) {
  const auto is_inside = [](const SpaceDim& a, const SpaceDim& b) {
    for (int i = 0; i < kSpaceOperands; ++i) {
      const int operand = (kFirstResult + i) % kSpaceOperands;
      if (a.strides[operand] != 0 && b.strides[operand] != 0)
        return std::abs(a.strides[operand]) < std::abs(b.strides[operand]);
    }
    return false;
  };
  // An insertion sort, since operands that disagree make this no strict weak order.
  std::vector<SpaceDim>& dims = space.dims;
  for (std::size_t next = 1; next < dims.size(); ++next) {
    for (std::size_t i = next; i > 0 && is_inside(dims[i], dims[i - 1]); --i)
      std::swap(dims[i], dims[i - 1]);
  }
}

// Gives `tensor` the shape `shape`, which differs from its own only by dims of size 1.
void Reshape(TensorMeta& tensor, const Dims& shape) {
  Dims strides;
  int own = 0;
  for (const std::int64_t size : shape) {
    while (size != 1 && tensor.shape[own] == 1) ++own;
    strides.push_back(size == 1 ? 0 : tensor.strides[own++]);
  }
  tensor.shape = shape;
  tensor.strides = strides;
}

// A cast of out_grad; x only gives the dtype.
class CastGradKernel final : public Kernel {
 public:
  explicit CastGradKernel(std::shared_ptr<const Kernel> cast) : cast_(std::move(cast)) {}

  void Run(const KernelArgs& args) const override {
    cast_->Run({args.context, args.inputs.subspan(1), args.outputs, args.workspace});
  }

 private:
  std::shared_ptr<const Kernel> cast_;
};

}  // namespace

ElementBytes Encode(const Scalar& value, DType dtype) {
  ElementBytes element{};
  VisitDType(dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    std::int64_t integer = value.integer();
    if constexpr (std::integral<T> && !std::same_as<T, bool>) {
      integer = std::clamp<std::int64_t>(integer, std::numeric_limits<T>::min(),
                                         std::numeric_limits<T>::max());
    }
    const T converted = KindOf(value.dtype()) <= DTypeKind::kInteger
                            ? Convert<T>(integer)
                            : Convert<T>(Complex<double>{value.real(), value.imag()});
    std::memcpy(element.bytes.data(), &converted, sizeof(T));
  });
  return element;
}

std::int64_t IterationSpace::size() const {
  std::int64_t count = 1;
  for (const SpaceDim& dim : dims) count *= dim.size;
  return count;
}

std::int64_t IterationSpace::SizeOf(int operand) const {
  std::int64_t count = 1;
  for (const SpaceDim& dim : dims) count *= dim.strides[operand] != 0 ? dim.size : 1;
  return count;
}

int IterationSpace::TransposedDim() const {
  for (int dim = 1; dim < std::ssize(dims); ++dim) {
    for (int operand = 0; operand < kSpaceOperands; ++operand) {
      if (dims[dim].strides[operand] == 1 && std::abs(dims[0].strides[operand]) > 1) return dim;
    }
  }
  return 0;
}

IterationSpace IterationSpace::Only(const std::vector<int>& results, const Recipe& recipe) const {
  unsigned used = 0;
  for (const int result : results) used |= 1U << result | recipe.read_masks[result - kFirstResult];
  IterationSpace space = *this;
  for (int operand = 0; operand < kSpaceOperands; ++operand) {
    if ((used >> operand & 1U) != 0) continue;
    space.operands[operand].kind = Kind::kUnused;
    for (SpaceDim& dim : space.dims) dim.strides[operand] = 0;
  }
  SortDims(space);
  space.MergeDims();
  return space;
}

void IterationSpace::MergeDims() {
  std::vector<SpaceDim> merged;
  for (const SpaceDim& dim : dims) {
    if (dim.size == 1) continue;
    const auto continues = [&](std::int64_t outer, std::int64_t inner) {
      return outer == inner * merged.back().size;
    };
    if (!merged.empty() && std::ranges::equal(dim.strides, merged.back().strides, continues)) {
      merged.back().size *= dim.size;
    } else {
      merged.push_back(dim);
    }
  }
  dims = std::move(merged);
}

IterationSpace MakeIterationSpace(const Problem& problem, const Recipe& recipe) {
  const DType compute = ComputeDType(problem.dtype);
  // The outputs join in, since a scalar that is cast has no shape of its own.
  std::vector<TensorMeta> tensors = problem.inputs;
  tensors.insert(tensors.end(), problem.outputs.begin(), problem.outputs.end());
  if (recipe.places_slopes) {
    const Dims shape = SlopeShape(tensors[0], problem.attributes);
    Reshape(tensors[1], shape);
    if (problem.outputs.size() > 1 && tensors.back().is_tensor()) Reshape(tensors.back(), shape);
  }
  const Broadcast broadcast = BroadcastOperands(tensors, BroadcastAxis(problem.attributes));

  IterationSpace space;
  const int rank = broadcast.shape.size();
  for (int dim = rank - 1; dim >= 0; --dim) space.dims.push_back({broadcast.shape[dim]});
  const auto add_tensor = [&](int operand, int index) {
    space.operands[operand] = {Kind::kTensor, tensors[index].dtype};
    const Dims strides =
        BroadcastStrides(tensors[index], broadcast.first_dims[index], broadcast.shape);
    for (int dim = 0; dim < rank; ++dim) space.dims[rank - 1 - dim].strides[operand] = strides[dim];
  };

  int argument = 0;
  for (const TensorMeta& input : problem.inputs) {
    // An absent input is an incoming gradient, and so zero.
    space.operands[argument] = {input.is_scalar() ? Kind::kScalar : Kind::kConstant, compute};
    if (input.is_tensor()) add_tensor(argument, argument);
    ++argument;
  }
  for (const char* name : recipe.constants) {
    if (name == nullptr) continue;
    const Scalar& value = problem.attributes.at(name).number();
    if (!recipe.saturates) RequireFits(name, value, compute);
    space.operands[argument++] = {Kind::kConstant, compute, Encode(value, compute)};
  }
  std::vector<int> results;
  for (int output = 0; output < std::ssize(problem.outputs); ++output) {
    if (!problem.outputs[output].is_tensor()) continue;
    results.push_back(kFirstResult + output);
    add_tensor(kFirstResult + output, static_cast<int>(problem.inputs.size()) + output);
  }
  std::erase_if(space.dims, [](const SpaceDim& dim) { return dim.size == 1; });
  return space.Only(results, recipe);
}

void AddElementwiseCandidate(Registry& registry, Backend backend, DType dtype, const Recipe& recipe,
                             ElementwiseFactory make) {
  std::string name = "elementwise";
  if (recipe.flag != nullptr) name += StrCat(recipe.when ? "_" : "_not_", recipe.flag);
  const auto prepare = [recipe, make = std::move(make)](const Problem& problem, Context& context) {
    if (recipe.flag != nullptr &&
        (problem.attributes.at(recipe.flag).integer() != 0) != recipe.when) {
      return Offer::Decline(StrCat(recipe.flag, " is ", recipe.when ? "false" : "true"));
    }
    return Offer::Accept(MakeWithScalars(problem, recipe.scalars, [&](const Problem& each) {
      return make(MakeIterationSpace(each, recipe), each, context);
    }));
  };
  registry.AddCandidate({recipe.op, backend, dtype}, {name, prepare});
}

void AddCastCandidates(Registry& registry, Backend backend, const ElementwiseFactory& make) {
  const auto prepare_grad = [make](Problem problem, Context& context) {
    problem.inputs.erase(problem.inputs.begin());
    return Offer::Accept(std::make_shared<CastGradKernel>(
        make(MakeIterationSpace(problem, kCastRecipe), problem, context)));
  };
  for (const DType dtype : kAllDTypes) {
    AddElementwiseCandidate(registry, backend, dtype, kCastRecipe, make);
    registry.AddCandidate({"cast_grad", backend, dtype}, {"elementwise", prepare_grad});
  }
}

}  // namespace phi::inline v1
