// A compiled model is linked the same way for a file and for this process.
#include "base/c_text.hpp"
#include "base/file.hpp"
#include "base/interrupt.hpp"
#include "base/mapped_pages.hpp"
#include "base/process.hpp"
#include "base/vectors.hpp"
#include "driver/compile.hpp"
#include "driver/description.hpp"
#include "driver/export/platforms.hpp"
#include "driver/external_weights.hpp"
#include "driver/linked_operators.hpp"
#include "driver/output_path.hpp"
#include "driver/weight_stream.hpp"
#include "emit/c/source.hpp"
#include "emit/llvm/bundled.hpp"
#include "runtime/artifact_file.hpp"
#include "runtime/c_header.hpp"
#include "runtime/embedded/weights.hpp"
#include "runtime/load.hpp"

namespace ingot {
namespace {

constexpr const char* kDefaultSymbol = "ingot_model";

std::string symbol_for(const std::filesystem::path& path, const ExportOptions& options) {
  check_c_name(options.name);
  return "ingot_" + (options.name.empty() ? c_name(path.stem()) : options.name);
}

std::string description_of(const Executable::State& state, const std::string& symbol) {
  return state.linked.empty() ? describe(state.variants[0], state.variants, symbol)
                              : read_artifact_file(as_bytes(std::span(state.linked))).description;
}

std::string c_source(const Executable::State& state, const std::string& symbol) {
  constexpr std::string_view kInclude = "#include \"abi.h\"\n";
  std::string headers =
      fmt::format("{}\n{}", emit::bundled::abi_header(), emit::bundled::op_abi_header());
  headers.erase(headers.find(kInclude), kInclude.size());
  return emit::c::source(state.variants[0].programs, symbol,
                         describe(state.variants[0], state.variants, symbol), headers);
}

std::string build_c(const Executable::State& state, const std::string& symbol,
                    const std::filesystem::path& workspace) {
  const TemporaryFolder folder;
  if (!workspace.empty()) make_folder(workspace);
  const auto keep = [&](const std::string& name, std::string_view content) {
    std::string path =
        workspace.empty() ? folder / name : (std::filesystem::absolute(workspace) / name).string();
    write_file(path, content);
    return path;
  };
  Command command = joined(program_from("CC", "cc"),
                           Command{"-std=c99", "-O2", "-fPIC", "-shared", "-o", folder / "model.so",
                                   keep(symbol + ".c", c_source(state, symbol))});
  for (const auto& code : linked_code(state.variants[0].programs)) {
    command.push_back(keep(code->symbol + ".o", code->object));
    for (const auto& [name, path] : code->libraries) command.push_back(path);
    command.emplace_back("-Wl,--allow-multiple-definition");
    if (!code->search_path.empty())
      command = joined(command, Command{"-Xlinker", "--rpath=" + code->search_path});
  }
  run_program(joined(command, Command{"-lm"}));
  return std::string(MappedFile(folder / "model.so").text());
}

void check_makes_library(const Executable::State& state) {
  if (state.variants[0].machine.system == System::Web)
    fail(
        "code for wasm32 makes no library; write it to a file that ends in .wasm, and load that "
        "from JavaScript");
  if (state.variants[0].machine.system == System::BareMetal) {
    fail(
        "code for a microcontroller makes no library; write it to a .tar, as `ingot compile "
        "--output-format mlf` does, and run it with `ingot micro`");
  }
}

/// `external` is the file of the weights, if they go into one.
std::vector<emit::Object> objects_of(const Executable::State& state, const std::string& symbol,
                                     const std::filesystem::path& workspace,
                                     const std::optional<ExternalWeights>& external = {}) {
  std::vector<emit::Object> objects;
  std::optional<int64_t> offset;
  if (external) offset = external->frame.before.size();
  for (const Variant& variant : state.variants) {
    objects.push_back(emit::data_object(variant.programs, variant.machine,
                                        describe(variant, state.variants, symbol), variant.images,
                                        offset));
    if (offset) *offset += emit::room_for_weights(variant.programs);
    objects = joined(std::move(objects), variant.objects);
  }
  if (external)
    objects.push_back(emit::expected_weights_object(external->expected, state.variants[0].machine));
  if (!workspace.empty()) {
    make_folder(workspace);
    for (int i = 0; const std::string_view object : objects) {
      write_file(workspace / fmt::format("{}-{}.o", symbol, i++), object);
    }
  }
  return objects;
}

/// Links the code alone.
emit::Frame link(const Executable::State& state, const std::string& symbol,
                 const std::filesystem::path& workspace = {},
                 const std::optional<ExternalWeights>& external = {}) {
  if (!state.linked.empty()) return {state.linked};
  check_makes_library(state);
  if (state.variants[0].machine.system == System::Hosted)
    return {build_c(state, symbol, workspace)};
  return emit::frame_weights(run_abandonably(
      [objects = objects_of(state, symbol, workspace, external),
       machine = state.variants[0].machine, symbol,
       operators = operators_for(state.variants[0].programs, state.variants[0].machine)]() mutable {
        return emit::link(std::move(objects), machine, symbol, operators);
      }));
}

emit::Frame link_statically(const Executable::State& state, const std::string& symbol,
                            const std::filesystem::path& workspace, bool is_archive) {
  check_makes_library(state);
  const emit::Frame object = emit::frame_object(
      run_abandonably(
          [objects = objects_of(state, symbol, workspace), machine = state.variants[0].machine,
           operators =
               operators_for(state.variants[0].programs, state.variants[0].machine)]() mutable {
            return emit::link_relocatable(std::move(objects), machine, operators);
          }),
      symbol);
  return is_archive ? emit::in_archive(object, symbol) : object;
}

}  // namespace

std::string Executable::description() const { return description_of(*state_, kDefaultSymbol); }

Executable Executable::from_library(std::string bytes) {
  const auto state = std::make_shared<State>();
  state->linked = std::move(bytes);
  read_artifact_file(as_bytes(std::span(state->linked)));
  return Executable(state);
}

std::string Executable::library() const {
  const emit::Frame frame = link(*state_, kDefaultSymbol);
  std::string bytes;
  bytes.reserve(frame.before.size() + frame.weight_bytes + frame.after.size());
  stream_file(frame, *state_, [&](std::string_view next) {
    read_in_pieces(as_bytes(std::span(next)), [&](std::span<const std::byte> piece) {
      bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
    });
  });
  return bytes;
}

std::shared_ptr<Module> Executable::load(const ModuleOptions& options) const {
  const emit::Frame frame = link(*state_, kDefaultSymbol);
  ScratchFile file;
  move_to_file(frame, *state_, file);
  return load_module(file, options);
}

std::shared_ptr<Module> Executable::jit(bool force_recompile) const {
  const std::lock_guard lock(state_->jit_mutex);
  if (force_recompile || !state_->jitted) state_->jitted = load({});
  return state_->jitted;
}

Executable::Function Executable::operator[](const std::string& name) const {
  std::shared_ptr<Module> module = jit();
  module->function(name);
  return [module, name](const std::vector<Tensor>& arguments) {
    return module->call(arguments, name);
  };
}

void Executable::export_library(const std::filesystem::path& path,
                                const ExportOptions& options) const {
  const auto header_path = std::filesystem::path(path).replace_extension(".h");
  if (header_path == path)
    fail("{} is the name for the library's header; end it in .so", quote(path.string()));
  check_library_suffix(path);
  check_not_part_of_model(path, state_->source, state_->parameters);
  const std::string symbol = symbol_for(path, options);
  if (!state_->linked.empty() && (!options.name.empty() || path.extension() == ".c"))
    fail(
        "this executable is linked already, so it can be written only as a library under its own "
        "name");

  if (!state_->linked.empty()) {
    refuse_other_kinds(path, "an executable that is linked already", ".so");
  } else if (state_->variants[0].machine.system == System::Hosted) {
    refuse_other_kinds(path, "portable C", ".c, and build that");
  }
  if (options.external_weights)
    refuse_other_kinds(path, "a model with external weights", ".so, or keep the weights inside");

  if (path.extension() == ".wasm") {
    if (state_->variants[0].machine.system != System::Web)
      fail("{} names a WebAssembly module; compile for the target wasm32, or end the name in .so",
           quote(path.string()));
    return export_for_web(*state_, path, symbol);
  }
  check_not_same_file(header_path, state_->source);
  if (suffix_of(path) == ".dll") return export_for_windows(*state_, path, symbol);
  check_not_users_own(header_path, kMarkOfIngot);
  const std::string description = description_of(*state_, symbol);

  const bool is_static = names_static_code(path);
  const bool is_source = path.extension() == ".c";
  if (is_source && state_->variants[0].machine.system != System::Hosted)
    fail("only the target 'c' writes source, such as {}; choose it, or end the name in .so",
         quote(path.string()));
  if (is_source && !linked_code(state_->variants[0].programs).empty())
    fail(
        "a custom operator from a library is machine code, which a file of C can't hold; end the "
        "name in .so, or write the operator as a kernel in Python");

  const auto weights_path = std::filesystem::path(path).replace_extension(embedded::kWeightsSuffix);
  if (options.external_weights) {
    if (!state_->linked.empty() || state_->variants[0].machine.system == System::Hosted)
      fail("portable C, and an executable that is linked already, hold their weights themselves");
    if (weights_path == path)
      fail("{} is the name for the weights; end it in .so", quote(path.string()));
    // A model's external data may have such a name.
    check_not_users_own(weights_path, embedded::WeightsHeader().magic);
  }

  // These come first, so that a process that is killed meanwhile leaves no pending files.
  std::optional<ExternalWeights> external;
  if (options.external_weights) external = frame_external_weights(*state_);
  const emit::Frame content = is_source   ? emit::Frame{c_source(*state_, symbol)}
                              : is_static ? link_statically(*state_, symbol, options.workspace_dir,
                                                            path.extension() == ".a")
                                          : link(*state_, symbol, options.workspace_dir, external);
  const auto fill = [&](PendingFile& file, const emit::Frame& frame) {
    stream_file(frame, *state_, [&](std::string_view bytes) { file.write(bytes); });
  };
  PendingFile library(path, !is_source && !is_static);
  PendingFile header(header_path);
  fill(library, content);
  header.write(c_header(description, emit::bundled::abi_header()));
  if (external) {
    PendingFile weights(weights_path);
    fill(weights, external->frame);
    weights.commit();
  }
  library.commit();
  header.commit();
}

}  // namespace ingot
