// `bridle run` forks the job itself, so the job inherits terminal, process group, descriptors and credentials
// as it would under `env`. The child waits while the agent, given its pidfd, puts it under its limits. The
// parent stays only to relay signals and to report: if it is killed, the job goes on under its limits.

#include "tools/bridle/foreground/foreground.h"

#include <sys/resource.h>

#include <filesystem>
#include <set>

#include "common/text/efficiency_text.h"
#include "common/text/record_text.h"
#include "common/text/rlimits.h"
#include "common/util/files.h"
#include "tools/bridle/foreground/attendant.h"
#include "tools/bridle/views/explanation.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Status check_directory(const std::string& directory) {
  if (faccessat(AT_FDCWD, (directory + "/.").c_str(), X_OK, AT_EACCESS) != 0) {
    return fail("{}; name a directory that exists and that you may enter",
                fail_errno("--chdir: cannot enter '{}'", directory).value().message);
  }
  return {};
}

// Only raising a hard limit can fail. That is tried on ourselves, since it can be undone.
Status check_rlimits(std::span<const Rlimit> rlimits) {
  for (const Rlimit& wanted : rlimits) {
    rlimit current{};
    if (getrlimit(wanted.resource, &current) == 0 && static_cast<rlim_t>(wanted.hard) > current.rlim_max) {
      TRY(apply_rlimits({&wanted, 1}));
      setrlimit(wanted.resource, &current);
    }
  }
  return {};
}

// So that the other end of a pipe sees the job close it. All our own descriptors are close-on-exec.
void close_inherited_descriptors() {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const auto fd = to_number<int>(entry.path().filename().native());
    if (fd && fd != STDERR_FILENO && fcntl(*fd, F_GETFD) == 0) {
      close(*fd);
    }
  }
}

class Foreground {
 public:
  Foreground(Launch& launch, SignalRelay relay, bool summary)
      : files_(launch.files),
        summary_(summary),
        attendant_(launch, std::move(relay)),
        client_([this](int fd, std::optional<Duration> timeout) { return wait(fd, timeout); }) {}

  Result<int> run(const RunRequest& request) {
    TRY(attendant_.live_child());
    Result<int> status = see_through(request);
    if (!status && attendant_.child().released()) {
      return finish_without_agent(status.error());
    }
    fatal_signal_ = status ? fatal_signal_ : attendant_.interruption();
    return status;
  }

  // The signal that we should die of, so that a shell's loop stops as it would for the job.
  [[nodiscard]] std::optional<int> fatal_signal() const { return fatal_signal_; }

 private:
  Result<bool> wait(int fd, std::optional<Duration> timeout) {
    return attendant_.wait(fd, timeout, client_.agent_pid());
  }

  Result<int> see_through(const RunRequest& request) {
    while (true) {
      Reply reply = TRY(client_.ask(request, {.descriptor = [this] { return attendant_.live_child(); }}));
      if (const auto* refusal = std::get_if<Refusal>(&reply)) {
        say(refusal->message);
        return refusal->exit_status;
      }
      const Accepted accepted = TRY(Client::answer_in<Accepted>(std::move(reply)));
      TRY(take_up(accepted));
      if (accepted.state == JobState::kRunning || accepted.state == JobState::kSuspended) {
        TRY(start(accepted));
        return report(TRY(follow(accepted.id)));
      }
      const JobRecord record = TRY(next_state(accepted.id, JobState::kQueued));
      if (record.state == JobState::kEnded) {
        return report(record);
      }
    }
  }

  Status take_up(const Accepted& accepted) {
    std::vector<std::string> notices = accepted.notices;
    if (accepted.state == JobState::kQueued) {
      notices.push_back(fmt::format("job {0} is queued; 'bridle why {0}' says why, and Ctrl-C cancels it",
                                    accepted.id.text));
    } else if (was_queued_ && accepted.state == JobState::kRunning) {
      notices.push_back(fmt::format("job {} has started", accepted.id.text));
    }
    for (const std::string& notice : notices) {
      if (said_.insert(notice).second) {
        say(notice);
      }
    }
    was_queued_ = was_queued_ || accepted.state == JobState::kQueued;
    return files_.keep();
  }

  Status start(const Accepted& accepted) {
    Child& child = attendant_.child();
    child.release(accepted);
    close_inherited_descriptors();
    TRY(wait(child.channel(), std::nullopt));
    const auto failure = child.exec_failure();
    // If the agent has not heard of it, the record will not explain it.
    if (failure && !client_.ask_for<Done>(ExecFailedRequest{accepted.id, *failure})) {
      say(*failure);
    }
    child.dismiss();
    return {};
  }

  // Waits for the job to leave a state, and cancels it if it cannot answer a signal itself.
  Result<JobRecord> next_state(const JobId& id, JobState seen, std::optional<Stop> seen_stop = {}) {
    attendant_.set_suspended(seen == JobState::kSuspended);
    auto reply = client_.ask_for<JobReply>(WaitRequest{id, seen, seen_stop}, {.patience = std::nullopt});
    attendant_.set_suspended(false);
    if (!reply && attendant_.interruption() && seen != JobState::kRunning) {
      reply = client_.ask_for<JobReply>(KillRequest{id});
    }
    return TRY(std::move(reply)).record;
  }

  Result<JobRecord> follow(const JobId& id) {
    JobState state = JobState::kRunning;
    std::optional<Stop> stop;
    while (true) {
      JobRecord record = TRY(next_state(id, state, stop));
      if (record.state == JobState::kEnded) {
        return record;
      }
      if (std::exchange(state, record.state) != record.state) {
        say(state == JobState::kRunning
                ? job_title(record) + " has resumed"
                : fmt::format("{} is {}; 'bridle why {}' says why, and Ctrl-C cancels it", job_title(record),
                              word_for(state), id.text));
      }
      // A stop that has come needs no announcing: what it did is said instead.
      const auto announced = std::exchange(stop, record.announced_stop);
      if (stop != announced && (stop ? stop : announced)->time > time_now()) {
        say(fmt::format("{}: {}", job_title(record), stop_announcement(record)));
      }
    }
  }

  int report(const JobRecord& record) {
    const auto explanation = end_explanation(record);
    const bool to_file = files_.error_fd() >= 0;
    for (const std::string& line : explanation) {
      say(line, to_file ? files_.error_fd() : STDERR_FILENO);
    }
    if (summary_ && (to_file || explanation.empty())) {
      for (const std::string& line : summary(record)) {
        say(line);
      }
    }
    for (const std::string& line : summary_ ? efficiency_summary(record) : std::vector<std::string>()) {
      say(line);
    }
    if (explanation.empty() && attendant_.child_died_of_ctrl_c()) {
      fatal_signal_ = SIGINT;
    }
    const int status = exit_status(record, own_status(record));
    return write_report(record) || status != 0 ? status : kExitRefused;
  }

  // A process leaves its cgroup a moment before it can be waited for.
  int own_status(const JobRecord& record) {
    Child& child = attendant_.child();
    if (child.released() && !record.exit_code && !record.signal) {
      std::ignore = wait(child.pidfd(), kPatience);
    }
    return child.exit_status().value_or(kExitRefused);
  }

  [[nodiscard]] bool write_report(const JobRecord& record) const {
    const Status written =
        files_.report_fd() < 0 ? Status() : write_all(files_.report_fd(), record_json(record) + "\n");
    if (!written) {
      say(fmt::format("--report: {}; 'bridle show --json {}' prints the record", written.error().message,
                      record.id.text));
    }
    return written.has_value();
  }

  Result<int> finish_without_agent(const Error& cause) {
    Child& child = attendant_.child();
    say(fmt::format("{}; the exit status is that of the job's first process{}", cause.message,
                    files_.report_fd() < 0 ? "" : ", and --report is not written"));
    if (!child.exit_status()) {
      TRY(wait(child.pidfd(), std::nullopt));
    }
    if (attendant_.child_died_of_ctrl_c()) {
      fatal_signal_ = SIGINT;
    }
    return child.exit_status().value_or(kExitRefused);
  }

  JobFiles& files_;
  bool summary_;
  Attendant attendant_;
  Client client_;
  std::set<std::string> said_;
  bool was_queued_ = false;
  std::optional<int> fatal_signal_;
};

}  // namespace

Result<int> run_in_foreground(const RunRequest& request, std::vector<std::string> environment,
                              const ForegroundOptions& options) {
  if (options.directory) {
    TRY(check_directory(*options.directory));
  }
  TRY(check_rlimits(request.options.limits.rlimits));
  environment = merge_environment(std::move(environment), request.options.environment);
  const auto program = find_program(request.command.front(), options.directory.value_or("."), environment);
  if (!program) {
    say(program.error().message);
    return launch_exit_status(program.error());
  }
  Result<int> status;
  std::optional<int> fatal_signal;
  {
    JobFiles files = TRY(JobFiles::open(options.paths));
    Launch launch{std::move(files), *program, request.command, std::move(environment), options.directory};
    Foreground foreground(launch, TRY(SignalRelay::open()), options.summary);
    status = foreground.run(request);
    fatal_signal = foreground.fatal_signal();
  }
  // Only now that the child is reaped and unused files are removed.
  if (fatal_signal) {
    suffer(*fatal_signal);
  }
  return status;
}

}  // namespace bridle::cli
