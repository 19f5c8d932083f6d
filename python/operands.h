// The tensors of one call, and the order between their owners' streams and the call's.
#pragma once

#include "python/result.h"

namespace phi::python {

bool IsTensor(nb::handle object);

class Operands {
 public:
  /// At most `capacity` are added, so that none moves.
  explicit Operands(std::size_t capacity) { operands_.reserve(capacity); }

  /// The view is filled in by Place at the latest. A null `object` is an output to allocate.
  Tensor& Add(nb::handle object, bool is_written);
  /// Chooses the stream, which is the framework's current one unless the context has its own.
  void Place(SharedContext* given);

  SharedContext& context() const { return *context_; }

  /// For work that touches none of the tensors' data.
  template <class Body>
  auto Use(const Body& body) const {
    return context_->Use(placement_, body);
  }

  /// For work that does. It comes after what their owners have queued, and before what they queue
  /// next, so that they may read, write or release a tensor as after an op of their own.
  template <class Body>
  void Run(const Body& body) {
    if (!device_.is_cuda()) return Use(body);
    AwaitOwners();
    Use(body);
    HandBack();
  }

  Result ResultOf(const Tensor& output) const { return {output, placement_.stream, framework_}; }

 private:
  struct Operand {
    Tensor view;
    /// It keeps the view.
    nb::object object;
    bool is_written;
    /// If both are null, it came through `__dlpack__`, and its stream is unknown.
    const Framework* framework = nullptr;
    const Result* result = nullptr;
    /// A stream that must wait for the call.
    std::optional<Stream> follower = {};

    bool is_foreign() const { return object && framework == nullptr && result == nullptr; }
  };

  void AwaitOwners();
  void HandBack();

  std::vector<Operand> operands_;
  SharedContext* context_ = nullptr;
  Device device_;
  /// Of the first operand that has one.
  const Framework* framework_ = nullptr;
  Placement placement_;
};

}  // namespace phi::python
