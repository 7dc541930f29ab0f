#pragma once

#include "agent/node.h"

namespace bridle {

// The images of jobs that have no processes, and how long they stay.

// A job that is not live, as it was when it stopped. Null if no job with an image matches.
Result<JobPtr> shelved_job(Node& node, const std::function<bool(const JobRecord&)>& matches);
// Makes a job that has stopped ready to be accepted again, and to go on from its image if it has one.
void unshelve(Job& job);

// A checkpointed job that is not live ends as cancelled. Its image stays.
Status cancel_shelved(Node& node, Job& job, Event why);
void discard_image(Node& node, const JobPtr& shelved, const Event& why,
                   const std::function<void(Status)>& done);
void discard_expired_images(Node& node);

// A job that has succeeded needs its images no more, and frees its key.
void retire_images(Node& node, const JobPtr& job, const std::function<void()>& done);

}  // namespace bridle
