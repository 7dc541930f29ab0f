// What an image keeps of the job's files: those that it holds, and those that it has written. All of this
// acts as the owner.
#pragma once

#include <span>

#include "checkpoint/files/journal.h"
#include "checkpoint/survey/survey.h"

namespace bridle::checkpoint {

// In an image: the copies, one after another.
constexpr std::string_view kCopiesFile = "/copies";

// While the job is stopped. `journal` is what it has written since the image `previous`. Fills in the
// manifest's files and directories, and returns a warning if some of them could not be put back.
Result<std::optional<std::string>> record_files(const Order& order, const std::vector<Member>& members,
                                                const Journal& journal, const Manifest& previous,
                                                const std::string& images, Manifest& manifest);

// Puts on disk what the job had written and has no copy, or else a power cut would leave the image with files
// that are too short.
Status flush_files(std::span<const HeldFile> files, const Credentials& owner);

// Of as much of the file as it had then. Of a large one, only some pieces are read.
std::optional<std::string> digest_of(const HeldFile& file);

// Its --output or --error, to which Bridle adds lines too.
bool is_stream(const JobSoFar& job, const std::string& path);

}  // namespace bridle::checkpoint
