#pragma once

#include "common/model/array.h"
#include "common/model/job_options.h"
#include "common/model/job_record.h"
#include "common/proto/step_messages.h"
#include "common/util/job_files.h"

namespace bridle {

// The requests that an agent passes on to the controller, and their answers.

enum class MailOn { kStart, kEnd, kFail };
BRIDLE_WORDS(MailOn, "start", "end", "fail");

// Which nodes a job may have.
struct NodeChoice {
  std::vector<std::string> among;  // empty: any
  std::vector<std::string> barred;
  bool exclusive = false;  // and no other job beside it

  BRIDLE_FIELDS(among, barred, exclusive);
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

  std::optional<std::string> queue;
  // The rest change a job that exists.
  std::optional<int64_t> array_limit;
  std::optional<Time> begin;
  bool replaces_after = false;
  std::vector<Dependency> after;
  std::vector<std::string> labels;  // a bare NAME removes one

  bool operator==(const QueueWishes&) const = default;
  BRIDLE_FIELDS(bank, choice, forced_priority, unforce, exempt, unexempt, job_class, queue, array_limit,
                begin, replaces_after, after, labels);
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
  std::optional<ArraySpec> array;
  NodeChoice node_choice;
  std::vector<MailOn> mail;
  std::optional<StreamAddress> stream;  // for `shell`, whose command is a step
  std::vector<std::string> variables;   // NAME=PATTERN, which each node expands for itself
  std::vector<int64_t> ranks;  // that an MPI launcher is to start on each node; empty: one for each slot
  std::vector<std::string> labels;
  bool dry_run = false;  // it is only checked, and answered by Done

  BRIDLE_FIELDS(token, options, command, script, directory, paths, default_output_directory, environment,
                umask, nodes, each_node, features, after, begin, held, interactive, wishes, array,
                node_choice, mail, stream, variables, ranks, labels, dry_run);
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

enum class QueueChange { kStop, kStart, kClose, kOpen };
BRIDLE_WORDS(QueueChange, "stop", "start", "close", "open");

// Answered by QueueList.
struct QueuesRequest {
  static constexpr const char* kName = "queues";
  std::optional<QueueChange> change;
  std::string queue;  // that is to change

  BRIDLE_FIELDS(change, queue);
};

// Answered by BriefList, a page at a time.
struct BriefsRequest {
  static constexpr const char* kName = "briefs";
  std::vector<JobId> jobs;          // only these, live or not, and their live tasks. Empty: all that are live
  std::optional<std::string> user;  // a name or a uid
  std::optional<JobId> after;

  BRIDLE_FIELDS(jobs, user, after);
};

struct BriefList {
  static constexpr const char* kName = "briefs";
  std::vector<std::string> encoded;  // each a JobBrief, which the agent in between need not read
  std::optional<JobId> next_after;

  BRIDLE_FIELDS(encoded, next_after);
};

// Answered by NodeList.
struct NodesRequest {
  static constexpr const char* kName = "nodes";
  BRIDLE_FIELDS();
};

struct QueueRecord {
  std::string name;
  bool is_default = false;
  bool stopped = false;  // its jobs wait
  bool closed = false;   // it takes no new ones
  std::optional<std::string> domain;
  std::vector<std::string> route;
  double priority = 0;
  std::vector<Fact> settings;  // its gate, limits and defaults, by their keys
  int64_t running = 0;
  int64_t waiting = 0;
  Cpus slots;                      // that its jobs hold
  std::vector<std::string> nodes;  // of its domain; empty: all
  Limits ceilings;
  Limits defaults;

  BRIDLE_FIELDS(name, is_default, stopped, closed, domain, route, priority, settings, running, waiting, slots,
                nodes, ceilings, defaults);
};

struct QueueList {
  static constexpr const char* kName = "queues";
  std::vector<QueueRecord> queues;

  BRIDLE_FIELDS(queues);
};

enum class NodeState { kUp, kDraining, kSubmitOnly, kUnhealthy, kDown, kOwner };
BRIDLE_WORDS(NodeState, "up", "draining", "submit-only", "unhealthy", "down", "owner");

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
  Bytes held_memory;  // by its jobs' limits
  int64_t held_gpus = 0;
  BRIDLE_FIELDS(name, state, cpus, free_cpus, memory, gpus, features, jobs, clock_offset, problem,
                held_memory, held_gpus);
};

struct Leadership {
  std::string name;  // of the controller that answers
  std::vector<std::string> standbys;
  bool can_fail_over = false;  // its store is one that others can share
  BRIDLE_FIELDS(name, standbys, can_fail_over);
};

// "head1 leads, and head2 stands by"
std::string leadership_text(const Leadership& leadership);

struct NodeList {
  static constexpr const char* kName = "nodes";
  std::vector<NodeRecord> nodes;
  std::optional<Leadership> leadership;
  BRIDLE_FIELDS(nodes, leadership);
};

}  // namespace bridle
