#include "tools/bridle/foreground/relayed.h"

#include <sys/signalfd.h>

#include <csignal>

#include "common/text/efficiency_text.h"
#include "common/text/record_text.h"
#include "tools/bridle/foreground/signal_relay.h"
#include "tools/bridle/foreground/stream_pump.h"
#include "tools/bridle/views/explanation.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

class StandIn {
 public:
  StandIn(StreamPump pump, SignalRelay signals, const RelayOptions& options)
      : pump_(std::move(pump)), signals_(std::move(signals)), options_(options) {}

  Result<std::variant<JobRecord, Refusal>> run(const RunRequest& request) {
    Reply reply = TRY(follower_.ask(request, {.patience = std::nullopt}));
    if (const auto* refusal = std::get_if<Refusal>(&reply)) {
      return *refusal;
    }
    const Accepted accepted = TRY(Client::answer_in<Accepted>(std::move(reply)));
    for (const std::string& notice : accepted.notices) {
      say(notice);
    }
    id_ = accepted.id;
    const JobRecord record = TRY(follow(accepted.state));
    pump_.drain();
    // The agent has written the explanation of an end to the job's file, if it has one.
    const bool is_told = (request.paths.error || request.paths.output) && record.state == JobState::kEnded;
    auto lines = options_.summary ? summary(record)
                 : is_told        ? std::vector<std::string>()
                                  : end_explanation(record);
    if (options_.summary) {
      std::ranges::move(efficiency_summary(record), std::back_inserter(lines));
    }
    for (const std::string& line : lines) {
      say(line);
    }
    return record;
  }

 private:
  Result<JobRecord> follow(JobState state) {
    std::optional<Stop> stop;
    while (true) {
      if (std::exchange(state_, state) != state && !self_stopped_) {
        say(state == JobState::kRunning
                ? fmt::format("job {} is running", id_->text)
                : fmt::format("job {0} is {1}; 'bridle why {0}' says why, and Ctrl-C cancels it", id_->text,
                              word_for(state)));
      }
      self_stopped_ = self_stopped_ && state != JobState::kRunning;
      JobRecord record =
          TRY(follower_.ask_for<JobReply>(WaitRequest{*id_, state, stop}, {.patience = std::nullopt})).record;
      if (record.is_at_rest()) {
        return record;
      }
      state = record.state;
      if (std::exchange(stop, record.announced_stop) != stop && stop && stop->time > time_now()) {
        say(fmt::format("{}: {}", job_title(record), stop_announcement(record)));
      }
    }
  }

  // Signals wait until there is a job to pass them to.
  Result<bool> wait(int fd, std::optional<Duration> timeout, bool hear_signals) {
    const auto deadline = deadline_after(timeout);
    std::array<pollfd, 2> watched{
        {{.fd = fd, .events = POLLIN}, {.fd = hear_signals && id_ ? signals_.fd() : -1, .events = POLLIN}}};
    while (TRY(pump_.pump(watched, deadline))) {
      if (watched[0].revents != 0) {
        return true;
      }
      if (signalfd_siginfo info{}; read(signals_.fd(), &info, sizeof(info)) == sizeof(info)) {
        pass_on(info);
      }
    }
    return false;
  }

  void pass_on(const signalfd_siginfo& info) {
    const int signal = static_cast<int>(info.ssi_signo);
    struct sigaction inherited {};
    sigaction(signal, nullptr, &inherited);
    const bool is_ours = signal == SIGCHLD || signal == SIGPIPE || signal == SIGCONT || signal == SIGWINCH;
    if (signal == options_.vacate_on) {
      tell(CheckpointRequest{.id = id_, .vacate = true});
    } else if (is_ours || inherited.sa_handler == SIG_IGN) {
      return;
    } else if (signal == SIGTSTP) {
      self_stopped_ = true;
      tell(SuspendRequest{*id_});
      suffer(signal);
      tell(ResumeRequest{*id_});
    } else if (state_ != JobState::kRunning && (signal == SIGINT || signal == SIGTERM || signal == SIGHUP)) {
      tell(KillRequest{*id_});
    } else {
      // A terminal would have signalled the whole process group.
      tell(SignalRequest{.id = *id_, .signal = signal, .first_only = info.ssi_code != SI_KERNEL});
    }
  }

  void tell(const Request& request) {
    const auto reply = teller_.ask(request);
    if (!reply || std::holds_alternative<Refusal>(*reply)) {
      say(reply ? std::get<Refusal>(*reply).message : reply.error().message);
    }
  }

  StreamPump pump_;
  SignalRelay signals_;
  RelayOptions options_;
  Client follower_{[this](int fd, std::optional<Duration> timeout) { return wait(fd, timeout, true); }};
  Client teller_{[this](int fd, std::optional<Duration> timeout) { return wait(fd, timeout, false); }};
  std::optional<JobId> id_;
  JobState state_ = JobState::kRunning;
  bool self_stopped_ = false;
};

}  // namespace

Result<std::variant<JobRecord, Refusal>> run_relayed(RunRequest request, const RelayOptions& options) {
  StreamPump pump = TRY(StreamPump::open(request.paths));
  request.relayed = pump.job_ends();
  SignalRelay signals = TRY(SignalRelay::open());
  return StandIn(std::move(pump), std::move(signals), options).run(request);
}

}  // namespace bridle::cli
