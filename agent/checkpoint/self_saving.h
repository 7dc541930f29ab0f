#pragma once

#include "agent/checkpoint/checkpoints.h"

namespace bridle::agent {

// Jobs that save themselves: on SIGUSR2 they save and go on, and on SIGTSTP they save and exit with 159.
// Their image is only a manifest, which lets any node carry on with the record. One on several nodes has
// none.

void ask_to_save_itself(Checkpoints& checkpoints, const JobPtr& job);
// The job says that it has saved itself.
void confirm_own_save(Checkpoints& checkpoints, const JobPtr& job);
// Once a job's processes have gone, and its status is known: settles whether it has vacated.
void judge_own_exit(Checkpoints& checkpoints, const JobPtr& job, const std::function<void()>& done);

}  // namespace bridle::agent
