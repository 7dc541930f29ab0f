#pragma once

#include "common/base/job_files.h"
#include "common/base/job_options.h"
#include "common/base/job_record.h"

namespace bridle {

// The requests that an agent passes on to the controller, and their answers.

enum class After { kOk, kFail, kAny, kStart };
constexpr auto words_of(After /*tag*/) {
  return std::to_array<std::string_view>({"ok", "fail", "any", "start"});
}

struct Dependency {
  After kind = After::kOk;
  JobId job;

  static void fields(auto& self, auto&& field) {
    field("kind", self.kind);
    field("job", self.job);
  }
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
  static void fields(auto& self, auto&& field) {
    field("bank", self.bank);
    field("choice", self.choice);
    field("forced_priority", self.forced_priority);
    field("unforce", self.unforce);
    field("exempt", self.exempt);
    field("unexempt", self.unexempt);
    field("job_class", self.job_class);
  }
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

  static void fields(auto& self, auto&& field) {
    field("token", self.token);
    field("options", self.options);
    field("command", self.command);
    field("script", self.script);
    field("directory", self.directory);
    field("paths", self.paths);
    field("default_output_directory", self.default_output_directory);
    field("environment", self.environment);
    field("umask", self.umask);
    field("nodes", self.nodes);
    field("each_node", self.each_node);
    field("features", self.features);
    field("after", self.after);
    field("begin_usec", self.begin);
    field("held", self.held);
    field("interactive", self.interactive);
    field("wishes", self.wishes);
  }
};

// Answered by Done.
struct HoldRequest {
  static constexpr const char* kName = "hold";
  JobId id;
  bool release = false;

  static void fields(auto& self, auto&& field) {
    field("id", self.id);
    field("release", self.release);
  }
};

// Answered by JobReply once the job runs on its new node.
struct MigrateRequest {
  static constexpr const char* kName = "migrate";
  JobId id;
  std::optional<std::string> to;
  std::string token;  // so that asking again does not move it again

  static void fields(auto& self, auto&& field) {
    field("id", self.id);
    field("to", self.to);
    field("token", self.token);
  }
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

  static void fields(auto& self, auto&& field) {
    field("id", self.id);
    field("node", self.node);
    field("token", self.token);
    field("command", self.command);
    field("output_read", self.output_read);
    field("error_read", self.error_read);
  }
};

// Answered by NodeList.
struct NodesRequest {
  static constexpr const char* kName = "nodes";

  static void fields(auto& /*self*/, auto&& /*field*/) {}
};

struct ExecOutput {
  static constexpr const char* kName = "exec_output";
  std::string output;
  std::string error;
  std::optional<int> exit_status;  // once there is no more of either

  static void fields(auto& self, auto&& field) {
    field("output", self.output);
    field("error", self.error);
    field("exit_status", self.exit_status);
  }
};

struct NodeRecord {
  std::string name;
  std::string state;
  Cpus cpus;
  Cpus free_cpus;
  Bytes memory;
  int64_t gpus = 0;
  std::vector<std::string> features;
  std::vector<JobId> jobs;
  std::optional<Duration> clock_offset;
  std::optional<std::string> problem;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("state", self.state);
    field("millicpus", self.cpus);
    field("free_millicpus", self.free_cpus);
    field("memory_bytes", self.memory);
    field("gpus", self.gpus);
    field("features", self.features);
    field("jobs", self.jobs);
    field("clock_offset_usec", self.clock_offset);
    field("problem", self.problem);
  }
};

struct NodeList {
  static constexpr const char* kName = "nodes";
  std::vector<NodeRecord> nodes;

  static void fields(auto& self, auto&& field) { field("nodes", self.nodes); }
};

}  // namespace bridle
