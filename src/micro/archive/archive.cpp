#include "micro/archive/archive.hpp"

#include "base/check.hpp"
#include "formats/npz.hpp"

namespace ingot::micro {

bool looks_like_archive(std::string_view bytes) {
  constexpr size_t kMagicOffset = 257;
  return bytes.size() > kMagicOffset && bytes.substr(kMagicOffset).starts_with("ustar");
}

std::optional<std::string> metadata_of_firmware(std::string_view name, std::string_view bytes) {
  if (name.ends_with(".tar") || looks_like_archive(bytes))
    return Archive(bytes).files.at("metadata.json");
  return find_in_zip(bytes, [](std::string_view path) {
    return path.starts_with("ingot_") && path.ends_with("/metadata.json") &&
           std::ranges::count(path, '/') == 1;
  });
}

Archive::Archive(std::string_view bytes) : files(read_tar(bytes)) {
  if (!files.contains("metadata.json"))
    fail(
        "the archive has no metadata.json; `ingot compile --output-format mlf` writes one that "
        "does");
  interface = Interface::read(files.at("metadata.json"));
  for (const std::string& name : {interface.prefix() + ".h", interface.prefix() + "_plain.c"}) {
    if (!files.contains(std::string(name.ends_with(".h") ? kIncludeFolder : kSourceFolder) + name))
      fail("the archive lacks {}", name);
  }
}

}  // namespace ingot::micro
