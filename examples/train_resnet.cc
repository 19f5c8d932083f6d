// Trains a small residual network on striped images, with no kernel of its own.
//   phi_train_resnet [cpu|cuda]
#include <cmath>
#include <cstdio>
#include <deque>
#include <random>

#include "phi/phi.h"

namespace {

using phi::Tensor;

constexpr std::int64_t kBatch = 16;
constexpr std::int64_t kSide = 32;
constexpr std::int64_t kClasses = 4;
constexpr int kSteps = 30;
constexpr double kLearningRate = 0.1;

/// A tensor, and the sum of the gradients that its users have given it.
struct Variable {
  Tensor value;
  Tensor grad = {};
};

/// Runs each layer at once, and records what its backward pass will be.
class Tape {
 public:
  explicit Tape(phi::Context& context) : context_(context) {}

  Variable& Keep(Tensor value) { return variables_.emplace_back(Variable{std::move(value)}); }

  Variable& Conv(Variable& x, Variable& filter, std::int64_t stride) {
    const phi::ConvOptions options = {.strides = {stride},
                                      .paddings = {filter.value.shape()[2] / 2}};
    Variable& out = Keep(phi::Conv2d(context_, x.value, filter.value, options));
    backward_.emplace_back([&, options] {
      Tensor x_grad;
      phi::Conv2d.Grad(context_, x.value, filter.value, out.grad, options, &x_grad, &filter.grad);
      Accumulate(x, x_grad);
    });
    return out;
  }

  /// relu(batch_norm(x) + residual), in one op each way.
  Variable& NormRelu(Variable& x, Variable& scale, Variable& bias, Variable* residual = nullptr) {
    const phi::BatchNormOptions options = {
        .scale = scale.value,
        .bias = bias.value,
        .residual = residual != nullptr ? residual->value : Tensor(),
        .activation = phi::Activation::kRelu};
    phi::SavedStatistics saved;
    Variable& out = Keep(phi::BatchNorm(context_, x.value, options, &saved));
    backward_.emplace_back([&, options, saved, residual] {
      Tensor x_grad;
      Tensor residual_grad;
      phi::BatchNormGrad(context_, x.value, saved, out.grad, options,
                         {&x_grad, &scale.grad, &bias.grad, &residual_grad});
      Accumulate(x, x_grad);
      if (residual != nullptr) Accumulate(*residual, residual_grad);
    });
    return out;
  }

  Variable& Pool(const phi::PoolFunction& pool, Variable& x, const phi::PoolOptions& options) {
    Variable& out = Keep(pool(context_, x.value, options));
    backward_.emplace_back([&, options] {
      Tensor x_grad;
      pool.Grad(context_, x.value, out.grad, options, &x_grad);
      Accumulate(x, x_grad);
    });
    return out;
  }

  /// Gives every variable the gradient of the mean loss, and returns that.
  Tensor Backward(Variable& scores, const Tensor& labels) {
    Tensor softmax;
    Tensor losses;
    phi::CrossEntropyWithSoftmax(context_, scores.value, labels, {.axis = 1}, &softmax, &losses);
    const Tensor shares = phi::Scale(context_, losses, 0, 1.0 / kBatch);
    phi::CrossEntropyWithSoftmaxGrad(context_, labels, softmax, shares, {.axis = 1}, &scores.grad);
    for (; !backward_.empty(); backward_.pop_back()) backward_.back()();
    return phi::Mean(context_, losses);
  }

 private:
  void Accumulate(Variable& x, const Tensor& grad) {
    x.grad = x.grad.defined() ? phi::Add(context_, x.grad, grad) : grad;
  }

  phi::Context& context_;
  std::deque<Variable> variables_;
  std::vector<std::function<void()>> backward_;
};

class Trainer {
 public:
  explicit Trainer(phi::Device device) : device_(device) {}

  float Step() {
    std::vector<std::int64_t> classes(kBatch);
    for (std::int64_t& each : classes) each = static_cast<std::int64_t>(random_() % kClasses);
    const Tensor labels =
        context_.CopyTo(device_, Tensor(classes.data(), {phi::DType::kInt64, {kBatch, 1, 1}}));
    // A class is the slant of the stripes.
    const Tensor images = Make({kBatch, 1, kSide, kSide}, [&](std::int64_t i) {
      const std::int64_t slant = classes[i / (kSide * kSide)];
      return std::sin(static_cast<double>(i % kSide + i / kSide % kSide * slant)) + Noise();
    });

    Tape tape(context_);
    next_parameter_ = 0;
    const auto layer = [&](Variable& x, std::int64_t channels, std::int64_t stride,
                           Variable* residual = nullptr) -> Variable& {
      Variable& sums = tape.Conv(x, Filter(channels, x, 3), stride);
      Variable& scale = Parameter({channels}, 1, 0);
      return tape.NormRelu(sums, scale, Parameter({channels}, 0, 0), residual);
    };
    Variable& stem = tape.Pool(phi::MaxPool, layer(tape.Keep(images), 16, 1), {{3}, {2}, {1}});
    Variable& first = layer(layer(stem, 16, 1), 16, 1, &stem);
    Variable& shortcut = tape.Conv(first, Filter(32, first, 1), 2);
    Variable& second = layer(layer(first, 32, 2), 32, 1, &shortcut);
    Variable& features = tape.Pool(phi::AveragePool, second, {.global_pooling = true});
    const Tensor loss =
        tape.Backward(tape.Conv(features, Filter(kClasses, features, 1), 1), labels);

    for (Variable& each : parameters_)
      phi::Subtract(context_, each.value, phi::Multiply(context_, each.grad, kLearningRate),
                    &each.value);
    return *context_.CopyTo(phi::Device::Cpu(), loss).data<float>();
  }

 private:
  // From -1 to 1. The standard distributions differ between libraries.
  double Noise() { return 2.0 * static_cast<double>(random_()) / std::minstd_rand::modulus - 1; }

  template <class ValueAt>
  Tensor Make(const phi::Dims& shape, const ValueAt& value_at) {
    std::vector<float> values(NumElements(shape));
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = static_cast<float>(value_at(i));
    return context_.CopyTo(device_, Tensor(values.data(), {phi::DType::kFloat32, shape}));
  }

  // The network's next parameter, which the first step makes.
  Variable& Parameter(const phi::Dims& shape, double centre, double spread) {
    if (next_parameter_ == parameters_.size())
      parameters_.push_back({Make(shape, [&](std::int64_t) { return centre + spread * Noise(); })});
    return parameters_[next_parameter_++];
  }

  Variable& Filter(std::int64_t channels, const Variable& x, std::int64_t side) {
    const std::int64_t inputs = x.value.shape()[1];
    return Parameter({channels, inputs, side, side}, 0,
                     1 / std::sqrt(static_cast<double>(inputs * side * side)));
  }

  phi::Context context_;
  phi::Device device_;
  std::minstd_rand random_;
  std::deque<Variable> parameters_;
  std::size_t next_parameter_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  Trainer trainer(argc > 1 ? phi::ParseDevice(argv[1]) : phi::Device::Cpu());
  for (int step = 0; step < kSteps; ++step)
    std::printf("step %d: loss %.6f\n", step, trainer.Step());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
