#pragma once

#include <string_view>
#include <variant>

#include "agent/state/process.h"
#include "common/proto/wire.h"
#include "common/util/job_files.h"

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
  BRIDLE_FIELDS(credentials, namespace_files);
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
  std::optional<std::string> step_program;  // runs in the command's place, and is given it
  std::optional<std::string>
      step_server;  // runs beside the command, or is the first process if there is none

  BRIDLE_FIELDS(owner, cgroup, v1_cgroups, surroundings, rlimits, command, directory, environment, paths,
                has_run_before, pause_before_exec, streams, isolated, first_pid, script, step_program,
                step_server);
};

struct FileText {
  std::string path;
  std::string text;
  bool append = false;
  bool is_shared = false;  // the job's other nodes may have the same to say, with other figures
  BRIDLE_FIELDS(path, text, append, is_shared);
};

// Write to a user's files.
struct DeliveryPlan {
  static constexpr const char* kName = "deliver";
  ActAs owner;
  std::vector<FileText> files;
  BRIDLE_FIELDS(owner, files);
};

// Do nothing until killed, so that a cgroup is not empty.
struct KeepPlan {
  static constexpr const char* kName = "keep";
  BRIDLE_FIELDS();
};

using Plan = std::variant<LaunchPlan, DeliveryPlan, KeepPlan>;

}  // namespace bridle
