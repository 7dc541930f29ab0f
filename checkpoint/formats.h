#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/credentials.h"
#include "common/base/job_files.h"
#include "common/base/job_record.h"
#include "common/base/result.h"

namespace bridle::checkpoint {

// What another node needs in order to carry on with the job's record.
struct JobSoFar {
  JobId id;
  std::vector<std::string> command;
  Limits limits;
  Usage usage;
  int64_t restarts = 0;
  JobPaths paths;

  static void fields(auto& self, auto&& field) {
    field("id", self.id);
    field("command", self.command);
    field("limits", self.limits);
    field("usage", self.usage);
    field("restarts", self.restarts);
    field("paths", self.paths);
  }
};

// Where a job uses one file in several ways, the last of them counts.
enum class Use {
  kOther,    // a directory, a device or a FIFO
  kRun,      // mapped, but not for writing
  kRead,     // open for reading
  kExtend,   // being written at its end
  kRewrite,  // being written elsewhere
  kShare,    // mapped for writing
};
constexpr auto words_of(Use /*tag*/) {
  return std::to_array<std::string_view>({"other", "run", "read", "extend", "rewrite", "share"});
}

struct HeldFile {
  std::string path;
  Use use = Use::kOther;
  int64_t size = 0;
  int64_t modified_nsec = 0;
  std::optional<std::string> digest;

  static void fields(auto& self, auto&& field) {
    field("path", self.path);
    field("use", self.use);
    field("size", self.size);
    field("modified_nsec", self.modified_nsec);
    field("digest", self.digest);
  }
};

struct ImageFile {
  std::string name;
  int64_t size = 0;
  int64_t modified_nsec = 0;
  std::optional<std::string> digest;  // only outside the agent's own directory

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("size", self.size);
    field("modified_nsec", self.modified_nsec);
    field("digest", self.digest);
  }
};

struct TwoWayPipe {
  std::string name;  // "pipe:[345]"
  std::string unread;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("unread", self.unread);
  }
};

constexpr int64_t kManifestVersion = 1;

struct Manifest {
  int64_t version = kManifestVersion;
  std::string series;
  int64_t generation = 0;
  Credentials owner;
  JobSoFar job;
  Time time;
  std::string node;
  std::string kernel;
  std::optional<std::string> criu;  // absent for a job that saves itself
  std::vector<std::string> cpu_features;
  std::vector<std::string> streams;  // for each standard stream, the pipe that led out of the job, or ""
  std::vector<HeldFile> held;
  std::vector<ImageFile> files;
  std::vector<TwoWayPipe> two_way_pipes;

  [[nodiscard]] Bytes size() const;

  static void fields(auto& self, auto&& field) {
    field("version", self.version);
    field("series", self.series);
    field("generation", self.generation);
    field("owner", self.owner);
    field("job", self.job);
    field("time_usec", self.time);
    field("node", self.node);
    field("kernel", self.kernel);
    field("criu", self.criu);
    field("cpu_features", self.cpu_features);
    field("streams", self.streams);
    field("held", self.held);
    field("files", self.files);
    field("two_way_pipes", self.two_way_pipes);
  }
};

enum class Task { kSave, kRestore, kRemove, kRehearse };
constexpr auto words_of(Task /*tag*/) {
  return std::to_array<std::string_view>({"save", "restore", "remove", "rehearse"});
}

// What the agent wants of bridle-checkpoint.
struct Order {
  Task task = Task::kSave;
  std::string criu;
  std::string root;  // the agent's own directory for checkpoints
  std::optional<std::string> key_file;
  int64_t keep = 1;
  std::string desk;  // a directory in `root` for this errand's work, progress and outcome

  Credentials owner;
  std::vector<std::string> namespace_files;  // of the job's caller
  std::optional<std::string> directory;      // where the images are, if not in `root`
  std::string series;                        // the name of the job's images there
  // The latest that the agent knows of. A restore takes no older one; with 0, there need not be any. A
  // removal leaves newer ones, unless it is 0.
  int64_t generation = 0;

  JobSoFar job;
  bool transparent = true;  // otherwise the job saves itself, and an image is only its manifest
  std::string cgroup;       // the cgroup2 directory of the job's processes
  std::vector<std::string> v1_cgroups;
  pid_t init = 0;
  bool vacate = false;
  std::vector<std::string> streams;  // the paths that replace `Manifest::streams`; "" for /dev/null
  bool must_exist = false;           // for a removal

  static void fields(auto& self, auto&& field) {
    field("task", self.task);
    field("criu", self.criu);
    field("root", self.root);
    field("key_file", self.key_file);
    field("keep", self.keep);
    field("desk", self.desk);
    field("owner", self.owner);
    field("namespace_files", self.namespace_files);
    field("directory", self.directory);
    field("series", self.series);
    field("generation", self.generation);
    field("job", self.job);
    field("transparent", self.transparent);
    field("cgroup", self.cgroup);
    field("v1_cgroups", self.v1_cgroups);
    field("init", self.init);
    field("vacate", self.vacate);
    field("streams", self.streams);
    field("must_exist", self.must_exist);
  }
};

// A process's id on the host and in its job.
struct PidPair {
  pid_t outer = 0;
  pid_t inner = 0;

  static void fields(auto& self, auto&& field) {
    field("outer", self.outer);
    field("inner", self.inner);
  }
};

// A two-way pipe that a restore has made anew.
struct RemadePipe {
  std::string name;  // as in the image
  uint64_t device = 0;
  uint64_t inode = 0;

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("device", self.device);
    field("inode", self.inode);
  }
};

struct Outcome {
  std::optional<std::string> error;
  bool harmed = false;     // CRIU died while it had hold of the job, which it may have left damaged
  int64_t generation = 0;  // that was saved or restored; 0 if there was none to restore
  Time time;
  Bytes size;
  Duration pause{};  // of the final dump
  bool pre_dumped = false;
  std::optional<JobSoFar> job;
  std::vector<PidPair> processes;
  std::vector<std::string> notices;
  std::vector<RemadePipe> pipes;

  static void fields(auto& self, auto&& field) {
    field("error", self.error);
    field("harmed", self.harmed);
    field("generation", self.generation);
    field("time_usec", self.time);
    field("size_bytes", self.size);
    field("pause_usec", self.pause);
    field("pre_dumped", self.pre_dumped);
    field("job", self.job);
    field("processes", self.processes);
    field("notices", self.notices);
    field("pipes", self.pipes);
  }
};

// On the desk. An outcome appears whole, by rename. The progress is one line: "DONE TOTAL STAGE".
constexpr std::string_view kOutcomeFile = "/outcome";
constexpr std::string_view kProgressFile = "/progress";

std::string encode(const Manifest& manifest);
std::string encode(const Order& order);
std::string encode(const Outcome& outcome);
Result<Manifest> decode_manifest(std::string_view bytes);
Result<Order> decode_order(std::string_view bytes);
Result<Outcome> decode_outcome(std::string_view bytes);

}  // namespace bridle::checkpoint
