// x + y, pushed away from 0 by `smooth` on either side, with its gradient.
//
//   ingot op build smooth_add.cpp -o smooth_add.so
#include <cmath>
#include <ingot/op.hpp>

namespace op = ingot::op;

namespace {

template <typename T>
void add(const op::Call& call) {
  const T* x = call.input(0).data<T>();
  const T* y = call.input(1).data<T>();
  T* sum = call.output(0).data<T>();
  const T smooth = call.attribute<T>("smooth");
  for (int64_t i = 0, count = call.output(0).size(); i < count; ++i)
    sum[i] = x[i] + y[i] + smooth * std::tanh(x[i] + y[i]);
}

template <typename T>
void add_backward(const op::Call& call) {
  const T* x = call.input(0).data<T>();
  const T* y = call.input(1).data<T>();
  const T* gradient = call.input(2).data<T>();
  T* of_x = call.output(0).data<T>();
  T* of_y = call.output(1).data<T>();
  const T smooth = call.attribute<T>("smooth");
  for (int64_t i = 0, count = call.output(0).size(); i < count; ++i) {
    const T push = std::tanh(x[i] + y[i]);
    of_x[i] = of_y[i] = gradient[i] * (1 + smooth * (1 - push * push));
  }
}

bool is_single(const op::Call& call) { return call.input(0).dtype() == op::f32; }

}  // namespace

INGOT_OPERATOR(SmoothAdd)
    .input("x", {op::f32, op::f64})
    .input("y")
    .attribute("smooth", 0.5)
    .output("sum")
    .cpu([](const op::Call& call) { is_single(call) ? add<float>(call) : add<double>(call); });

INGOT_OPERATOR(SmoothAddBackward)
    .input("x", {op::f32, op::f64})
    .input("y")
    .input("gradient")
    .attribute("smooth", 0.5)
    .output("gradient_of_x")
    .output("gradient_of_y")
    .cpu([](const op::Call& call) {
      is_single(call) ? add_backward<float>(call) : add_backward<double>(call);
    });
