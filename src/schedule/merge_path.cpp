// A binary search finds how many of the elements before a place come from the left run, which
// leaves one candidate in each run.
#include "schedule/merge_path.hpp"

namespace ingot::schedule {

using loops::Register;
using loops::Variable;

Register source_in_merge(Register place, Register left, Register run, Register length,
                         const GoesBefore& goes_before) {
  loops::Builder& b = place.builder();
  const Register right = minimum(left + run, length);
  const Register end = minimum(right + run, length);
  // If the left run has got as far as one element, the right has got as far as this.
  const auto opposite = [&](Register in_left) { return right + place - in_left; };

  const Variable low(maximum(left, opposite(end)));
  const Variable high(minimum(place, right));
  b.repeat_while([&] { return less(low.get(), high.get()); },
                 [&] {
                   const Register middle = (low.get() + high.get()) >> 1;
                   // Of equal elements, those of the left run come first.
                   const Register is_too_far = goes_before(opposite(middle) - 1, middle);
                   low.set(where(is_too_far, low.get(), middle + 1));
                   high.set(where(is_too_far, middle, high.get()));
                 });
  // A run that is used up is stood for by the other.
  const Register x = where(less(low.get(), right), low.get(), opposite(low.get()));
  const Register y = where(less(opposite(low.get()), end), opposite(low.get()), x);
  return where(goes_before(y, x), y, x);
}

}  // namespace ingot::schedule
