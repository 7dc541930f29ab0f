#pragma once

#include "agent/checkpoint/checkpoints.h"

namespace bridle::agent {

// The images of jobs that have no processes, and how long they stay.

// A job that is not live, as it was when it stopped. Null if no job with an image matches.
Result<JobPtr> job_with_image(Core& core, const std::function<bool(const JobRecord&)>& matches);
// Makes a job that has stopped ready to be accepted again, and to go on from its image if it has one.
void prepare_rerun(Job& job);

// A checkpointed job that is not live ends as cancelled. Its image stays.
Status cancel_checkpointed(Core& core, Job& job, Event why);
void discard_image(Checkpoints& checkpoints, const JobPtr& checkpointed, const Event& why,
                   const std::function<void(Status)>& done);
void discard_expired_images(Checkpoints& checkpoints);

// A job that has succeeded needs its images no more, and frees its key.
void remove_needless_images(Checkpoints& checkpoints, const JobPtr& job, const std::function<void()>& done);

}  // namespace bridle::agent
