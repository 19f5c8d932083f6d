// A kernel that is a series of other ops' kernels, run on views of its operands.
//
// It serves any backend, so an op that only rearranges or broadcasts needs no kernel of its own.
#pragma once

#include "phi/core/arithmetic.h"
#include "phi/core/registry.h"

namespace phi::inline v1 {

/// Some elements of an operand or a temporary, a host scalar, or nothing.
struct View {
  enum class Source : std::uint8_t { kNone, kInput, kOutput, kWorkspace, kScalar };

  /// `size` elements along `dim`, from `first` on and `step` apart. A step of 0 repeats one.
  View Slice(int dim, std::int64_t first, std::int64_t size, std::int64_t step = 1) const;
  /// The same memory under another shape.
  View As(const Dims& shape, const Dims& strides) const;

  TensorMeta meta = TensorMeta::Absent();
  Source source = Source::kNone;
  int index = 0;
  /// In bytes.
  std::int64_t offset = 0;
};

class Composite final : public Kernel {
 public:
  void Run(const KernelArgs& args) const override;
  std::size_t workspace_bytes() const override { return temporaries_.size() + largest_step_; }

 private:
  friend class Composer;

  struct Step {
    std::shared_ptr<const Kernel> kernel;
    std::vector<View> inputs;
    std::vector<View> outputs;
  };

  std::vector<Step> steps_;
  std::vector<Scalar> scalars_;
  WorkspaceLayout temporaries_;
  std::size_t largest_step_ = 0;
};

class Composer {
 public:
  Composer(const Registry& registry, const Problem& problem, Context& context)
      : registry_(registry), problem_(problem), context_(context) {}

  const Problem& problem() const { return problem_; }

  View Input(int index) const { return {problem_.inputs[index], View::Source::kInput, index}; }
  View Output(int index) const { return {problem_.outputs[index], View::Source::kOutput, index}; }
  View Temporary(DType dtype, const Dims& shape);
  View Number(Scalar value) { return Number(value, problem_.dtype); }
  View Number(Scalar value, DType dtype);

  /// Runs `op` in the dtype of its first tensor, or in float32 if it mixes that with 16-bit floats.
  /// Nothing is checked or cast, and a step with empty outputs is left out.
  void Add(std::string_view op, List<View> inputs, List<View> outputs,
           AttributeMap attributes = {});
  void Copy(const View& from, const View& to) {
    Add("cast", {from}, {to}, {{"dtype", to.meta.dtype}});
  }

  Offer Finish();

 private:
  const Registry& registry_;
  const Problem& problem_;
  Context& context_;
  Composite composite_;
  std::string refusal_;
};

using Composition = void (*)(Composer& composer);

/// Registers `compose` for each of `ops`.
void AddComposite(Registry& registry, Backend backend, List<std::string_view> ops,
                  List<DType> dtypes, Composition compose);

void RegisterCopyComposites(Registry& registry, Backend backend);
void RegisterReduceComposites(Registry& registry, Backend backend);
void RegisterAliasComposites(Registry& registry, Backend backend);
void RegisterAttentionComposite(Registry& registry, Backend backend);

}  // namespace phi::inline v1
