/* ingot compile examples/demo/digits.onnx -o digits.so
 * cc examples/c/digits.c -I. ./digits.so -o digits && ./digits */
#include <stdio.h>

#include "digits.h"

int main(void) {
  const char* seven = "..+####...+++##......#+...+###+...+##++....##......#+.....+#....";
  float pixels[64];
  for (int i = 0; i < 64; ++i) pixels[i] = seven[i] == '#' ? 1 : seven[i] == '+' ? 0.5f : 0;
  int64_t shape[] = {1, 1, 8, 8};
  IngotTensor image = {pixels, {INGOT_CPU, 0}, 4, {INGOT_FLOAT, 32, 1}, shape, NULL, 0};
  IngotTensor output = {0}; /* the call fills it in */

  const IngotArtifact* model = ingot_digits();
  IngotContext* context = NULL;
  if (model->create_context(NULL, &context) != INGOT_OK ||
      model->call(context, 0, &image, 1, &output, 1) != INGOT_OK) {
    fprintf(stderr, "%s\n", model->last_error(context));
    return 1;
  }

  const float* scores = output.data;
  int best = 0;
  for (int i = 1; i < 10; ++i) best = scores[i] > scores[best] ? i : best;
  printf("This is a %d.\n", best);
  model->destroy_context(context);
  return 0;
}
