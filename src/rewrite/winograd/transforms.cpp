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

Transforms for_floats(int results, int taps) {
  Transforms found{.output = Matrix(results)};
  auto& [input, weights, output] = found;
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
  return found;
}

Transforms for_integers(int results, int taps) {
  if (taps == 1) return {{{1}}, {{1}}, {{1}}};
  // The points are 0, 1 and -1, and for the larger tile 2 and -2. The fractions of G have moved to
  // A.
  if (results == 2) {
    return {{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}},
            {{1, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 1}},
            {{2, 1, 1, 0}, {0, 1, -1, 2}}};
  }
  return {
      {{4, 0, -5, 0, 1, 0},
       {0, -4, -4, 1, 1, 0},
       {0, 4, -4, -1, 1, 0},
       {0, -2, -1, 2, 1, 0},
       {0, 2, -1, -2, 1, 0},
       {0, 4, 0, -5, 0, 1}},
      {{1, 0, 0}, {1, 1, 1}, {1, -1, 1}, {1, 2, 4}, {1, -2, 4}, {0, 0, 1}},
      {{6, -4, -4, 1, 1, 0}, {0, -4, 4, 2, -2, 0}, {0, -4, -4, 4, 4, 0}, {0, -4, 4, 8, -8, 24}}};
}

int gain_of_integers(int results) { return results == 4 ? 24 : results; }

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
