// Norms of tensors that a GPU's blocks take in several rounds. Copies of one sample have that
// sample's result, so no large reference is needed.
#include "tests/support/layer_test.h"

namespace phi::testing {
namespace {

class LargeNorms : public LayerTest {
 protected:
  /// `run(x, scale, out_grad, out, gradients)` runs a norm both ways.
  template <class Run>
  void ExpectCopiesToMatch(const Dims& shape, Layout layout, const Run& run) {
    const std::int64_t copies = device().is_cuda() ? 251 : 3;
    for (const DType dtype : {DType::kFloat32, DType::kFloat16}) {
      dtype_ = dtype;
      const Tensor x = Upload(dtype, Draw(shape, -1, 3), layout);
      const Tensor out_grad = Upload(dtype, Draw(shape), layout);
      const Tensor scale = Floats(Draw({shape[1]}));
      Tensor out, x_grad, scale_grad;
      run(x, scale, out_grad, &out, NormGradients{&x_grad, &scale_grad});

      const auto copied = [&](const Tensor& sample) {
        return Concat(context_, std::vector<Input>(copies, sample), 0);
      };
      Tensor all_out, all_x_grad, all_scale_grad;
      run(copied(x), scale, copied(out_grad), &all_out,
          NormGradients{&all_x_grad, &all_scale_grad});

      const Tolerance tolerance = {4 * Epsilon(dtype), 1e-5};
      for (const std::int64_t copy : {std::int64_t{0}, copies / 2, copies - 1}) {
        const auto sample_of = [&](const Tensor& all) {
          return Download(all.AsStrided(shape, all.strides(), copy * shape[0] * all.strides()[0]));
        };
        EXPECT_TRUE(Near(sample_of(all_out), Download(out), tolerance)) << "copy " << copy;
        EXPECT_TRUE(Near(sample_of(all_x_grad), Download(x_grad), tolerance)) << "copy " << copy;
      }
      Array mean_grad = Download(all_scale_grad);
      for (Value& value : mean_grad.values) value /= static_cast<Real>(copies);
      EXPECT_TRUE(Near(mean_grad, Download(scale_grad), {1e-4, 1e-3}));
    }
  }
};

TEST_P(LargeNorms, BatchAndGroupNormsGiveEachCopyTheSameResult) {
  for (const Layout layout : {Layout::kRowMajor, Layout::kChannelsLast}) {
    for (const Dims& shape : {Dims{1, 48, 40, 36}, Dims{1, 1200, 6, 6}}) {
      ExpectCopiesToMatch(shape, layout, [&](auto x, auto scale, auto grad, auto out, auto to) {
        SavedStatistics saved;
        BatchNorm(context_, x, {.scale = scale}, out, &saved);
        BatchNormGrad(context_, x, saved, grad, {.scale = scale}, to);
      });
      ExpectCopiesToMatch(shape, layout, [&](auto x, auto scale, auto grad, auto out, auto to) {
        SavedStatistics saved;
        GroupNorm(context_, x, {.groups = 12, .scale = scale}, out, &saved);
        GroupNormGrad(context_, x, saved, grad, {.groups = 12, .scale = scale}, to);
      });
    }
  }
}

TEST_P(LargeNorms, LayerNormsGiveEachCopyTheSameResult) {
  for (const Dims& shape : {Dims{501, 96}, Dims{77, 520}}) {
    ExpectCopiesToMatch(shape, Layout::kRowMajor,
                        [&](auto x, auto scale, auto grad, auto out, auto to) {
                          SavedStatistics saved;
                          LayerNorm(context_, x, {.scale = scale}, out, &saved);
                          LayerNormGrad(context_, x, saved, grad, {.scale = scale}, to);
                        });
  }
}

PHI_TEST_ON_ALL_TARGETS(LargeNorms);

}  // namespace
}  // namespace phi::testing
