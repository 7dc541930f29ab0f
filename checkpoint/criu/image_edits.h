// The few changes that Bridle makes to CRIU's files. protobuf-c keeps the fields that our schema leaves out.
#pragma once

#include <map>
#include <set>

#include "checkpoint/formats/formats.h"

namespace bridle::checkpoint {

// Marks a new image as that of a job which was in CRIU's own mount namespace; see restore_mounts.h.
Status leave_mounts_out(const std::string& images);

// Takes out CRIU's notes of the links that it has made to files whose names will go. Returns their numbers.
Result<std::set<int64_t>> drop_link_remaps(const std::string& images);

// For a restore, on a copy of the image. CRIU is to open files by those other names, and to look at no mount,
// which it would for a deleted file. Nor is it to compare sizes and modes, on which the rollback has had its
// say.
Status edit_file_table(const std::string& images, const std::map<std::string, std::string>& other_names);

}  // namespace bridle::checkpoint
