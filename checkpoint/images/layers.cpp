#include "checkpoint/images/layers.h"

#include <algorithm>

#include "checkpoint/images/file_state.h"
#include "checkpoint/images/image_files.h"

namespace bridle::checkpoint {
namespace {

bool is_on_top(const std::string& name) { return name.find('/') == std::string::npos; }

}  // namespace

std::string layer_name(int64_t layer) { return layer == 1 ? "pre" : fmt::format("pre{}", layer); }

int64_t layers_in(std::span<const ImageFile> files) {
  int64_t count = 0;
  while (std::ranges::any_of(files, [prefix = layer_name(count + 1) + "/"](const ImageFile& file) {
    return file.name.starts_with(prefix);
  })) {
    ++count;
  }
  return count;
}

std::vector<ImageFile> files_in_layers(std::vector<ImageFile> files) {
  std::erase_if(files, [](const ImageFile& file) { return is_on_top(file.name); });
  return files;
}

std::vector<ImageFile> files_on_top(std::vector<ImageFile> files) {
  std::erase_if(files, [](const ImageFile& file) { return !is_on_top(file.name); });
  return files;
}

Status make_layers(const std::string& images, int64_t count) {
  for (int64_t layer = 1; layer <= count; ++layer) {
    const std::string directory = path_in(images, layer_name(layer));
    TRY(make_directory(directory));
    if (layer > 1) {
      std::ignore = symlink(("../" + layer_name(layer - 1)).c_str(), path_in(directory, "parent").c_str());
    }
  }
  return {};
}

void link_top_layer(const std::string& images, int64_t count) {
  if (count > 0) {
    std::ignore = symlink(layer_name(count).c_str(), path_in(images, "parent").c_str());
  }
}

std::optional<std::string> inherited_name(const std::string& name, int64_t layers) {
  if (!is_on_top(name)) {
    return name;
  }
  const bool is_of_memory = name.starts_with("page") || name == "inventory.img";
  return is_of_memory ? std::optional(path_in(layer_name(layers + 1), name)) : std::nullopt;
}

}  // namespace bridle::checkpoint
