#include "rewrite/winograd/transforms.hpp"

#include <cmath>

#include "base/vectors.hpp"

namespace ingot::winograd {
namespace {

/// By their count. These round less than 0, +-1, +-2... do, and keep A and B exact in float32.
const Row& points_of(int count) {
  static const Matrix points{{},
                             {0},
                             {0.5, -0.5},
                             {0, 1, -1},
                             {0.375, -0.375, 1.5, -1.5},
                             {0, 0.625, -0.625, 1.5, -1.5},
                             {0.25, -0.25, 0.75, -0.75, 2, -2},
                             {0, 0.5, -0.5, 1, -1, 2, -2}};
  return points.at(count);
}

/// The coefficients of a monic polynomial, lowest first.
Row with_roots(const Row& roots) {
  Row p{1};
  for (const double root : roots) {
    p.insert(p.begin(), 0);
    for (size_t i = 0; i + 1 < p.size(); ++i) p[i] -= root * p[i + 1];
  }
  return p;
}

}  // namespace

Transforms::Transforms(int results, int taps) : output(results) {
  const Row& points = points_of(results + taps - 2);
  for (const double point : points) {
    Row others = points;
    std::erase(others, point);
    double scale = 1;
    for (const double other : others) scale /= point - other;
    input.push_back(joined(with_roots(others), Row{0}));
    weights.push_back(
        transformed(sequence(0, taps), [&](int i) { return scale * std::pow(point, i); }));
    for (int i = 0; i < results; ++i) output[i].push_back(std::pow(point, i));
  }
  input.push_back(with_roots(points));
  weights.push_back(joined(Row(taps - 1), Row{1}));
  for (int i = 0; i < results; ++i) output[i].push_back(i == results - 1 ? 1 : 0);
}

Matrix transposed(const Matrix& matrix) {
  return transformed(sequence(0, matrix[0].size()), [&](int column) {
    return transformed(matrix, [&](const Row& row) { return row[column]; });
  });
}

Matrix kronecker(const Matrix& outer, const Matrix& inner) {
  Matrix result;
  for (const Row& left : outer) {
    for (const Row& right : inner) {
      Row& row = result.emplace_back();
      for (const double a : left) {
        for (const double b : right) row.push_back(a * b);
      }
    }
  }
  return result;
}

}  // namespace ingot::winograd
