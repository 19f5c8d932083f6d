// What the int8 kernels share. A 32-bit word holds a few neighbouring terms, and one instruction
// multiplies two words and adds up the products.
//
// They multiply the bytes as they are, and correct each sum afterwards:
//   sum (a - za)(b - zb) = sum a b - za sum b - zb sum (a - za)
// Sums wrap, so only the corrected one has to fit in 32 bits.
#pragma once

#include "phi/kernels/cpu/matmul/blocks.h"
#include "phi/kernels/cpu/matmul/int8_patch.h"
#include "phi/kernels/cpu/vec/lanes.h"

namespace phi::inline v1::cpu {

using Word = std::uint32_t;

struct Quads {
  using Term = std::int8_t;
  static constexpr bool kTakesUnsignedA = isa::kQuadsTakeUnsignedA;

  static bool IsAvailable() {
    return isa::kQuadsFeature && DetectedFeatures().Has(*isa::kQuadsFeature);
  }
  template <class A>
  PHI_INLINE static void MultiplyAdd(A a, BitVec b, BitVec& sum) {
    // One word for all lanes has an instruction of its own on some processors.
    if constexpr (requires { isa::MultiplyAddQuads(a, b, sum); }) {
      isa::MultiplyAddQuads(a, b, sum);
    } else {
      isa::MultiplyAddQuads(BitVec{} + a, b, sum);
    }
  }
};

/// AVX2's product of bytes saturates at 16 bits, so terms are widened first.
struct Pairs {
  using Term = std::int16_t;
  static constexpr bool kTakesUnsignedA = true;

  template <class A>
  PHI_INLINE static void MultiplyAdd(A a, BitVec b, BitVec& sum) {
    isa::MultiplyAddPairs(BitVec{} + a, b, sum);
  }
};

/// What is compiled in the place of Quads.
using QuadsIfAny = std::conditional_t<isa::kQuadsFeature.has_value(), Quads, Pairs>;

/// Packs b into panels, once or for each run, and shares out the items of the result. A panel's
/// first row has the sum of each column.
template <class Derived>
class Int8Kernel : public Kernel {
 public:
  void Run(const KernelArgs& args) const final {
    const ContractionData data = problem_.DataOf(args);
    auto* const fresh = BufferAt<Word>(args.workspace, scratch_.bytes());
    if (!packed_) PackPanels(args.context, args.workspace, data, fresh);
    const Word* panels = packed_ ? static_cast<const Word*>(packed_.get()) : fresh;
    scratch_.ForEach(args.context, args.workspace, items_,
                     [&](std::int64_t item, std::byte* scratch) {
                       self().ComputeItem(data, panels, item, scratch);
                     });
  }

  std::size_t workspace_bytes() const final {
    return scratch_.bytes() + (packed_ ? 0 : PackedBytes());
  }
  std::string variant() const final { return kIsaName; }

  std::shared_ptr<const Kernel> Packed(Packer& packer, int input, const void* b) const override {
    if (input != problem_.b_input) return nullptr;
    const auto kernel = std::make_shared<Derived>(self());
    kernel->packed_ = packer.Pack(PackedBytes(), [&](void* packed) {
      Context& context = packer.context();
      ContractionData data = {};
      data.b = b;
      PackPanels(context, AllocateLines(context, scratch_.bytes()).get(), data,
                 static_cast<Word*>(packed));
    });
    return kernel;
  }

 protected:
  explicit Int8Kernel(const Contraction& problem) : problem_(problem) {}

  /// In a network they come from memory, since the other layers' have passed through the caches.
  double PanelCycles() const { return Times(PackedBytes()) / 4; }

  Contraction problem_;
  TaskScratch scratch_;
  std::int64_t items_ = 0;
  std::int64_t panels_ = 0;
  std::int64_t panel_words_ = 0;

 private:
  const Derived& self() const { return static_cast<const Derived&>(*this); }
  std::int64_t PackedBytes() const { return CheckedMultiply(panels_, panel_words_ * sizeof(Word)); }

  void PackPanels(Context& context, void* workspace, const ContractionData& data,
                  Word* panels) const {
    scratch_.ForEach(context, workspace, panels_, [&](std::int64_t panel, std::byte* scratch) {
      self().PackPanel(data, panel, panels + panel * panel_words_, scratch);
    });
  }

  std::shared_ptr<const void> packed_;
};

}  // namespace phi::inline v1::cpu
