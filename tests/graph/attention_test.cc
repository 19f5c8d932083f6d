// The ways in which models spell attention become one step on the CPU.
#include "tests/support/network.h"

namespace phi::testing {
namespace {

using Ops = std::vector<std::string>;

class SpelledAttention : public GraphTest {
 protected:
  static constexpr std::int64_t kBatch = 4;
  static constexpr std::int64_t kHeads = 3;
  static constexpr std::int64_t kTokens = 10;
  static constexpr std::int64_t kDepth = 8;

  Term Heads() {
    return net_.Transpose(net_.Input({kBatch, kTokens, kHeads, kDepth}), {0, 2, 1, 3});
  }
  Term Merged(const Term& x) { return net_.Reshape(x, {kBatch * kHeads, kTokens, x.shape()[3]}); }
  Term Times(const Term& x, double number) { return net_("multiply", {x, net_.Number(number)}); }
  Term Scores() { return net_("matmul", {Heads(), net_.Transpose(Heads(), {0, 1, 3, 2})}); }
  Term Weigh(const Term& scores) { return net_("matmul", {net_("softmax", {scores}), Heads()}); }
  Term Flags() {
    return net_("greater_than", {net_.Constant({kBatch, 1, 1, kTokens}), net_.Number(-0.3)});
  }

  Ops Run(const Term& output) {
    net_.Output(output);
    return OpsOf(Check(net_, context_, {}, 1e-5));
  }
  void ExpectOnTheCpu(const Term& output, const Ops& ops) {
    EXPECT_EQ(Run(output) == ops, !device().is_cuda());
  }
  void ExpectApart(const Term& output) {
    EXPECT_EQ(std::ranges::count(Run(output), "attention"), 0);
  }
};

TEST_P(SpelledAttention, WithAFactorAnywhereAndItsHeadsJoined) {
  const Term keys = Times(net_.Transpose(Heads(), {0, 1, 3, 2}), 0.5);
  const Term scores = net_("matmul", {Times(Heads(), 3), keys});
  const Term out = net_.Transpose(Weigh(net_("divide", {scores, net_.Number(4)})), {0, 2, 1, 3});
  ExpectOnTheCpu(net_.Reshape(out, {kBatch, kTokens, kHeads * kDepth}), {"attention"});
}

TEST_P(SpelledAttention, WithTransposingProducts) {
  const Term scores = net_("matmul", {net_.Input({kDepth, 7}), net_.Input({kHeads, 9, kDepth})},
                           {{"transpose_x", true}, {"transpose_y", true}});
  ExpectOnTheCpu(
      net_("matmul", {net_("softmax", {scores}), net_.Input({5, 9})}, {{"transpose_y", true}}),
      {"attention"});
}

TEST_P(SpelledAttention, WithBiasesOnBothSidesOfAFactor) {
  const Term inner = net_("add", {net_.Constant({kHeads, kTokens, kTokens}), Scores()});
  ExpectOnTheCpu(Weigh(net_("add", {Times(inner, 2), net_.Constant({kTokens})})), {"attention"});
}

TEST_P(SpelledAttention, WithAGainForEachHead) {
  ExpectOnTheCpu(Weigh(net_("multiply", {Scores(), net_.Constant({kHeads, 1, 1})})),
                 {"multiply", "attention"});
}

TEST_P(SpelledAttention, WithAMaskOfEitherSense) {
  net_.Output(Weigh(net_("where", {Flags(), Scores(), net_.Number(-1e4)})));
  ExpectOnTheCpu(Weigh(net_("where", {Flags(), net_.Constant({}, -2, -2), Scores()})),
                 {"attention", "attention"});
}

TEST_P(SpelledAttention, WithZerosForAQueryThatSeesNoKey) {
  const Term flags = net_("greater_than", {net_.Constant({kBatch, kTokens, 1, 1}), net_.Number(0)});
  const Term rows = net_.Transpose(flags, {0, 2, 1, 3});
  const Term weights = net_("softmax", {net_("where", {rows, Scores(), net_.Number(-INFINITY)})});
  const Term safe = net_("where", {net_("isnan", {weights}), net_.Number(0), weights});
  ExpectOnTheCpu(net_("matmul", {safe, Heads()}), {"attention"});
}

TEST_P(SpelledAttention, WithHeadsMergedIntoTheBatch) {
  const Term product =
      net_("matmul", {Merged(Heads()), net_.Transpose(Merged(Heads()), {0, 2, 1})});
  const Term scores = net_("add", {net_.Reshape(product, {kBatch, kHeads, kTokens, kTokens}),
                                   net_.Input({kBatch, 1, kTokens, kTokens})});
  const Term out = net_("matmul", {net_("softmax", {Merged(scores)}), Merged(Heads())});
  ExpectOnTheCpu(out, {"attention"});
}

TEST_P(SpelledAttention, WithAMaskForEachWindow) {
  const Term placed = net_("add", {Scores(), net_.Constant({1, kHeads, kTokens, kTokens})});
  const Term masked = net_("add", {net_.Reshape(placed, {2, 2, kHeads, kTokens, kTokens}),
                                   net_.Constant({2, 1, kTokens, kTokens})});
  ExpectOnTheCpu(Weigh(net_.Reshape(masked, placed.shape())), {"attention"});
}

TEST_P(SpelledAttention, NotIfAnythingElseIsDoneToTheScores) {
  const Term shared = net_("softmax", {Scores()});
  net_.Output(shared);
  net_.Output(net_("matmul", {shared, Heads()}));
  net_.Output(net_("matmul", {net_("softmax", {Scores()}, {{"axis", 2}}), Heads()}));
  net_.Output(net_("matmul", {net_("softmax", {Scores()}), Heads()}, {{"transpose_x", true}}));
  net_.Output(Weigh(net_("multiply", {Scores(), net_.Constant({kTokens})})));
  net_.Output(Weigh(Times(net_("where", {Flags(), Scores(), net_.Number(-3)}), 2)));
  net_.Output(Weigh(Times(Scores(), 0)));
  const Term gained = net_("multiply", {Scores(), net_.Input({kTokens, 1})});
  net_.Output(Weigh(net_("multiply", {gained, net_.Input({kHeads, 1, 1})})));
  net_.Output(Weigh(net_("divide", {net_.Number(1e-3), net_("exp", {Scores()})})));
  const Term regrouped = net_("add", {net_.Reshape(Scores(), {kHeads, kBatch, kTokens, kTokens}),
                                      net_.Constant({kBatch, 1, 1})});
  ExpectApart(Weigh(net_.Reshape(regrouped, {kBatch, kHeads, kTokens, kTokens})));
}

PHI_TEST_ON_BOTH_DEVICES(SpelledAttention);

}  // namespace
}  // namespace phi::testing
