#include "phi/kernels/cpu/runtime/makespan.h"

#include <gtest/gtest.h>

#include <vector>

namespace phi::testing {
namespace {

using Costs = std::vector<double>;

TEST(Makespan, IsTheSumForOneTaskAndTheLargestForMany) {
  EXPECT_EQ(cpu::Makespan(Costs{3, 5, 2}, 1), 10);
  EXPECT_EQ(cpu::Makespan(Costs{3, 5, 2}, 7), 5);
}

TEST(Makespan, CountsHelpFromTheFarEndOfAnotherQueue) {
  // The second task is done at 3, and then takes the 2, while the first goes on to the 6.
  EXPECT_EQ(cpu::Makespan(Costs{4, 6, 2, 1, 1, 1}, 2), 10);
  EXPECT_EQ(cpu::Makespan(Costs{4, 2, 6, 1, 1, 1}, 2), 9);
}

TEST(Imbalance, SeesThatAnEvenCountIsNoEvenShare) {
  EXPECT_EQ(cpu::Imbalance(Costs{4, 1, 4, 1}, 2), 1);
  EXPECT_DOUBLE_EQ(cpu::Imbalance(Costs{4, 1, 4, 1, 4, 1}, 2), 1.2);
}

}  // namespace
}  // namespace phi::testing
