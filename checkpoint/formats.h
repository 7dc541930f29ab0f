#pragma once

#include <sys/types.h>

#include <csignal>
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
  std::optional<std::string> directory;
  Time submitted_at;

  static void fields(auto& self, auto&& field) {
    field("id", self.id);
    field("command", self.command);
    field("limits", self.limits);
    field("usage", self.usage);
    field("restarts", self.restarts);
    field("paths", self.paths);
    field("directory", self.directory);
    field("submitted_at_usec", self.submitted_at);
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

// A file that the job holds or has written, or a small one in its directory that it may yet write.
struct HeldFile {
  std::string path;
  Use use = Use::kOther;
  int64_t size = 0;
  int64_t modified_nsec = 0;
  std::optional<std::string> digest;
  int64_t mode = 0;
  bool is_written = false;
  bool is_closed = false;
  bool appends = false;  // it is open with O_APPEND, and so may grow under the job
  int64_t inode = 0;
  int64_t generation = 0;          // of that inode
  std::optional<int64_t> copy_at;  // in the image's file of copies
  bool is_deleted = false;         // on NFS, where it has a name for as long as it is open

  [[nodiscard]] bool is_bystander() const { return is_closed && !is_written; }

  static void fields(auto& self, auto&& field) {
    field("path", self.path);
    field("use", self.use);
    field("size", self.size);
    field("modified_nsec", self.modified_nsec);
    field("digest", self.digest);
    field("mode", self.mode);
    field("is_written", self.is_written);
    field("is_closed", self.is_closed);
    field("appends", self.appends);
    field("inode", self.inode);
    field("generation", self.generation);
    field("copy_at", self.copy_at);
    field("is_deleted", self.is_deleted);
  }
};

struct DirectoryEntry {
  std::string name;
  int64_t inode = 0;
  int64_t kind = 0;                   // as in a mode
  std::optional<std::string> target;  // of a symbolic link

  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("inode", self.inode);
    field("kind", self.kind);
    field("target", self.target);
  }
};

struct JobDirectory {
  std::string path;
  int64_t mode = 0;
  std::vector<DirectoryEntry> entries;  // by name
  bool is_whole = false;                // otherwise there were too many, and it has none

  static void fields(auto& self, auto&& field) {
    field("path", self.path);
    field("mode", self.mode);
    field("entries", self.entries);
    field("is_whole", self.is_whole);
  }
};

// In the job's working directory: what rollbacks have replaced.
constexpr std::string_view kSetAsideDirectory = ".bridle-set-aside";

struct Alias {
  std::string stale;  // as in CRIU's files
  std::string name;

  static void fields(auto& self, auto&& field) {
    field("stale", self.stale);
    field("name", self.name);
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

constexpr int64_t kManifestVersion = 2;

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
  // Version 1 has none of the rest.
  pid_t leader = 2;  // in the job's own namespace
  bool vacated = false;
  int64_t first_segment = 0;  // of the journal, after this image; 0 for a job with no follower
  Time files_time;
  std::vector<JobDirectory> directories;
  std::vector<Alias> aliases;
  std::optional<std::string> rest_of_input;  // of a pipe to which nothing more will be written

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
    field("leader", self.leader);
    field("vacated", self.vacated);
    field("first_segment", self.first_segment);
    field("files_time_usec", self.files_time);
    field("directories", self.directories);
    field("aliases", self.aliases);
    field("rest_of_input", self.rest_of_input);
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
  pid_t leader = 0;
  std::string follower_cgroup;
  std::optional<std::string> scratch;
  Bytes files_limit;
  Bytes room_for_others;         // that their running jobs' images would need
  bool comes_back = false;       // after this vacate, to the same streams
  bool force = false;            // restore it even with files that cannot be put back
  bool may_stay_frozen = false;  // after this vacate, in place of being killed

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
    field("leader", self.leader);
    field("follower_cgroup", self.follower_cgroup);
    field("scratch", self.scratch);
    field("files_limit_bytes", self.files_limit);
    field("room_for_others_bytes", self.room_for_others);
    field("comes_back", self.comes_back);
    field("force", self.force);
    field("may_stay_frozen", self.may_stay_frozen);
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
  pid_t leader = 2;  // of a restored job, in its own namespace
  bool is_nodes_fault = false;
  bool stays_frozen = false;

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
    field("leader", self.leader);
    field("is_nodes_fault", self.is_nodes_fault);
    field("stays_frozen", self.stays_frozen);
  }
};

// For a job's follower.
enum FollowerSignal {
  kStopFollowing = SIGTERM,
  kCutJournal = SIGUSR1,
  kYieldImages = SIGUSR2,  // and cut the journal: the job stays frozen, for another node to restore
  kRetakeImages = SIGHUP,  // it goes on here after all
};

// On the desk. An outcome appears whole, by rename. The progress is one line: "DONE TOTAL STAGE".
constexpr std::string_view kOutcomeFile = "/outcome";
constexpr std::string_view kProgressFile = "/progress";

// Why a job cannot go on from the image of another that had its key.
std::string another_jobs_key(const JobSoFar& saved, const JobSoFar& asked);

std::string encode(const Manifest& manifest);
std::string encode(const Order& order);
std::string encode(const Outcome& outcome);
Result<Manifest> decode_manifest(std::string_view bytes);
Result<Order> decode_order(std::string_view bytes);
Result<Outcome> decode_outcome(std::string_view bytes);

}  // namespace bridle::checkpoint
