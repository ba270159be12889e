#include "formats/gguf.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/check.hpp"
#include "base/file.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "formats/file_kind.hpp"

namespace ingot {
namespace {

constexpr std::string_view kGgufMagic = "GGUF";
/// The largest vocabularies have about a million tokens, scores and merges.
constexpr uint64_t kMostGgufValues = 1 << 24;
constexpr int kDeepestGgufArray = 8;
constexpr uint32_t kLargestGgufRank = 4;

constexpr uint32_t kGgufString = 8;

class GgufReader {
 public:
  GgufReader(const std::filesystem::path& path, bool keeps_words)
      : file_(std::make_shared<const MappedFile>(path)),
        rest_(file_->text()),
        keeps_words_(keeps_words) {}

  Gguf read() {
    check_version();
    const auto tensor_count = number<uint64_t>();
    Gguf gguf{nlohmann::json::object()};
    for (auto count = number<uint64_t>(); count > 0; --count) {
      const std::string key(text());
      if (!gguf.metadata.emplace(key, value(number<uint32_t>(), 0)).second)
        fail("it is damaged: the key {} occurs twice", quote(key));
    }
    std::vector<Description> descriptions;
    while (descriptions.size() < tensor_count) descriptions.push_back(description());

    const nlohmann::json given = gguf.metadata.value("general.alignment", nlohmann::json(32U));
    const uint64_t alignment = given.is_number_unsigned() ? given.get<uint64_t>() : 0;
    if (alignment < 8 || alignment % 8 != 0) fail("its alignment is not a multiple of 8");
    const size_t padding =
        (alignment - (file_->text().size() - rest_.size()) % alignment) % alignment;
    rest_.remove_prefix(std::min(padding, rest_.size()));
    for (const Description& x : descriptions) {
      const Tensor stored = with_context([&] { return "tensor " + quote(x.name); },
                                         [&] { return place(x, alignment); });
      if (!gguf.tensors.emplace(x.name, GgufTensor{x.type, stored}).second)
        fail("it is damaged: the tensor {} occurs twice", quote(x.name));
    }
    return gguf;
  }

 private:
  struct Description {
    std::string name;
    std::vector<int64_t> shape;
    const GgufType* type;
    uint64_t offset;
  };

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) fail("it is truncated or damaged: its header runs past its end");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  template <typename T>
  T number() {
    T x;
    std::memcpy(&x, take(sizeof x).data(), sizeof x);
    return x;
  }

  std::string_view text() { return take(number<uint64_t>()); }

  void check_version() {
    if (!rest_.starts_with(kGgufMagic)) {
      const std::optional<FileKind> other = other_kind_of(rest_);
      fail("it is {}not a GGUF file", other ? fmt::format("{}, and ", other->what) : "");
    }
    take(kGgufMagic.size());
    const auto version = number<uint32_t>();
    if (version != 0 && version % (1 << 16) == 0) fail("it is for big-endian machines");
    if (version != 2 && version != 3)
      fail("its version is {}, and only 2 and 3 are known", version);
  }

  void count_value() {
    if (++values_ > kMostGgufValues)
      fail("its header is past the limit of {} values", kMostGgufValues);
  }

  nlohmann::json value(uint32_t type, int depth) {
    count_value();
    switch (type) {
      case 0: return number<uint8_t>();
      case 1: return number<int8_t>();
      case 2: return number<uint16_t>();
      case 3: return number<int16_t>();
      case 4: return number<uint32_t>();
      case 5: return number<int32_t>();
      case 6: return number<float>();
      case 7: return number<uint8_t>() != 0;
      case kGgufString: return text();
      case 9: return array(depth + 1);
      case 10: return number<uint64_t>();
      case 11: return number<int64_t>();
      case 12: return number<double>();
      default: fail("it is damaged: a value has the type {}", type);
    }
  }

  nlohmann::json array(int depth) {
    if (depth > kDeepestGgufArray) fail("its arrays nest deeper than {}", kDeepestGgufArray);
    const auto type = number<uint32_t>();
    nlohmann::json all = nlohmann::json::array();
    for (auto count = number<uint64_t>(); count > 0; --count) {
      if (type == kGgufString && !keeps_words_) {
        count_value();
        text();
      } else {
        all.push_back(value(type, depth));
      }
    }
    return all;
  }

  Description description() {
    count_value();
    Description x{std::string(text())};
    const auto rank = number<uint32_t>();
    if (rank > kLargestGgufRank)
      fail("it is damaged: the tensor {} has {} axes", quote(x.name), rank);
    // The innermost size comes first.
    while (x.shape.size() < rank) x.shape.insert(x.shape.begin(), number<int64_t>());
    const auto id = number<uint32_t>();
    x.type = std::ranges::find(kGgufTypes, id, &GgufType::id);
    if (x.type == kGgufTypes.end())
      fail("the tensor {} has the unknown type {}", quote(x.name), id);
    x.offset = number<uint64_t>();
    return x;
  }

  Tensor place(const Description& x, uint64_t alignment) const {
    std::vector<int64_t> shape = x.shape;
    if (std::ranges::any_of(shape, [](int64_t size) { return size < 0 || size > kMaxElements; }))
      fail("it is damaged: its shape is impossible");
    if (!x.type->plain) {
      if (shape.empty() || shape.back() % x.type->elements != 0)
        fail("its rows are not whole blocks of {}", x.type->name);
      shape.back() = shape.back() / x.type->elements * x.type->bytes;
    }
    if (x.offset % alignment != 0) fail("it is damaged: its offset is not aligned");
    const std::string_view bytes = rest_.substr(std::min(x.offset, rest_.size()));
    Tensor stored(x.type->plain.value_or(DType::U8), shape, bytes.data(), file_);
    if (stored.byte_size() > bytes.size())
      fail("it runs past the end of the file, which may be truncated");
    return stored;
  }

  std::shared_ptr<const MappedFile> file_;
  std::string_view rest_;
  bool keeps_words_;
  uint64_t values_ = 0;
};

Gguf read_one_gguf(const std::filesystem::path& path, bool keeps_words = false) {
  GgufReader reader(path, keeps_words);
  return with_context([&] { return printable(path.string()); }, [&] { return reader.read(); });
}

}  // namespace

bool is_gguf_file(const std::filesystem::path& path) {
  std::error_code missing;
  return is_regular_file(path, missing) &&
         (path.extension() == ".gguf" || MappedFile(path).text().starts_with(kGgufMagic));
}

Gguf read_gguf(const std::filesystem::path& path, bool keeps_words) {
  Gguf gguf = read_one_gguf(path, keeps_words);
  const nlohmann::json given = gguf.metadata.value("split.count", nlohmann::json());
  const int count = given.is_number_integer() ? given.get<uint16_t>() : 1;
  if (count <= 1) return gguf;
  const auto ending = [&](int i) { return fmt::format("-{:05}-of-{:05}.gguf", i, count); };
  const std::string name = path.string();
  if (!name.ends_with(ending(1)))
    fail("{} is one of {} parts; name the first, which ends in {}", quote(name), count, ending(1));
  for (int i = 2; i <= count; ++i)
    gguf.tensors.merge(
        read_one_gguf(name.substr(0, name.size() - ending(1).size()) + ending(i)).tensors);
  return gguf;
}

}  // namespace ingot
