#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/model/job_options.h"
#include "common/model/job_record.h"
#include "common/proto/bank_messages.h"
#include "common/proto/checkpoint_messages.h"
#include "common/proto/cluster_requests.h"
#include "common/proto/host_messages.h"
#include "common/proto/usage_messages.h"
#include "common/proto/wire.h"
#include "common/util/job_files.h"

// What clients and the agent say to each other. A connection carries any number of requests, one at a time.
// Any request may be answered by a Refusal.
namespace bridle {

// Answered by Accepted.
struct RunRequest {
  static constexpr const char* kName = "run";
  // Random. Sending a request again after a lost connection finds the job that it made, if it made one.
  std::string token;
  // The agent starts the job. Otherwise the pidfd of the caller's waiting child comes with the request.
  bool spawn = false;
  JobOptions options;
  std::vector<std::string> command;
  std::string directory;  // absolute
  JobPaths paths;
  // For a spawn: the caller's environment, and where bridle-ID.out goes if `paths` has no output.
  std::vector<std::string> environment;
  std::optional<std::string> default_output_directory;
  // For a spawn whose caller stays: its pipe for each standard stream, or -1.
  std::vector<int> relayed;
  bool portable = false;  // other nodes must be able to restore it
  BRIDLE_FIELDS(token, spawn, options, command, directory, paths, environment, default_output_directory,
                relayed, portable);
};

// Comes with the process's pidfd. Answered by Accepted.
struct AdoptRequest {
  static constexpr const char* kName = "adopt";
  std::optional<JobId> into;
  JobOptions options;
  std::optional<std::string> report;
  BRIDLE_FIELDS(into, options, report);
};

// The foreground command's child could not exec. It must not exit before this is answered, by Done.
struct ExecFailedRequest {
  static constexpr const char* kName = "exec_failed";
  JobId id;
  std::string message;
  BRIDLE_FIELDS(id, message);
};

// Answered by JobList, oldest first, a page at a time.
struct ListRequest {
  static constexpr const char* kName = "list";
  bool all = false;
  std::optional<JobId> after;
  bool cluster = false;  // the controller's jobs, and not the node's own
  // These narrow `all`.
  std::optional<std::string> user;  // a name or a uid
  std::optional<Time> since;        // leaves out those that ended before it
  bool without_parts = false;       // of the cluster's jobs, which the controller lists
  bool with_image = false;
  std::optional<JobId> array;  // lists those of its tasks that are jobs, which other lists leave out
  bool with_tasks = false;     // with `all`, those of every array too
  std::optional<JobId> only;   // with `all`
  bool without_events = false;

  BRIDLE_FIELDS(all, after, cluster, user, since, without_parts, with_image, array, with_tasks, only,
                without_events);
};

// Answered by JobReply, with the live processes.
struct ShowRequest {
  static constexpr const char* kName = "show";
  JobId id;
  BRIDLE_FIELDS(id);
};

// Answered by JobReply once the job has ended or, if `seen` is given, has another state or announced stop
// than those. For that purpose a job that only waits for its gang's turn, or for its parent, is running.
struct WaitRequest {
  static constexpr const char* kName = "wait";
  JobId id;
  std::optional<JobState> seen;
  std::optional<Stop> seen_stop;
  BRIDLE_FIELDS(id, seen, seen_stop);
};

// Answered by JobReply once the job has ended, or by a Refusal that names a task which will not die.
struct KillRequest {
  static constexpr const char* kName = "kill";
  JobId id;
  std::optional<Duration> grace;  // if shorter than the job's own
  BRIDLE_FIELDS(id, grace);
};

// Answered by Done.
struct SignalRequest {
  static constexpr const char* kName = "signal";
  JobId id;
  int signal = 0;
  bool first_only = false;  // otherwise to all its processes
  bool steps_only = false;  // to the commands of its steps
  BRIDLE_FIELDS(id, signal, first_only, steps_only);
};

// Answered by JobReply.
struct SetRequest {
  static constexpr const char* kName = "set";
  JobId id;
  JobOptions options;
  QueueWishes wishes;
  BRIDLE_FIELDS(id, options, wishes);
};

// Answered by Diagnosis.
struct DoctorRequest {
  static constexpr const char* kName = "doctor";
  BRIDLE_FIELDS();
};

// Answered by Suspended once the kernel has frozen the job.
struct SuspendRequest {
  static constexpr const char* kName = "suspend";
  JobId id;
  bool reclaim = false;
  BRIDLE_FIELDS(id, reclaim);
};

// Answered by Done, or by a Refusal that says what else holds the job.
struct ResumeRequest {
  static constexpr const char* kName = "resume";
  JobId id;
  BRIDLE_FIELDS(id);
};

// Answered by JobList, of the jobs that it affects.
struct DrainRequest {
  static constexpr const char* kName = "drain";
  std::optional<Time> time;
  bool lift = false;
  std::optional<std::string> node;       // absent: this one
  std::optional<std::string> keep_bank;  // its jobs, and those of banks beneath it, are spared
  bool dead = false;                     // the node is silent, and will not finish its jobs
  BRIDLE_FIELDS(time, lift, node, keep_bank, dead);
};

using JobAction =
    std::variant<KillRequest, SignalRequest, SuspendRequest, ResumeRequest, HoldRequest, RequeueRequest>;

// The same action on many jobs, as one change: none of them starts while it is carried out. Answered by
// BatchReply.
struct BatchRequest {
  static constexpr const char* kName = "batch";
  std::vector<JobId> ids;
  JobAction action;  // its own id is ignored
  bool cluster = false;
  BRIDLE_FIELDS(ids, action, cluster);
};

// The job library, which is written in C, sends these two. bridle.proto describes them, and JobStatus.
struct StatusRequest {
  static constexpr const char* kName = "status";
  bool with_memory = false;
  std::optional<JobId> id;
  BRIDLE_FIELDS(with_memory, id);
};

enum class Channel { kSignal, kPipe, kLrm, kOption };
BRIDLE_WORDS(Channel, "signal", "pipe", "lrm", "option");

struct RegisterRequest {
  static constexpr const char* kName = "register_warning";
  Channel channel = Channel::kSignal;
  bool cancel = false;
  int signal = 0;
  std::optional<int> descriptor;
  std::optional<Duration> lead;
  std::optional<int64_t> memory_percent;
  BRIDLE_FIELDS(channel, cancel, signal, descriptor, lead, memory_percent);
};

using Request =
    std::variant<RunRequest, AdoptRequest, ExecFailedRequest, ListRequest, ShowRequest, WaitRequest,
                 KillRequest, SignalRequest, SetRequest, UsageRequest, DoctorRequest, StatusRequest,
                 RegisterRequest, SuspendRequest, ResumeRequest, DrainRequest, EventsRequest, StandingRequest,
                 PardonRequest, OverviewRequest, CheckpointRequest, RestoreRequest, ImagesRequest,
                 DiscardRequest, SubmitRequest, HoldRequest, MigrateRequest, ExecRequest, NodesRequest,
                 BankRequest, ShareRequest, ReserveRequest, RequeueRequest, BatchRequest, PurgeRequest,
                 AttachRequest, QueuesRequest, BriefsRequest, LoginRequest>;

// The job that a request names, or null.
JobId* job_named_in(Request& request);
const JobId* job_named_in(const Request& request);

struct Refusal {
  static constexpr const char* kName = "refusal";
  std::string message;
  int exit_status = kExitRefused;  // for `run`
  int code = 0;                    // an errno value, for the job library
  // Nothing is wrong with the request: the agent is leaving, or the caller's child has gone. Send it again,
  // on a new connection and with a live child.
  bool retry = false;
  // The caller is over a quota of requests or connections. One that has a job in hand should slow down and
  // ask again; any other gives up.
  bool busy = false;
  BRIDLE_FIELDS(message, exit_status, retry, busy, code);
};

struct Done {
  static constexpr const char* kName = "done";
  BRIDLE_FIELDS();
};

// For a queued job, the foreground command waits for the state to change and then sends its request again,
// to learn the rest.
struct Accepted {
  static constexpr const char* kName = "accepted";
  JobId id;
  JobState state = JobState::kRunning;
  // What the caller's child applies before exec: --env and --rlimit with the site's defaults, and BRIDLE_….
  std::vector<std::string> environment;
  std::vector<std::string> default_environment;  // unless the caller has set them
  std::vector<Rlimit> rlimits;
  std::vector<std::string> notices;  // for the caller's error stream
  BRIDLE_FIELDS(id, state, environment, default_environment, rlimits, notices);
};

struct JobReply {
  static constexpr const char* kName = "job";
  JobRecord record;
  BRIDLE_FIELDS(record);
};

struct JobList {
  static constexpr const char* kName = "jobs";
  std::vector<JobRecord> records;
  std::optional<JobId> next_after;   // present if there may be more
  std::vector<std::string> encoded;  // further records, which the daemons need not read

  // Moves those to `records`.
  Status unpack();
  BRIDLE_FIELDS(records, next_after, encoded);
};

struct Check {
  std::string name;  // "mem", "bpf"
  bool ok = false;
  bool essential = false;  // no job runs without it
  std::string detail;
  std::optional<std::string> remedy;
  BRIDLE_FIELDS(name, ok, essential, detail, remedy);
};

struct Diagnosis {
  static constexpr const char* kName = "diagnosis";
  std::string version;
  std::string kernel;
  std::string cgroups;  // "v2" or "hybrid"
  std::string sampler;
  std::vector<Check> checks;
  BRIDLE_FIELDS(version, kernel, cgroups, sampler, checks);
};

// The figures are those of a reclaim.
struct Suspended {
  static constexpr const char* kName = "suspended";
  std::optional<Bytes> freed;
  std::optional<Bytes> resident;
  std::optional<std::string> shortfall;  // why more was not freed
  BRIDLE_FIELDS(freed, resident, shortfall);
};

struct StatusReply {
  static constexpr const char* kName = "status";
  JobId id;
  Limits limits;
  Usage usage;
  std::optional<Duration> cpu_left;
  std::optional<Duration> wall_left;
  std::optional<Time> stop_at;
  std::optional<StopCause> stop_cause;
  std::optional<Duration> time_left;
  int64_t restarts = 0;
  BRIDLE_FIELDS(id, limits, usage, cpu_left, wall_left, stop_at, stop_cause, time_left, restarts);
};

// How the action of a batch went for one job.
struct JobOutcome {
  std::optional<Refusal> refusal;
  std::optional<JobRecord> record;  // of a job that was to be killed, and had ended already: only how it did
  std::optional<Suspended> suspended;
  BRIDLE_FIELDS(refusal, record, suspended);
};

struct BatchReply {
  static constexpr const char* kName = "batch";
  std::vector<JobOutcome> outcomes;  // in the order of the ids
  BRIDLE_FIELDS(outcomes);
};

using Reply = std::variant<Refusal, Done, Accepted, JobReply, JobList, UsageReport, Diagnosis, StatusReply,
                           Suspended, EventList, UserStanding, Overview, StepStarted, QueueList, NodeList,
                           ShareReport, ReservationList, BatchReply, Purged, BriefList>;

}  // namespace bridle
