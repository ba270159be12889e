// A dense layer and a ReLU, for any count of rows.
func.func @layer(%x: tensor<?x2xf32>) -> tensor<?x3xf32> {
  %weights = stablehlo.constant dense<[[1.0, 0.0, 1.0], [0.0, 1.0, 1.0]]> : tensor<2x3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %largest = stablehlo.constant dense<0x7F800000> : tensor<f32>
  %sums = stablehlo.dot_general %x, %weights, contracting_dims = [1] x [0]
      : (tensor<?x2xf32>, tensor<2x3xf32>) -> tensor<?x3xf32>
  %y = stablehlo.clamp %zero, %sums, %largest
      : (tensor<f32>, tensor<?x3xf32>, tensor<f32>) -> tensor<?x3xf32>
  return %y : tensor<?x3xf32>
}
