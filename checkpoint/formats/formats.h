#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/formats/credentials.h"
#include "common/model/job_record.h"
#include "common/model/virtual_nodes.h"
#include "common/proto/wire.h"
#include "common/util/job_files.h"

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
  BRIDLE_FIELDS(id, command, limits, usage, restarts, paths, directory, submitted_at);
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
BRIDLE_WORDS(Use, "other", "run", "read", "extend", "rewrite", "share");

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
  bool is_bridles = false;         // a program that an upgrade would replace

  [[nodiscard]] bool is_bystander() const { return is_closed && !is_written; }
  BRIDLE_FIELDS(path, use, size, modified_nsec, digest, mode, is_written, is_closed, appends, inode,
                generation, copy_at, is_deleted, is_bridles);
};

struct DirectoryEntry {
  std::string name;
  int64_t inode = 0;
  int64_t kind = 0;                   // as in a mode
  std::optional<std::string> target;  // of a symbolic link
  BRIDLE_FIELDS(name, inode, kind, target);
};

struct JobDirectory {
  std::string path;
  int64_t mode = 0;
  std::vector<DirectoryEntry> entries;  // by name
  bool is_whole = false;                // otherwise there were too many, and it has none
  BRIDLE_FIELDS(path, mode, entries, is_whole);
};

// In the job's working directory: what rollbacks have replaced.
constexpr std::string_view kSetAsideDirectory = ".bridle-set-aside";

struct Alias {
  std::string stale;  // as in CRIU's files
  std::string name;
  BRIDLE_FIELDS(stale, name);
};

struct ImageFile {
  std::string name;
  int64_t size = 0;
  int64_t modified_nsec = 0;
  std::optional<std::string> digest;  // only outside the agent's own directory
  BRIDLE_FIELDS(name, size, modified_nsec, digest);
};

struct TwoWayPipe {
  std::string name;  // "pipe:[345]"
  std::string unread;
  BRIDLE_FIELDS(name, unread);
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
  BRIDLE_FIELDS(version, series, generation, owner, job, time, node, kernel, criu, cpu_features, streams,
                held, files, two_way_pipes, leader, vacated, first_segment, files_time, directories, aliases,
                rest_of_input);
};

enum class Task { kSave, kRestore, kRemove, kRehearse, kPrune };
BRIDLE_WORDS(Task, "save", "restore", "remove", "rehearse", "prune");

// This node's share of a job that is saved on several.
struct VirtualNode {
  size_t index = 0;
  int64_t first_vni = 0;
  std::vector<std::string> addresses;  // of all the real nodes
  std::string directory;               // that the job sees as kVirtualDirectory
  std::string agent_socket;
  std::string gateway;  // the program
  std::string gateway_cgroup;
  int64_t tries = 0;  // of this save, that have failed
  BRIDLE_FIELDS(index, first_vni, addresses, directory, agent_socket, gateway, gateway_cgroup, tries);
};

// What the agent wants of bridle-checkpoint.
struct Order {
  Task task = Task::kSave;
  std::string criu;
  std::string root;  // the agent's own directory for checkpoints
  std::optional<std::string> key_file;
  int64_t keep = 1;
  std::string work_directory;  // a directory in `root` for this operation's work, progress and outcome

  Credentials owner;
  std::vector<std::string> namespace_files;  // of the job's caller
  std::optional<std::string> directory;      // where the images are, if not in `root`
  std::string series;                        // the name of the job's images there
  // The latest that the agent knows of. A restore takes no older one; with 0, there need not be any. A
  // removal leaves newer ones, unless it is 0. Of a virtual node, newer ones do not count.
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
  Bytes room_for_others;              // that their running jobs' images would need
  bool comes_back = false;            // after this vacate, to the same streams
  bool force = false;                 // restore it even with files that cannot be put back
  bool may_stay_frozen = false;       // after this vacate, in place of being killed
  Bytes images_limit = Bytes::max();  // on all its owner's, in that place
  bool is_live = false;               // its memory may be copied, or restored, while it runs
  bool is_tracked = false;            // the kernel has marked the pages that have changed since `generation`
  std::optional<VirtualNode> virtual_node;
  BRIDLE_FIELDS(task, criu, root, key_file, keep, work_directory, owner, namespace_files, directory, series,
                generation, job, transparent, cgroup, v1_cgroups, init, vacate, streams, must_exist, leader,
                follower_cgroup, scratch, files_limit, room_for_others, comes_back, force, may_stay_frozen,
                images_limit, is_live, is_tracked, virtual_node);
};

// A process's id on the host and in its job.
struct PidPair {
  pid_t outer = 0;
  pid_t inner = 0;
  BRIDLE_FIELDS(outer, inner);
};

// A two-way pipe that a restore has made anew.
struct RemadePipe {
  std::string name;  // as in the image
  uint64_t device = 0;
  uint64_t inode = 0;
  BRIDLE_FIELDS(name, device, inode);
};

struct Outcome {
  std::optional<std::string> error;
  bool harmed = false;     // CRIU died while it had hold of the job, which it may have left damaged
  int64_t generation = 0;  // that was saved or restored; 0 if there was none to restore
  Time time;
  Bytes size;
  Duration pause{};  // of the final dump
  int64_t pre_dumps = 0;
  std::optional<JobSoFar> job;
  std::vector<PidPair> processes;
  std::vector<std::string> notices;
  std::vector<RemadePipe> pipes;
  pid_t leader = 2;  // of a restored job, in its own namespace
  bool is_nodes_fault = false;
  bool stays_frozen = false;
  Bytes written;            // of `size`, what the last image did not have
  bool is_tracked = false;  // for the next order
  bool may_pass = false;    // the error, by another try
  Bytes deferred;           // of its memory, what a restored job has gone on without
  BRIDLE_FIELDS(error, harmed, generation, time, size, pause, pre_dumps, job, processes, notices, pipes,
                leader, is_nodes_fault, stays_frozen, written, is_tracked, may_pass, deferred);
};

// For a job's follower.
enum FollowerSignal {
  kStopFollowing = SIGTERM,
  kCutJournal = SIGUSR1,
  kYieldImages = SIGUSR2,  // and cut the journal: the job stays frozen, for another node to restore
  kRetakeImages = SIGHUP,  // it goes on here after all
};

// On the work directory. An outcome appears whole, by rename. The progress is one line: "DONE TOTAL STAGE".
constexpr std::string_view kOutcomeFile = "/outcome";
constexpr std::string_view kProgressFile = "/progress";
// For a virtual node. The operation writes the JointStage that it has reached. The agent writes the one that
// is ordered, and then a number that changes whenever it has heard from the controller.
constexpr std::string_view kReachedFile = "/reached";
constexpr std::string_view kOrderedFile = "/ordered";

// Why a job cannot go on from the image of another that had its key.
std::string another_jobs_key(const JobSoFar& saved, const JobSoFar& asked);

}  // namespace bridle::checkpoint
