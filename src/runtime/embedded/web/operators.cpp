// What custom operators need that the C++ library for WebAssembly lacks. It can't unwind, so what
// one throws becomes a trap, which the loader catches at the operator's edge.
#include <stdlib.h>
#include <string.h>

#include <exception>

#include "ingot/op_abi.h"
#include "loader.hpp"

namespace ingot::embedded {
namespace {

/// The Itanium ABI's type_info. Only that of a class with one base has the last field.
struct TypeInfo {
  const TypeInfo* const* virtual_table;
  const char* name;
  const TypeInfo* base;
};

bool is_exception(const TypeInfo* type) {
  while (strstr(type->virtual_table[-1]->name, "__si_class_type_info")) type = type->base;
  return strcmp(type->name, "St9exception") == 0;
}

constinit char* operator_error = nullptr;

void set_operator_error(const char* text) {
  *operator_error = '\0';
  strncat(operator_error, text, INGOT_OP_ERROR_BYTES - 1);
}

}  // namespace

extern "C" {

using Action = void (*)(void*);
/// It calls the next, and returns whether that trapped.
IMPORTED_AS("traps") bool loader_traps(Action action, void* argument);
EXPORTED_AS("runAction") void run_action(Action action, void* argument) { action(argument); }

/// Operators run on one thread, which lasts as long as the memory does.
int32_t embedded_at_thread_exit(void (*)(void*), void*, void*) asm("__cxa_thread_atexit");
int32_t embedded_at_thread_exit(void (*)(void*), void*, void*) { return 0; }

/// For ingot/op.hpp.
int32_t ingot_guard_operator(Action action, void* argument, char* error) {
  operator_error = error;
  set_operator_error("it aborted, or threw something that is not a std::exception");
  return loader_traps(action, argument);
}

void* embedded_allocate_exception(size_t bytes) asm("__cxa_allocate_exception");
void* embedded_allocate_exception(size_t bytes) { return malloc(bytes); }

void embedded_throw(void* thrown, const TypeInfo* type, void* (*destroy)(void*)) asm("__cxa_throw");
void embedded_throw(void* thrown, const TypeInfo* type, void* (*destroy)(void*)) {
  if (is_exception(type)) set_operator_error(static_cast<std::exception*>(thrown)->what());
  if (destroy) destroy(thrown);
  free(thrown);
  __builtin_trap();
}
}

}  // namespace ingot::embedded
