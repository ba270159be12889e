// A compiled model is linked the same way for a file and for this process.
#include "base/file.hpp"
#include "base/vectors.hpp"
#include "driver/description.hpp"
#include "driver/pipeline.hpp"
#include "emit/llvm/bundled.hpp"
#include "runtime/c_header.hpp"
#include "runtime/load.hpp"

namespace ingot {
namespace {

constexpr const char* kDefaultSymbol = "ingot_model";

bool fits_identifier(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

std::string symbol_for(const std::filesystem::path& path, const ExportOptions& options) {
  if (!std::ranges::all_of(options.name, fits_identifier)) {
    fail("the name {} may hold only ASCII letters, digits and underscores", quote(options.name));
  }
  std::string name = options.name.empty() ? path.stem().string() : options.name;
  std::ranges::replace_if(name, std::not_fn(fits_identifier), '_');
  return "ingot_" + name;
}

std::string link(const Executable::State& state, const std::string& symbol,
                 const std::filesystem::path& workspace = {}) {
  std::vector<emit::Object> objects;
  for (const Variant& variant : state.variants) {
    objects.push_back(emit::data_object(variant.program, variant.machine,
                                        describe(variant, state.variants, symbol)));
    objects = joined(std::move(objects), variant.objects);
  }
  if (!workspace.empty()) {
    make_folder(workspace);
    for (int i = 0; const std::string_view object : objects) {
      write_file(workspace / fmt::format("{}-{}.o", symbol, i++), object);
    }
  }
  return emit::link(std::move(objects), state.variants[0].machine, symbol);
}

}  // namespace

std::string Executable::description() const {
  return describe(state_->variants[0], state_->variants, kDefaultSymbol);
}

std::string Executable::library() const { return link(*state_, kDefaultSymbol); }

std::shared_ptr<Module> Executable::load(const ModuleOptions& options) const {
  const std::string bytes = library();
  return load_module(std::as_bytes(std::span(bytes)), options);
}

std::shared_ptr<Module> Executable::jit(bool force_recompile) const {
  const std::lock_guard lock(state_->jit_mutex);
  if (force_recompile || !state_->jitted) state_->jitted = load({});
  return state_->jitted;
}

void Executable::export_library(const std::filesystem::path& path,
                                const ExportOptions& options) const {
  const auto header_path = std::filesystem::path(path).replace_extension(".h");
  if (header_path == path)
    fail("{} is the name for the library's header; end it in .so", quote(path.string()));
  check_not_same_file(path, state_->source);
  check_not_same_file(header_path, state_->source);
  const std::string symbol = symbol_for(path, options);
  const std::string description = describe(state_->variants[0], state_->variants, symbol);

  PendingFile library(path, true);
  PendingFile header(header_path);
  library.write(link(*state_, symbol, options.workspace_dir));
  header.write(c_header(description, emit::bundled::abi_header()));
  library.commit();
  header.commit();
}

}  // namespace ingot
