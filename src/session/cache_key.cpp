#include "session/cache_key.hpp"

#include <link.h>

#include <cstring>

#include "base/check.hpp"
#include "base/file.hpp"
#include "driver/targets.hpp"
#include "graph/custom_operator.hpp"
#include "graph/printer.hpp"

namespace ingot {
namespace {

using namespace std::string_view_literals;
using ProgramHeader = ElfW(Phdr);

std::string_view find_build_id(std::string_view notes, size_t alignment) {
  const auto aligned = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes.size();) {
    ElfW(Nhdr) note;
    std::memcpy(&note, &notes[at], sizeof note);
    const std::string_view owner = notes.substr(at + sizeof note, note.n_namesz);
    at = aligned(at + sizeof note + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID && owner == "GNU\0"sv) {
      return notes.substr(at, note.n_descsz);
    }
    at = aligned(at + note.n_descsz);
  }
  return {};
}

/// The hash that the linker put into the loaded library that holds this text.
std::string_view build_id_around(std::string_view literal) {
  struct Search {
    uintptr_t address;
    std::string_view id;
  } search{reinterpret_cast<uintptr_t>(literal.data())};
  const auto visit = [](dl_phdr_info* library, size_t /*size*/, void* data) {
    Search& search = *static_cast<Search*>(data);
    const std::span segments(library->dlpi_phdr, library->dlpi_phnum);
    const auto start = [&](const ProgramHeader& x) { return library->dlpi_addr + x.p_vaddr; };
    const auto holds = [&](const ProgramHeader& x) {
      return search.address - start(x) < x.p_memsz;
    };
    if (std::ranges::none_of(segments, holds)) return 0;
    for (const ProgramHeader& x : segments) {
      if (x.p_type != PT_NOTE || !search.id.empty()) continue;
      search.id = find_build_id({reinterpret_cast<const char*>(start(x)), x.p_memsz}, x.p_align);
    }
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  invariant(!search.id.empty(), "Ingot's libraries are linked with a build id");
  return search.id;
}

void add_build(emit::Hasher& hasher) {
  // The simplifier and the scalar operations are in the runtime's library, as the types' names are.
  hasher.add(INGOT_VERSION).add(build_id_around(INGOT_VERSION));
  hasher.add(build_id_around(short_name(DType::F32)));
}

// The bindings below stop compiling when a struct gains a field, which the key must then cover.

void add_target(emit::Hasher& hasher, const Target& target) {
  const auto& [vector_bytes, vector_registers, level2_cache_bytes, multiply_adds, dot_lhs, dot_rhs,
               processor, bytes_in_dot, shared_bytes, all_shared_bytes, multiprocessors,
               has_warpgroups, rounds_to_tf32, device, widens_float16, has_separate_adders,
               multiplies_bfloat16, has_matrix_unit, is_virtual, is_reproducible] = target.core;
  const auto& [cpu, architecture, system, tuned_for, required_features, variant, has_fallback, gpu,
               gpu_levels] = target.machine;
  hasher.add(vector_bytes).add(vector_registers).add(level2_cache_bytes).add(multiply_adds);
  hasher.add(short_name(dot_lhs))
      .add(short_name(dot_rhs))
      .add(static_cast<int>(processor))
      .add(bytes_in_dot);
  hasher.add(static_cast<int>(architecture)).add(static_cast<int>(system));
  hasher.add(cpu).add(tuned_for).add(required_features);
  hasher.add(shared_bytes)
      .add(all_shared_bytes)
      .add(multiprocessors)
      .add(has_warpgroups)
      .add(rounds_to_tf32)
      .add(widens_float16)
      .add(has_separate_adders)
      .add(multiplies_bfloat16)
      .add(has_matrix_unit)
      .add(is_virtual)
      .add(is_reproducible)
      .add(name_of(gpu))
      .add(std::as_bytes(std::span(gpu_levels)));
}

void add_tensor(emit::Hasher& hasher, const Tensor& tensor) {
  hasher.add(short_name(tensor.dtype()));
  hasher.add(std::as_bytes(std::span(tensor.shape()))).add(tensor.bytes());
}

void add_options(emit::Hasher& hasher, const CompileOptions& options) {
  const auto& [target, input_shapes, constants, disabled_passes, dump_to, on_stage, tune_seconds,
               operators, quantize, on_quantized, on_note, mesh, wrong_guesses, unpad, precision,
               calibrate, max_error, on_calibrated, reproducible, parameters] = options;
  add_target(hasher, find_target(options));
  hasher.add(digest_of_inputs(options)).add(quantize).add(mesh.size).add(mesh.rank);
  hasher.add(unpad).add(precision).add(std::bit_cast<int64_t>(max_error.value_or(NAN)));
  for (const auto& [name, samples] : calibrate) {
    hasher.add(name);
    for (int64_t i = 0; i < samples.count; ++i) add_tensor(hasher, samples.read(i));
  }
  for (const auto& [scope, path] : parameters) hasher.add(scope).add(MappedFile(path).bytes());
  for (const std::string& pass : disabled_passes) hasher.add(pass);
  for (const auto& custom : operators) hasher.add(custom->name).add(custom->identity);
}

/// A graph's text leaves out its constants' elements and its composites' bodies.
void add_graph(emit::Hasher& hasher, const Graph& graph) {
  hasher.add(print(graph));
  const std::vector<int> uses = count_uses(graph);
  for (const Node& node : graph.nodes()) {
    if (uses[node.id] == 0) continue;
    if (const auto* constant = node.as<prim::Constant>()) hasher.add(constant->tensor.bytes());
    if (const auto* call = node.as<prim::Extern>()) hasher.add(call->custom->identity);
    if (const auto* call = node.as<prim::Call>()) add_graph(hasher, *call->body);
    if (const prim::Control* control = node.control()) {
      for (const auto& body : control->bodies) add_graph(hasher, *body);
    }
  }
}

}  // namespace

emit::Digest digest_of(const ImportedFunction& function) {
  emit::Hasher hasher;
  add_graph(hasher, *function.graph);
  for (const std::string& port : function.complex_ports) hasher.add(port);
  return hasher.digest();
}

emit::Digest digest_of_inputs(const CompileOptions& options) {
  emit::Hasher hasher;
  hasher.add(options.input_shapes.size());
  for (const auto& [name, shape] : options.input_shapes) {
    hasher.add(name).add(shape.size());
    for (const DimSpec& size : shape) {
      std::visit([&](const auto& x) { hasher.add(size.index()).add(x); }, size);
    }
  }
  for (const auto& [name, tensor] : options.constants) add_tensor(hasher.add(name), tensor);
  for (const int guess : options.wrong_guesses) hasher.add(guess);
  return hasher.digest();
}

emit::Digest cache_key(const emit::Digest& model, const CompileOptions& options) {
  emit::Hasher hasher;
  add_build(hasher);
  hasher.add(model);
  add_options(hasher, options);
  return hasher.digest();
}

}  // namespace ingot
