#include "tests/support/matmul_case.h"

#include <algorithm>

namespace phi::testing {
namespace {

Dims WithMatrix(Dims batch, std::int64_t rows, std::int64_t columns, bool transposed) {
  batch.push_back(transposed ? columns : rows);
  batch.push_back(transposed ? rows : columns);
  return batch;
}

// For each item of `batch`, which item of `own` it repeats.
std::vector<Value> Items(const Dims& own, const Dims& batch) {
  Array items = FilledArray(own, 0);
  for (std::size_t i = 0; i < items.values.size(); ++i) items.values[i] = static_cast<Real>(i);
  return BroadcastTo(items, batch).values;
}

// Sums the products of two of x, y and out, which are numbered so, into the third.
template <int kResult>
Array Contract(const MatmulCase& c, const Array& first, const Array& second) {
  const auto reals = [](const Array& array) {
    std::vector<double> values;
    values.reserve(array.values.size());
    for (const Value& value : array.values) values.push_back(static_cast<double>(value.real()));
    return values;
  };
  const std::vector<double> a = reals(first);
  const std::vector<double> b = reals(second);
  const Dims shape = std::array{c.x_shape(), c.y_shape(), c.out_shape()}[kResult];
  std::vector<double> sums(NumElements(shape));
  const std::vector<Value> x_items = Items(c.x_batch, c.batch());
  const std::vector<Value> y_items = Items(c.y_batch, c.batch());
  for (std::int64_t item = 0; item < std::ssize(x_items); ++item) {
    const auto x = static_cast<std::int64_t>(x_items[item].real()) * c.rows * c.terms;
    const auto y = static_cast<std::int64_t>(y_items[item].real()) * c.columns * c.terms;
    for (std::int64_t row = 0; row < c.rows; ++row) {
      for (std::int64_t column = 0; column < c.columns; ++column) {
        for (std::int64_t term = 0; term < c.terms; ++term) {
          const std::array at = {
              x + (c.transpose_x ? term * c.rows + row : row * c.terms + term),
              y + (c.transpose_y ? column * c.terms + term : term * c.columns + column),
              (item * c.rows + row) * c.columns + column};
          sums[at[kResult]] += a[at[kResult == 0 ? 1 : 0]] * b[at[kResult == 2 ? 1 : 2]];
        }
      }
    }
  }
  return {shape, {sums.begin(), sums.end()}};
}

}  // namespace

std::vector<Attribute> MatmulCase::attributes() const {
  return {{"transpose_x", transpose_x}, {"transpose_y", transpose_y}};
}

Dims MatmulCase::batch() const {
  const auto& [shorter, longer] = std::minmax(
      x_batch, y_batch, [](const Dims& a, const Dims& b) { return a.size() < b.size(); });
  Dims batch = longer;
  for (int dim = 0; dim < shorter.size(); ++dim) {
    if (shorter[dim] != 1) batch[batch.size() - shorter.size() + dim] = shorter[dim];
  }
  return batch;
}

Dims MatmulCase::x_shape() const {
  return x_is_vector ? Dims{terms} : WithMatrix(x_batch, rows, terms, transpose_x);
}
Dims MatmulCase::y_shape() const {
  return y_is_vector ? Dims{terms} : WithMatrix(y_batch, terms, columns, transpose_y);
}

Dims MatmulCase::out_shape() const {
  Dims shape = batch();
  if (!x_is_vector) shape.push_back(rows);
  if (!y_is_vector) shape.push_back(columns);
  return shape;
}

Array MatmulCase::Forward(const Array& x, const Array& y) const { return Contract<2>(*this, x, y); }
Array MatmulCase::XGrad(const Array& y, const Array& out_grad) const {
  return Contract<0>(*this, y, out_grad);
}
Array MatmulCase::YGrad(const Array& x, const Array& out_grad) const {
  return Contract<1>(*this, x, out_grad);
}

MatmulCase RandomMatmulCase(Random& random) {
  const auto one_in = [&](int chances) { return random() % chances == 0; };
  const auto size = [&]() -> std::int64_t {
    if (one_in(8)) return Between(random, one_in(3) ? 0 : 1, 2);
    return one_in(2) ? 16 * Between(random, 1, 20) : Between(random, 2, one_in(2) ? 40 : 300);
  };
  while (true) {
    MatmulCase c{{},        {},        size(),     size(),    size() * (one_in(8) ? 9 : 1),
                 one_in(3), one_in(2), one_in(12), one_in(12)};
    for (std::int64_t dim = Between(random, 0, 3); dim > 0; --dim) {
      const std::int64_t items = one_in(30) ? 0 : Between(random, 2, 4);
      for (Dims* batch : {&c.x_batch, &c.y_batch}) {
        if (!batch->empty() || !one_in(3)) batch->push_back(one_in(4) ? 1 : items);
      }
    }
    if (c.x_is_vector) std::tie(c.x_batch, c.rows) = std::pair(Dims(), 1);
    if (c.y_is_vector) std::tie(c.y_batch, c.columns) = std::pair(Dims(), 1);
    const std::int64_t results = NumElements(c.out_shape());
    if (results < 1e5 && results * c.terms < 2e7 &&
        NumElements(c.x_shape()) + NumElements(c.y_shape()) < 3e5)
      return c;
  }
}

}  // namespace phi::testing
