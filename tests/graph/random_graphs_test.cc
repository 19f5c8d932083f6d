// Random graphs, dense in views and concats, beside single calls in float64.
#include "tests/support/network.h"

namespace phi::testing {
namespace {

class RandomGraphs : public GraphTest {
 protected:
  // Mostly the newest, so that there are long paths for the passes to fuse.
  Term Pick() { return terms_[random_() % 4 != 0 ? terms_.size() - 1 : random_() % terms_.size()]; }

  Term PickLike(Network& net, const Term& model) {
    std::vector<Term> alike;
    std::ranges::copy_if(terms_, std::back_inserter(alike),
                         [&](const Term& term) { return term.shape() == model.shape(); });
    return random_() % 8 == 0 ? net.Constant(model.shape()) : alike[random_() % alike.size()];
  }

  Term View(Network& net, const Term& x) {
    const Dims& shape = x.shape();
    const int dim = static_cast<int>(random_() % 4);
    switch (random_() % 5) {
      case 0: {
        Dims order = {0, 1, 2, 3};
        std::ranges::shuffle(order, random_);
        return net.Transpose(x, order);
      }
      case 1:
        return net.Reshape(x, OneOf<Dims>({{shape[0], shape[1], shape[2] * shape[3], 1},
                                           {1, shape[0] * shape[1], shape[2], shape[3]},
                                           {shape[1], shape[0], shape[3], shape[2]}}));
      case 2:
        return Flip() ? net.Slice(x, dim, shape[dim] - 1, (shape[dim] + 1) / 2, -2)
                      : net.Slice(x, dim, shape[dim] / 3, shape[dim] - shape[dim] / 3);
      case 3:
        return net.Reshape(
            net.Transpose(net.Reshape(x, {shape[0], shape[1], 1, shape[2], shape[3]}),
                          OneOf<Dims>({{0, 2, 1, 4, 3}, {1, 0, 3, 2, 4}, {3, 4, 2, 0, 1}})),
            shape);
      default:
        return net.Expand(net(OneOf({"mean", "sum"}), {x}, {{"axis", dim}, {"keepdim", true}}),
                          shape);
    }
  }

  Term Grow(Network& net) {
    Term x = Pick();
    const bool is_large = x.reference.numel() > 3000;
    switch (random_() % 10) {
      case 0:
      case 1:
        return net.Conv(x, Flip() || is_large ? x.shape()[1] : Between(random_, 1, 9),
                        OneOf({1, 3}));
      case 2:
        return net(OneOf({"relu", "tanh", "silu", "sigmoid", "abs", "hardswish"}), {x});
      case 3:
        return net(OneOf({"add", "add", "subtract", "maximum"}), {x, PickLike(net, x)});
      case 4:
        return net(OneOf({"add", "multiply"}),
                   {x, net.Constant(OneOf<Dims>({{x.shape()[1], 1, 1}, {x.shape()[3]}, {}}))});
      case 5:
        return Flip() ? net.BatchNorm(x)
                      : net("matmul", {x, net.Constant({x.shape()[3], x.shape()[3]})});
      case 6:
        if (is_large) return x;
        return net("concat", {x, PickLike(net, x)}, {{"axis", Between(random_, -4, 3)}});
      case 7:
        return Flip() || is_large ? net("pool2d", {x}, {{"kernel_size", 3}, {"paddings", 1}})
                                  : net("pad3d", {x}, {{"paddings", {1, 0, 0, 1}}});
      default:
        return View(net, x);
    }
  }

  void Draw(Network& net) {
    terms_ = {net.Input({Between(random_, 1, 2), Between(random_, 1, 8), Between(random_, 1, 6),
                         Between(random_, 1, 6)})};
    for (std::int64_t left = Between(random_, 0, 16); left > 0; --left) terms_.push_back(Grow(net));
    net.Output(terms_.back());
    while (Flip()) net.Output(Pick());
  }

  std::vector<Term> terms_;
};

TEST_P(RandomGraphs, MatchSingleCalls) {
  for (int trial = 0; trial < Scaled(400) && !HasFailure(); ++trial) {
    Network net(random_, DType::kFloat32);
    Draw(net);
    GraphOptions options;
    if (trial % 4 == 0) options.skipped_passes = {GraphPasses()[random_() % GraphPasses().size()]};
    Check(net, context_, options, 2e-5, Flip() ? Layout::kRowMajor : RandomLayout(random_));
  }
}

TEST_P(RandomGraphs, StayCloseInMixedPrecision) {
  for (int trial = 0; trial < Scaled(100) && !HasFailure(); ++trial) {
    Network net(random_, DType::kFloat32);
    Draw(net);
    ContextOptions options = Options();
    options.mixed_precision = {OneOf({PrecisionLevel::kO1, PrecisionLevel::kO2})};
    Context context(options);
    Check(net, context, {}, 1e-2);
  }
}

PHI_TEST_ON_BOTH_DEVICES(RandomGraphs);

}  // namespace
}  // namespace phi::testing
