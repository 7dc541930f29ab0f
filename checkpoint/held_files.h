#pragma once

#include <span>

#include "checkpoint/survey.h"

// An image holds no file of the job's, so a restore needs each as it was. All of this acts as the owner.
namespace bridle::checkpoint {

// While the job is stopped.
std::vector<HeldFile> record_files(const std::vector<Member>& members, const Credentials& owner);

// Puts on disk what the job had written, or else a power cut would leave the image with files that are too
// short.
Status flush_files(std::span<const HeldFile> files, const Credentials& owner);

// Cuts back the files that have grown, keeping what is cut off beside them, and says so for each. If any file
// has changed in another way, it fails and has touched none.
Result<std::vector<std::string>> roll_back(const Manifest& manifest, const Credentials& owner);

}  // namespace bridle::checkpoint
