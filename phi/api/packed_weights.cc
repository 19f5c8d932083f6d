#include "phi/api/packed_weights.h"

#include <atomic>

#include "phi/dispatch/packed_forms.h"

namespace phi::inline v1 {

PackedWeights::PackedWeights(Context& context, const Tensor& weights) {
  static std::atomic<std::uint64_t> last_id = PackedForms::kTrusted;
  if (!weights.defined()) Reject("the weights to pack are undefined");
  const auto forms = std::make_shared<PackedForms>(context.CopyTo(weights.device(), weights),
                                                   context.options().allocator.get(), ++last_id);
  if (weights.device().is_cuda()) context.Synchronize();  // It may be used on any stream.
  Tensor::operator=(Tensor(forms->weights().data<const void>(), weights.meta(), forms));
  packed_forms_ = forms.get();
}

std::int64_t PackedWeights::bytes() const {
  return ByteRangeOf(meta()).size() + packed_forms_->bytes();
}

}  // namespace phi::inline v1
