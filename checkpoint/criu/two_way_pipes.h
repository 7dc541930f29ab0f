#pragma once

#include "checkpoint/criu/criu.h"
#include "checkpoint/survey/survey.h"

// CRIU restores a descriptor that is both ends of a pipe, as the job library's is, as the reading end alone,
// which then polls as hung up. It opens a pipe that it inherits in the right way, so we make those ourselves.
namespace bridle::checkpoint {

// Apart from `streams`, which lead out of the job. The job must be stopped.
std::vector<TwoWayPipe> record_two_way_pipes(const std::vector<Member>& members,
                                             const std::vector<std::string>& streams);

// Adds them to what CRIU is to inherit. The result must live until the job has them.
Result<std::vector<Fd>> remake_two_way_pipes(const Manifest& manifest, const Credentials& owner,
                                             std::vector<InheritedFd>& inherited);

// All that the job has yet to read of a piped input that has ended. Nothing if it has no such input. If more
// is waiting and may follow, only the same pipe could deliver that, and so it fails unless the job
// `comes_back` to it.
Result<std::optional<std::string>> rest_of_input(pid_t init, bool comes_back);
// The reading end of a pipe that holds that.
Result<Fd> remake_input(const std::string& rest, const Credentials& owner);

}  // namespace bridle::checkpoint
