#pragma once

#include "common/model/job_record.h"
#include "common/model/limits.h"

namespace bridle {

// Answered by JobReply once the image is on disk. A caller inside the job is answered at once, by Done, since
// its connection would stand in the way.
struct CheckpointRequest {
  static constexpr const char* kName = "checkpoint";
  std::optional<JobId> id;  // absent: the caller's own job
  bool vacate = false;
  bool confirm = false;  // the job has saved itself, and asks for nothing
  BRIDLE_FIELDS(id, vacate, confirm);
};

// Answered by Accepted.
struct RestoreRequest {
  static constexpr const char* kName = "restore";
  JobId id;
  std::string token;
  // For streams that were relayed by a `bridle run`, which has gone.
  std::optional<std::string> output;
  std::optional<std::string> default_output_directory;
  Limits limits;  // those that are to change
  bool force = false;
  BRIDLE_FIELDS(id, token, output, default_output_directory, limits, force);
};

// Runs an ended job again. Answered by Accepted.
struct RequeueRequest {
  static constexpr const char* kName = "requeue";
  JobId id;
  std::string token;
  bool only_failed = false;
  Limits limits;            // those that are to change
  bool interrupts = false;  // a cluster's job that runs is stopped first
  bool holds = false;

  BRIDLE_FIELDS(id, token, only_failed, limits, interrupts, holds);
};

// Answered by JobList, of the jobs that have an image.
struct ImagesRequest {
  static constexpr const char* kName = "images";
  BRIDLE_FIELDS();
};

// Answered by Done.
struct DiscardRequest {
  static constexpr const char* kName = "discard";
  std::string name;                      // a key of the caller's, or else a job's id
  std::optional<std::string> directory;  // for a key that this node has not met
  std::optional<int64_t> generation;  // from a node, of a cluster's job: only if the image is still that one
  BRIDLE_FIELDS(name, directory, generation);
};

}  // namespace bridle
