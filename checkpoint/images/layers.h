// An image's memory may be in layers. Each is a directory of the image, and has the pages that changed since
// the layer beneath it. The image's own directory is the top. A layer is either a pre-dump, or part of the
// previous generation. In that case its files are hard links, so every generation is whole by itself.
#pragma once

#include <span>

#include "checkpoint/formats/formats.h"

namespace bridle::checkpoint {

// Counted from 1, at the bottom.
std::string layer_name(int64_t layer);
int64_t layers_in(std::span<const ImageFile> files);
std::vector<ImageFile> files_in_layers(std::vector<ImageFile> files);
std::vector<ImageFile> files_on_top(std::vector<ImageFile> files);

// Makes the directories of so many layers, with the links by which CRIU finds each one's parent.
Status make_layers(const std::string& images, int64_t count);
// That of the top, for a restore. A dump makes its own.
void link_top_layer(const std::string& images, int64_t count);

// Where the next generation has that file of an image with so many layers. Nothing if it has no use for it.
std::optional<std::string> inherited_name(const std::string& name, int64_t layers);

}  // namespace bridle::checkpoint
