// Describes, copies and syncs files, with whatever rights the process has at the time.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <string>
#include <vector>

#include "checkpoint/formats/formats.h"
#include "common/util/handles.h"

namespace bridle::checkpoint {

int64_t modified_nsec(const struct stat& status);
ImageFile describe_file(const std::string& directory, const std::string& name);
std::vector<ImageFile> list_files(const std::string& images);

Status sync_path(const std::string& path);
// It is on disk when this returns. One that exists is no error.
Status make_directory(const std::string& path);
// For CRIU's other files, and so that the agent's store keeps room.
constexpr Bytes kSpareRoom = mebibytes(8);

std::optional<Bytes> free_space(const std::string& directory);
// Whether an image of that size would fit.
Status check_free(const std::string& directory, Bytes size);

Result<Fd> open_regular(const std::string& path, int64_t& size);
// Returns the digest of exactly what was written. With `to` negative, it only reads.
Result<std::string> copy_bytes(int from, int to, int64_t size, const std::function<void(int64_t)>& copied);

}  // namespace bridle::checkpoint
