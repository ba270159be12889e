// Loading the sample program's library, and calling it as a Module.
#include <elf.h>
#include <sys/stat.h>

#include <random>
#include <thread>

#include "base/file.hpp"
#include "ingot/error.hpp"
#include "runtime/artifact_file.hpp"
#include "support/folder.hpp"

#include <fstream>
#include "runtime/load.hpp"

namespace ingot {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

std::string sample() { return std::string(MappedFile(SAMPLE_LIBRARY).text()); }

std::string sample_with(std::string_view old_text, std::string_view new_text) {
  std::string library = sample();
  return library.replace(library.find(old_text), new_text.size(), new_text);
}

std::string sample_with_weight(int weight) {
  return sample_with("2 is the weight", std::to_string(weight));
}

std::string sample_with_header(void (*change)(Elf64_Ehdr&)) {
  std::string library = sample();
  change(*reinterpret_cast<Elf64_Ehdr*>(library.data()));
  return library;
}

std::span<const std::byte> bytes_of(std::string_view text) { return as_bytes(std::span(text)); }

/// For these, `main` gives its weight plus `shift` everywhere.
std::vector<Tensor> inputs(int64_t rows, int32_t shift = 0) {
  const Tensor a(DType::F32, {rows, 4});
  const Tensor b(DType::I32, {rows});
  std::ranges::fill(a.elements<float>(), 1);
  std::ranges::fill(b.elements<int32_t>(), shift);
  return {a, b};
}

std::vector<float> floats(const Tensor& tensor) {
  return {tensor.elements<float>().begin(), tensor.elements<float>().end()};
}

float weight_of(Module& module) { return floats(module.call(inputs(8))[0])[0]; }

template <typename Action>
std::string user_error(const Action& action) {
  try {
    action();
  } catch (const UserError& error) {
    return error.what();
  }
  return "no error";
}

TEST(Module, DescribesItself) {
  const auto module = load_module(SAMPLE_LIBRARY, {.threads = 3});
  EXPECT_EQ(module->threads(), 3);
  EXPECT_EQ(module->description(), read_description(SAMPLE_LIBRARY));
  EXPECT_EQ(module->functions().size(), 2);
  EXPECT_THAT(module->function().inputs[0],
              testing::FieldsAre("a", DType::F32, ElementsAre(-1, 4), ElementsAre("rows", "4"),
                                 false, false, std::nullopt));
  EXPECT_EQ(user_error([&] { module->function("other"); }),
            "function 'other' is unknown; the model's functions are: 'main', 'reserve'");
}

TEST(Module, OutputsAreAlignedAndOutliveIt) {
  auto module = load_module(SAMPLE_LIBRARY);
  std::vector<Tensor> kept;
  for (int rows = 0; rows < 10; ++rows) kept.push_back(module->call(inputs(rows, rows))[0]);
  module.reset();
  for (int rows = 0; rows < 10; ++rows) {
    EXPECT_THAT(kept[rows].shape(), ElementsAre(rows, 4));
    EXPECT_THAT(floats(kept[rows]), Each(2 + rows));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(kept[rows].data()) % 64, 0);
  }
}

TEST(Module, TakesInputsByName) {
  const auto module = load_module(SAMPLE_LIBRARY);
  const NamedTensor a = {"a", inputs(2)[0]};
  const NamedTensor b = {"b", inputs(2, 5)[1]};
  const std::vector<NamedTensor> outputs = module->run(std::vector{b, a});
  EXPECT_THAT(floats(outputs[0].tensor), Each(7));
  EXPECT_EQ(outputs[1].name, "count");

  const auto error = [&](const std::vector<NamedTensor>& given) {
    return user_error([&] { module->run(given); });
  };
  EXPECT_EQ(error({a}), "input 'b' is missing; the model's inputs are: 'a', 'b'");
  EXPECT_EQ(error({a, b, {"c"}}), "input 'c' is unknown; the model's inputs are: 'a', 'b'");
  EXPECT_EQ(error({a, a}), "input 'a' is given twice; the model's inputs are: 'a', 'b'");
  EXPECT_EQ(error({a, {"b", a.tensor}}), "input 'b' must be i32[rows], but is f32[2,4]");
  EXPECT_EQ(error({a, {"b", inputs(2, -1)[1]}}), "b holds -1 (rows=2)");
}

TEST(Module, ThreadsCallAtOnceAndTheirProfilesAddUp) {
  const auto module = load_module(SAMPLE_LIBRARY, {.threads = 2, .profile = true});
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 6; ++caller) {
    callers.emplace_back([&, caller] {
      for (int i = 0; i < 300; ++i) {
        ASSERT_THAT(floats(module->call(inputs(i % 40, caller))[0]), Each(2 + caller));
        ASSERT_EQ(module->profile().size(), 2);
      }
    });
  }
  callers.clear();
  EXPECT_THAT(module->profile(), Each(testing::Field(&IngotStepProfile::runs, 1800)));
  EXPECT_TRUE(load_module(SAMPLE_LIBRARY)->profile().empty());
}

class Loading : public FolderTest {
 protected:
  std::string refusal(std::string_view content) const {
    return user_error([&] { load_module(write("bad.so", content)); });
  }
};

TEST_F(Loading, TakesAnyNameAndRelativePaths) {
  const fs::path original = fs::current_path();
  fs::current_path(folder_);
  for (const char* name : {"model", "libc.so.6", "$ORIGIN/a b.bin"}) {
    write(name, sample());
    EXPECT_EQ(weight_of(*load_module(name)), 2) << name;
  }
  fs::current_path(original);
}

TEST_F(Loading, AReplacedFileGivesNewCodeAndOldModulesKeepTheirs) {
  std::vector<std::shared_ptr<Module>> modules;
  for (int weight = 0; weight < 6; ++weight) {
    const fs::path path = write("model.so", sample_with_weight(weight));
    modules.push_back(load_module(path));
    EXPECT_EQ(weight_of(*load_module(path)), weight);
  }
  for (int weight = 0; weight < 6; ++weight) EXPECT_EQ(weight_of(*modules[weight]), weight);
}

TEST_F(Loading, LibrariesInMemoryStayApart) {
  const auto three = load_module(bytes_of(sample_with_weight(3)), {});
  const auto four = load_module(bytes_of(sample_with_weight(4)), {});
  EXPECT_EQ(weight_of(*three), 3);
  EXPECT_EQ(weight_of(*four), 4);
}

TEST_F(Loading, LeavesNoFilesOrMappingsBehind) {
  const auto files_before = entries_in("/proc/self/fd");
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(weight_of(*load_module(write("model.so", sample()), {.threads = 2})), 2);
    EXPECT_EQ(weight_of(*load_module(bytes_of(sample()), {.threads = 2})), 2);
    EXPECT_THROW(load_module(folder_ / "model.so", {.threads = -1}), UserError);
  }
  EXPECT_EQ(entries_in("/proc/self/fd"), files_before);
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    EXPECT_THAT(line, Not(testing::AnyOf(HasSubstr("model.so"), HasSubstr("memfd:ingot"))));
  }
}

TEST_F(Loading, RefusesWhatIsNotAFile) {
  ASSERT_EQ(mkfifo((folder_ / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(user_error([&] { load_module(folder_ / "pipe"); }), HasSubstr("not a regular file"));
  EXPECT_THAT(user_error([&] { load_module(folder_); }), HasSubstr("not a regular file"));
  EXPECT_THAT(user_error([&] { load_module(folder_ / "gone.so"); }),
              HasSubstr("gone.so: can't read it: No such file"));
}

TEST_F(Loading, RefusesForeignAndNewerFiles) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "it is empty"},
      {"some text", "not a shared library"},
      {sample_with(".ingot.description", ".other"), "has no .ingot.description section"},
      {sample_with(R"({"format_version":1)", "["), "not a JSON object"},
      {sample_with(R"("format_version":1)", R"("format_version":2)"), "format_version is 2"},
      {sample_with(R"("abi_version":1)", R"("abi_version":7)"), "upgrade Ingot"},
      {sample_with(R"("symbol":)", R"("cymbal")"), "has no symbol"},
      {sample_with(R"("ingot_sample")", R"("ingot_simple")"), "doesn't export 'ingot_simple'"},
      {sample_with("pthread_join", "pthread_jump"), "undefined symbol: pthread_jump"},
      {sample_with_header([](auto& h) { h.e_ident[EI_CLASS] = ELFCLASS32; }), "not a 64-bit"},
      {sample_with_header([](auto& h) { h.e_machine = EM_RISCV; }), "another architecture"},
      {sample_with_header([](auto& h) { h.e_shoff = UINT64_MAX - 8; }), "damaged"},
  };
  for (const auto& [content, message] : cases) {
    EXPECT_THAT(refusal(content), AllOf(HasSubstr("bad.so: "), HasSubstr(message)));
  }
}

TEST_F(Loading, RefusesEveryTruncation) {
  const std::string library = sample();
  for (size_t size = library.size() - 1; size >= SELFMAG; size -= size / 50 + 1) {
    ASSERT_THAT(refusal(library.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST_F(Loading, ReadsTheDescriptionOfAnotherArchitecture) {
  const std::string library = sample_with_header([](auto& h) { h.e_machine = EM_RISCV; });
  EXPECT_THAT(read_description(write("other.so", library)), HasSubstr("ingot_sample"));
}

TEST_F(Loading, DamagedHeadersAreReadWithinBounds) {
  constexpr size_t kHeaderBytes = 2000;
  const std::string library = sample();
  std::mt19937 random(1);
  int refused = 0;
  for (int i = 0; i < 2000; ++i) {
    std::string damaged = library;
    for (int k = 0; k < 8; ++k) {
      const size_t offset = random() % kHeaderBytes;
      damaged[k % 2 ? offset : damaged.size() - 1 - offset] = static_cast<char>(random());
    }
    refused += user_error([&] { read_artifact_file(bytes_of(damaged)); }) != "no error";
  }
  EXPECT_GT(refused, 0);
}

TEST_F(Loading, RefusesALibraryThatNeedsMoreThanTheCpuHas) {
  EXPECT_THAT(user_error([] { load_module(DEMANDING_LIBRARY); }),
              HasSubstr("this CPU lacks instructions"));
}

}  // namespace
}  // namespace ingot
