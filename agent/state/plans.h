#pragma once

#include <string_view>
#include <variant>

#include "agent/state/process.h"
#include "common/base/job_files.h"

// What the agent has bridle-helper do. The helper gets a socket as descriptor 3, and on it one frame with a
// file that holds the plan. It answers with a Refusal if it fails, and otherwise only closes the socket.
namespace bridle {

constexpr int kHelperSocket = 3;

// Before a plan may come one of these, with a cgroup2 directory. The helper starts a copy of itself there, as
// the agent's child, to take the plan. It answers with the copy's pidfd, or with the text of an error.
constexpr std::string_view kEnter = "enter";
constexpr std::string_view kEnterWithOwnPids = "enter with own pids";

struct ActAs {
  Credentials credentials;
  std::vector<std::string> namespace_files;

  static void fields(auto& self, auto&& field) {
    field("credentials", self.credentials);
    field("namespace_files", self.namespace_files);
  }
};

// Become the job's first process.
struct LaunchPlan {
  static constexpr const char* kName = "launch";
  ActAs owner;
  std::string cgroup;  // the job's cgroup2 directory, in which the helper is by then
  std::vector<std::string> v1_cgroups;
  Surroundings surroundings;
  std::vector<Rlimit> rlimits;  // asked for, and so set as the owner
  std::vector<std::string> command;
  std::string directory;
  std::vector<std::string> environment;
  JobPaths paths;
  bool has_run_before = false;  // so its output is kept
  // It answers Done, and waits for the socket to close. A gang is frozen meanwhile, unless it is its turn.
  bool pause_before_exec = false;
  std::vector<std::string> streams;   // the pipes of a `bridle run` that relays them
  bool isolated = false;              // the helper is process 1 of a PID namespace, and becomes its init
  pid_t first_pid = 0;                // for the command, there
  std::optional<std::string> script;  // runs in place of the command's first word

  static void fields(auto& self, auto&& field) {
    field("owner", self.owner);
    field("cgroup", self.cgroup);
    field("v1_cgroups", self.v1_cgroups);
    field("surroundings", self.surroundings);
    field("rlimits", self.rlimits);
    field("command", self.command);
    field("directory", self.directory);
    field("environment", self.environment);
    field("paths", self.paths);
    field("has_run_before", self.has_run_before);
    field("pause_before_exec", self.pause_before_exec);
    field("streams", self.streams);
    field("isolated", self.isolated);
    field("first_pid", self.first_pid);
    field("script", self.script);
  }
};

struct FileText {
  std::string path;
  std::string text;
  bool append = false;

  static void fields(auto& self, auto&& field) {
    field("path", self.path);
    field("text", self.text);
    field("append", self.append);
  }
};

// Write to a user's files.
struct DeliveryPlan {
  static constexpr const char* kName = "deliver";
  ActAs owner;
  std::vector<FileText> files;

  static void fields(auto& self, auto&& field) {
    field("owner", self.owner);
    field("files", self.files);
  }
};

// Do nothing until killed, so that a cgroup is not empty.
struct KeepPlan {
  static constexpr const char* kName = "keep";

  static void fields(auto& /*self*/, auto&& /*field*/) {}
};

using Plan = std::variant<LaunchPlan, DeliveryPlan, KeepPlan>;

std::string encode(const Plan& plan);
Result<Plan> decode_plan(std::string_view bytes);

}  // namespace bridle
