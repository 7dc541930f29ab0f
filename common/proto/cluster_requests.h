#pragma once

#include "common/model/job_options.h"
#include "common/model/job_record.h"
#include "common/util/job_files.h"

namespace bridle {

// The requests that an agent passes on to the controller, and their answers.

enum class After { kOk, kFail, kAny, kStart };
BRIDLE_WORDS(After, "ok", "fail", "any", "start");

struct Dependency {
  After kind = After::kOk;
  JobId job;
  BRIDLE_FIELDS(kind, job);
};

// What is asked of the queue for a job. What is absent stays as it is.
struct QueueWishes {
  std::optional<std::string> bank;
  std::optional<double> choice;
  std::optional<double> forced_priority;
  bool unforce = false;
  std::vector<Cap> exempt;
  bool unexempt = false;
  std::optional<JobClass> job_class;  // only with `set`

  bool operator==(const QueueWishes&) const = default;
  BRIDLE_FIELDS(bank, choice, forced_priority, unforce, exempt, unexempt, job_class);
};

// Answered by Accepted, once it is on disk.
struct SubmitRequest {
  static constexpr const char* kName = "submit";
  std::string token;
  JobOptions options;
  std::vector<std::string> command;  // for a script, its name and its arguments
  std::optional<std::string> script;
  std::string directory;
  JobPaths paths;
  std::string default_output_directory;
  std::vector<std::string> environment;
  int64_t umask = 022;
  int64_t nodes = 1;
  bool each_node = false;
  std::vector<std::string> features;
  std::vector<Dependency> after;
  std::optional<Time> begin;
  bool held = false;
  bool interactive = false;
  QueueWishes wishes;
  BRIDLE_FIELDS(token, options, command, script, directory, paths, default_output_directory, environment,
                umask, nodes, each_node, features, after, begin, held, interactive, wishes);
};

// Answered by Done.
struct HoldRequest {
  static constexpr const char* kName = "hold";
  JobId id;
  bool release = false;
  BRIDLE_FIELDS(id, release);
};

// Answered by JobReply once the job runs on its new node.
struct MigrateRequest {
  static constexpr const char* kName = "migrate";
  JobId id;
  std::optional<std::string> to;
  std::string token;  // so that asking again does not move it again
  BRIDLE_FIELDS(id, to, token);
};

// Answered by ExecOutput. It is sent again and again, and its token starts the command only once.
struct ExecRequest {
  static constexpr const char* kName = "exec";
  JobId id;
  std::string node;
  std::string token;
  std::vector<std::string> command;
  int64_t output_read = 0;
  int64_t error_read = 0;
  BRIDLE_FIELDS(id, node, token, command, output_read, error_read);
};

// Answered by NodeList.
struct NodesRequest {
  static constexpr const char* kName = "nodes";
  BRIDLE_FIELDS();
};

struct ExecOutput {
  static constexpr const char* kName = "exec_output";
  std::string output;
  std::string error;
  std::optional<int> exit_status;  // once there is no more of either
  BRIDLE_FIELDS(output, error, exit_status);
};

enum class NodeState { kUp, kDraining, kSubmitOnly, kUnhealthy, kDown };
BRIDLE_WORDS(NodeState, "up", "draining", "submit-only", "unhealthy", "down");

struct NodeRecord {
  std::string name;
  Open<NodeState> state;
  Cpus cpus;
  Cpus free_cpus;
  Bytes memory;
  int64_t gpus = 0;
  std::vector<std::string> features;
  std::vector<JobId> jobs;
  std::optional<Duration> clock_offset;
  std::optional<std::string> problem;
  BRIDLE_FIELDS(name, state, cpus, free_cpus, memory, gpus, features, jobs, clock_offset, problem);
};

struct NodeList {
  static constexpr const char* kName = "nodes";
  std::vector<NodeRecord> nodes;
  BRIDLE_FIELDS(nodes);
};

}  // namespace bridle
