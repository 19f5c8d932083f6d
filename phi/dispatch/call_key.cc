#include "phi/dispatch/call_key.h"

#include <bit>

#include "phi/api/global_registry.h"

namespace phi::inline v1 {
namespace {

constexpr std::size_t kWordsPerOperand = 1 + 2 * kMaxRank;

std::size_t WordsFor(std::string_view text) { return 2 + text.size() / 8; }

std::size_t WordsFor(const AttributeValue& value) {
  if (value.holds_integers()) return 1 + value.integers().size();
  if (value.holds_reals()) return 1 + value.reals().size();
  return std::holds_alternative<std::string>(value.value())
             ? WordsFor(std::string_view(value.name()))
             : 4;
}

// Every piece starts with its length, so that different calls never give the same words.
class KeyWriter {
 public:
  explicit KeyWriter(std::uint64_t* buffer) : begin_(buffer), end_(buffer) {}

  PlanCache::Key key() const { return {begin_, end_}; }

  void Word(std::uint64_t word) { *end_++ = word; }

  void Text(std::string_view text) {
    Word(text.size());
    std::uint64_t word = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
      word = word << 8 | static_cast<unsigned char>(text[i]);
      if (i % 8 == 7) Word(word);
    }
    Word(word);
  }

  void Operand(const TensorMeta& meta) {
    Word(static_cast<std::uint64_t>(meta.device.index) << 32 |
         static_cast<std::uint64_t>(meta.device.type) << 24 |
         static_cast<std::uint64_t>(meta.kind) << 16 | static_cast<std::uint64_t>(meta.dtype) << 8 |
         meta.rank());
    for (int dim = 0; dim < meta.rank(); ++dim) {
      Word(meta.shape[dim]);
      Word(meta.strides[dim]);
    }
  }

  void Value(const AttributeValue& value) {
    Word(value.value().index());
    if (const auto* number = std::get_if<Scalar>(&value.value())) {
      Word(static_cast<std::uint64_t>(number->dtype()));
      Word(number->integer());
      Word(std::bit_cast<std::uint64_t>(number->real()));
      Word(std::bit_cast<std::uint64_t>(number->imag()));
    } else if (value.holds_integers()) {
      Word(value.integers().size());
      for (const std::int64_t item : value.integers()) Word(item);
    } else if (value.holds_reals()) {
      Word(value.reals().size());
      for (const double item : value.reals()) Word(std::bit_cast<std::uint64_t>(item));
    } else {
      Text(value.name());
    }
  }

 private:
  std::uint64_t* begin_;
  std::uint64_t* end_;
};

}  // namespace

PlanCache::Key MakeCallKey(PlanCache& cache, std::string_view op, List<Input> inputs,
                           List<Attribute> attributes, List<Tensor*> outputs) {
  std::size_t words = 3 + WordsFor(op) + (inputs.size() + outputs.size()) * kWordsPerOperand;
  for (const auto& [name, value] : attributes) words += WordsFor(name) + 1 + WordsFor(value);
  KeyWriter writer(cache.KeyBuffer(words));
  writer.Word(GlobalRegistry().revision());
  writer.Text(op);
  writer.Word(inputs.size());
  for (const Input& input : inputs) writer.Operand(input.meta());
  writer.Word(outputs.size());
  for (const Tensor* output : outputs) {
    if (output != nullptr) {
      writer.Operand(output->meta());
    } else {
      writer.Word(~std::uint64_t{0});
    }
  }
  for (const auto& [name, value] : attributes) {
    writer.Text(name);
    writer.Value(value);
  }
  return writer.key();
}

}  // namespace phi::inline v1
