/* Prints the word that is spoken in each second of audio. build.py puts it into a project, beside
   the two models and clips.h. On a real board, give `listen` the samples of a microphone. */
#include "clips.h"
#include "model/ingot_classifier.h"
#include "model/ingot_front_end.h"
#include "print.h"

/* The front end turns 30 ms into a row of features, and moves on by 20 ms. */
enum {
  kStride = 320,
  kRow = INGOT_FRONT_END_OUTPUT0_COUNT,
  kRows = INGOT_CLASSIFIER_INPUT0_COUNT / kRow,
  kWordCount = 4,
};

#if INGOT_FRONT_END_INPUT0_COUNT != 480 || INGOT_FRONT_END_OUTPUT0_COUNT != 40 || \
    INGOT_CLASSIFIER_INPUT0_COUNT != 49 * 40 || INGOT_CLASSIFIER_OUTPUT0_COUNT != 4
#error "the models must have the inputs and outputs of micro_speech's front end and classifier"
#endif
/* A model of floats would write past these arrays. */
#pragma GCC diagnostic error "-Wincompatible-pointer-types"

static const char* const kWords[kWordCount] = {"silence", "unknown", "yes", "no"};
static int8_t features[kRows * kRow];

static const char* listen(const int16_t* samples) {
  int8_t scores[kWordCount];
  int fault = 0;
  /* The front end remembers the noise. Reset it for a new recording, but not within a stream. */
  ingot_front_end_reset();
  for (int row = 0; row < kRows; ++row)
    fault |= ingot_front_end_run(samples + row * kStride, features + row * kRow);
  if (fault != 0 || ingot_classifier_run(features, scores) != 0) return "a model met a fault";
  int best = 0;
  for (int word = 1; word < kWordCount; ++word) {
    if (scores[word] > scores[best]) best = word;
  }
  return kWords[best];
}

void ingot_main(void) {
  for (int clip = 0; clip < CLIP_COUNT; ++clip) {
    print_text(listen(kClips[clip]));
    for (int i = 0; PRINTS_FEATURES && i < kRows * kRow; ++i) print_integer(features[i]);
    print_text("\r\n");
  }
  print_text("done\r\n");
}
