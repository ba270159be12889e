// libFuzzer's entry. INGOT_READER names the reader.
#include <cstdint>
#include <cstdlib>

#include "fuzz/readers.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const ingot::test::Reader reader = ingot::test::all_readers().at(getenv("INGOT_READER"));
  ingot::test::is_read(reader, {reinterpret_cast<const char*>(data), size});
  return 0;
}
