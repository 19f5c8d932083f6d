// A fixture for random problems whose operands mostly share a layout.
#pragma once

#include "tests/support/target.h"

namespace phi::testing {

class TrialsTest : public TargetTest {
 protected:
  template <class Body>
  void ForTrials(int trials, const Body& body) {
    random_.seed(random_() + static_cast<int>(GetParam().isa));
    for (int trial = 0; trial < Scaled(trials) && !HasFailure(); ++trial) {
      layout_ =
          OneOf<std::optional<Layout>>({Layout::kRowMajor, Layout::kChannelsLast, std::nullopt});
      body();
    }
  }

  Layout NextLayout() { return layout_ ? *layout_ : RandomLayout(random_); }

 private:
  std::optional<Layout> layout_ = Layout::kRowMajor;
};

}  // namespace phi::testing
