#pragma once

#include "common/model/job_record.h"

namespace bridle {

// What a line in a list shows of a cluster's job. It costs a small part of what a whole record does to send.
struct JobBrief {
  JobId id;
  std::optional<std::string> name;
  std::string user;
  uid_t uid = 0;
  JobState state = JobState::kQueued;  // one that is to be restored by itself is queued
  std::optional<Open<WaitReason>> waits_for;
  std::optional<EndReason> reason;
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::optional<std::string> queue;
  std::optional<std::string> bank;
  std::vector<std::string> nodes;
  int64_t node_count = 1;
  // On each node.
  Cpus slots;
  std::optional<Bytes> memory;
  std::optional<int64_t> gpus;
  std::optional<Duration> wall_time;
  // Used so far.
  std::optional<Duration> wall;
  std::optional<Duration> cpu;
  Time submitted_at;
  std::optional<Time> started_at;
  std::optional<Time> ended_at;
  std::optional<Time> estimated_start;
  std::optional<double> priority;
  std::optional<int64_t> position;
  std::optional<std::string> program;
  std::optional<std::string> directory;
  std::vector<std::string> labels;
  std::vector<Dependency> after;  // those not met yet
  std::optional<ArrayStatus> array;

  BRIDLE_FIELDS(id, name, user, uid, state, waits_for, reason, exit_code, signal, queue, bank, nodes,
                node_count, slots, memory, gpus, wall_time, wall, cpu, submitted_at, started_at, ended_at,
                estimated_start, priority, position, program, directory, labels, after, array);
};

// Without what only the controller's plan knows: why a job waits, and for which others.
JobBrief brief_of(const JobRecord& record);

// Leaves out whatever could show the job's work.
void redact(JobBrief& brief);

}  // namespace bridle
