// scale * a @ b, with its gradient. The kernels for the GPU and the CPU share their arithmetic.
//
//   ingot op build scaled_matmul.cu -o scaled_matmul.so
#include <ingot/op.hpp>

namespace op = ingot::op;

namespace {

template <typename T>
struct Matrix {
  const T* data;
  int64_t rows, columns, row_step, column_step;

  Matrix(const op::Input& x)
      : data(x.data<T>()), rows(x.dim(0)), columns(x.dim(1)), row_step(columns), column_step(1) {}

  Matrix transposed() const {
    Matrix other = *this;
    std::swap(other.rows, other.columns);
    std::swap(other.row_step, other.column_step);
    return other;
  }
};

template <typename T>
struct Product {
  Matrix<T> a, b;
  T scale;
  T* result;

  __host__ __device__ int64_t size() const { return a.rows * b.columns; }

  __host__ __device__ void compute(int64_t position) const {
    const T* row = a.data + position / b.columns * a.row_step;
    const T* column = b.data + position % b.columns * b.column_step;
    T sum = 0;
    for (int64_t k = 0; k < a.columns; ++k) sum += row[k * a.column_step] * column[k * b.row_step];
    result[position] = scale * sum;
  }
};

template <typename T>
__global__ void compute_each(Product<T> product) {
  const int64_t position = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (position < product.size()) product.compute(position);
}

template <bool kOnGpu, typename T>
void multiply(const op::Call& call, const Matrix<T>& a, const Matrix<T>& b, int output) {
  const Product<T> product{a, b, call.attribute<T>("scale"), call.output(output).data<T>()};
  constexpr int kThreads = 256;
  if (!kOnGpu) {
    for (int64_t position = 0; position < product.size(); ++position) product.compute(position);
  } else if (product.size() > 0) {
    const auto stream = static_cast<cudaStream_t>(call.stream());
    compute_each<<<(product.size() + kThreads - 1) / kThreads, kThreads, 0, stream>>>(product);
  }
}

template <bool kOnGpu>
void forward(const op::Call& call) {
  if (call.input(0).dtype() == op::f32)
    return multiply<kOnGpu, float>(call, call.input(0), call.input(1), 0);
  multiply<kOnGpu, double>(call, call.input(0), call.input(1), 0);
}

template <bool kOnGpu, typename T>
void backward_in(const op::Call& call) {
  const Matrix<T> a(call.input(0)), b(call.input(1)), gradient(call.input(2));
  multiply<kOnGpu>(call, gradient, b.transposed(), 0);
  multiply<kOnGpu>(call, a.transposed(), gradient, 1);
}

template <bool kOnGpu>
void backward(const op::Call& call) {
  call.input(0).dtype() == op::f32 ? backward_in<kOnGpu, float>(call)
                                   : backward_in<kOnGpu, double>(call);
}

op::Type type_of_product(const op::Inference& inference) {
  const op::Type a = inference.input(0), b = inference.input(1);
  inference.require(a.shape.size() == 2 && b.shape.size() == 2, "a and b must be matrices");
  inference.require(a.dtype == b.dtype, "a and b must have one type");
  inference.require_equal(a.shape[1], b.shape[0], "a must have a column for each row of b");
  return {a.dtype, {a.shape[0], b.shape[1]}};
}

}  // namespace

INGOT_OPERATOR(ScaledMatmul)
    .input("a", {op::f32, op::f64})
    .input("b")
    .attribute("scale", 1.0)
    .output("product")
    .infer([](const op::Inference& inference) {
      inference.set_output(0, type_of_product(inference));
    })
    .cpu(forward<false>)
    .cuda(forward<true>);

INGOT_OPERATOR(ScaledMatmulBackward)
    .input("a", {op::f32, op::f64})
    .input("b")
    .input("gradient")
    .attribute("scale", 1.0)
    .output("gradient_of_a")
    .output("gradient_of_b")
    .infer([](const op::Inference& inference) {
      inference.require_equal(type_of_product(inference), inference.input(2),
                              "the gradient must be like the product");
      inference.set_output(0, inference.input(0));
      inference.set_output(1, inference.input(1));
    })
    .cpu(backward<false>)
    .cuda(backward<true>);
