#include <list>

#include "base/file.hpp"
#include "base/vectors.hpp"
#include "driver/description.hpp"
#include "driver/export/platforms.hpp"
#include "driver/linked_operators.hpp"
#include "driver/output_path.hpp"
#include "driver/weight_stream.hpp"
#include "emit/llvm/bundled.hpp"
#include "runtime/c_header.hpp"

namespace ingot {
namespace {

/// Windows maps no image of 2 GiB or more, and the code needs some of that.
constexpr int64_t kMostWeightsInDll = 1'900'000'000;
/// Every import library has this symbol.
constexpr std::string_view kMarkOfImportLibrary = "__NULL_IMPORT_DESCRIPTOR";

Machine on_windows(Machine machine) {
  if (machine.architecture != Architecture::X86_64 || machine.has_gpu())
    fail("a library for Windows needs a target for x86-64, such as x86-64-v3, and not {}",
         machine.name());
  machine.system = System::Windows;
  return machine;
}

}  // namespace

void export_for_windows(Executable::State& state, const std::filesystem::path& path,
                        const std::string& symbol) {
  const emit::Operators operators =
      operators_for(state.variants[0].programs, on_windows(state.variants[0].machine));
  if (std::ranges::any_of(path.filename().string(), [](unsigned char c) { return c > 127; }))
    fail(
        "a program could not import {}, as Windows reads that name in its own code page; keep it "
        "to ASCII",
        quote(path.filename().string()));
  int64_t weight_bytes = 0;
  for (const Variant& variant : state.variants)
    weight_bytes += emit::room_for_weights(variant.programs);
  if (weight_bytes > kMostWeightsInDll)
    fail("the model's weights take {:.1f} GB, and a DLL has room for {:.1f} GB of them",
         weight_bytes / 1e9, kMostWeightsInDll / 1e9);
  const auto header_path = std::filesystem::path(path).replace_extension(".h");
  const auto imports_path = std::filesystem::path(path).replace_extension(".lib");
  check_not_users_own(header_path, kMarkOfIngot);
  check_not_users_own(imports_path, kMarkOfImportLibrary);

  // The plans and the loops serve as they are, but calls follow another convention.
  std::vector<emit::Object> objects;
  for (const Variant& variant : state.variants) {
    const Machine machine = on_windows(variant.machine);
    objects.push_back(emit::windows_data_object(variant.programs, machine,
                                                describe(variant, state.variants, symbol)));
    objects = joined(std::move(objects), emit::compile(variant.programs, machine));
  }
  const emit::WindowsLibrary linked =
      emit::link_windows_library(std::move(objects), path.filename(), symbol, operators);

  std::list<PendingFile> files;
  for (const auto& code : operators)
    files.emplace_back(path.parent_path() / (code->symbol + ".dll"), true).write(code->object);
  PendingFile& dll = files.emplace_back(path, true);
  stream_file(linked.dll, state, [&](std::string_view bytes) { dll.write(bytes); });
  files.emplace_back(imports_path).write(linked.import_library);
  files.emplace_back(header_path)
      .write(c_header(describe(state.variants[0], state.variants, symbol),
                      emit::bundled::abi_header()));
  for (PendingFile& file : files) file.commit();
}

}  // namespace ingot
