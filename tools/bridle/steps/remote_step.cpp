#include "tools/bridle/steps/remote_step.h"

#include <sys/time.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <utility>

#include "common/util/environment.h"
#include "tools/bridle/caught_signals.h"
#include "tools/bridle/paths.h"
#include "tools/bridle/steps/local_terminal.h"
#include "tools/bridle/steps/rank_hub.h"
#include "tools/client/client.h"
#include "tools/client/output.h"
#include "tools/stream/session.h"

namespace bridle::cli {
namespace {

using stream::kData;
using stream::kErrors;
using stream::Peer;

constexpr Duration kNoticedSilence = 3 * stream::kBeat;
constexpr Duration kFirstWordPatience = std::chrono::minutes(1);
constexpr Duration kFarewellPatience = std::chrono::seconds(1);

// One of our two output streams, which the nodes share.
struct Sink {
  int fd = -1;
  stream::Channel channel = kData;
  size_t node = 0;            // whose turn it is
  bool is_in_a_line = false;  // of that node's, so that it keeps its turn while it has more
};

// A process in the background would be stopped for reading its terminal.
bool may_read_input() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground < 0 || foreground == getpgrp();
}

class StepRelay {
 public:
  StepRelay(const RemoteStep& step, stream::Session& session)
      : step_(step), session_(session), nodes_(session.peers), ends_(nodes_.size()) {}

  Result<StepOutcome> run() {
    TRY(start());
    while (!outcome_.signal && !is_over()) {
      std::vector<pollfd> watched{{wants_input() ? STDIN_FILENO : -1, POLLIN},
                                  {has_output(sinks_[0]) ? sinks_[0].fd : -1, POLLOUT},
                                  {has_output(sinks_[1]) ? sinks_[1].fd : -1, POLLOUT},
                                  {caught_signal_fd(), POLLIN}};
      TRY(session_.turn(watched, hub_ ? hub_->deadline() : Instant::max()));
      if (watched[0].revents != 0) {
        read_input();
      }
      for (size_t index = 0; index < sinks_.size(); ++index) {
        TRY(watched[index + 1].revents != 0 ? write_output(sinks_.at(index)) : Status());
      }
      take_signals();
      take_messages();
      TRY(notice_silence());
    }
    return finish();
  }

 private:
  Status start() {
    stream::StartStep start{.needs_caller = step_.has_terminal || step_.is_the_job,
                            .is_for_launcher = step_.is_for_launcher};
    if (step_.has_terminal) {
      start.terminal = terminal_.emplace().description();
      start.environment = {fmt::format("TERM={}", value_in(own_environment(), "TERM").value_or("dumb"))};
    }
    if (!step_.where.ranks.empty()) {
      start.layout = {step_.where.nodes, step_.where.ranks, 0, step_.label};
      start.environment = own_environment();
      start.directory = TRY(current_directory());
      hub_.emplace(nodes_, *start.layout);
    }
    for (Peer& node : nodes_) {
      node.send(start);
      if (start.layout) {
        ++start.layout->own_node;
      }
    }
    return {};
  }

  [[nodiscard]] bool wants_input() const { return nodes_.front().out[kData].has_room() && may_read_input(); }

  [[nodiscard]] bool has_output(const Sink& sink) const {
    return std::ranges::any_of(nodes_,
                               [&](const Peer& node) { return !node.in.at(sink.channel).front().empty(); });
  }

  [[nodiscard]] bool is_over() const {
    for (size_t index = 0; index < nodes_.size(); ++index) {
      const Peer& node = nodes_[index];
      if (!node.is_gone && !(ends_[index] && node.in[kData].is_at_end() && node.in[kErrors].is_at_end())) {
        return false;
      }
    }
    return !has_output(sinks_[0]) && !has_output(sinks_[1]);
  }

  void read_input() {
    const ssize_t count = read(STDIN_FILENO, buffer_.data(), buffer_.size());
    if (count > 0) {
      const std::string_view keys(buffer_.data(), count);
      nodes_.front().out[kData].write(keys);
      outcome_.signal = terminal_ && terminal_->completes_escape(keys) ? std::optional(SIGHUP) : std::nullopt;
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
      nodes_.front().out[kData].close();
    }
  }

  Status write_output(Sink& sink) {
    if (!sink.is_in_a_line || nodes_[sink.node].in.at(sink.channel).front().empty()) {
      do {
        sink.node = (sink.node + 1) % nodes_.size();
      } while (nodes_[sink.node].in.at(sink.channel).front().empty());
    }
    stream::Inbound& channel = nodes_[sink.node].in.at(sink.channel);
    const std::string_view data = channel.front();
    const ssize_t count = write(sink.fd, data.data(), data.size());
    if (count > 0) {
      sink.is_in_a_line = data[count - 1] != '\n';
      channel.consume(count);
    } else if (errno == EPIPE) {
      outcome_.signal = SIGPIPE;
    } else if (errno != EAGAIN && errno != EINTR) {
      return fail_errno("cannot write the command's output");
    }
    return {};
  }

  void take_signals() {
    while (const auto caught = take_caught_signal()) {
      const int signal = *caught;
      const bool is_fatal = signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
      if (terminal_ && (signal == SIGWINCH || signal == SIGCONT)) {
        terminal_->make_raw();
        nodes_.front().send(LocalTerminal::size());
      } else if (is_fatal && step_.is_the_job && !is_silent_ && !canceller_) {
        // Its last words still come this way.
        passed_on_ = signal;
        std::ignore = canceller_.emplace().post(KillRequest{step_.job});
      } else if (is_fatal && (terminal_ || step_.is_the_job || is_silent_)) {
        outcome_.signal = signal;
      } else if (is_fatal || signal == SIGUSR1 || signal == SIGUSR2) {
        pass_on(signal);
      }
    }
  }

  void pass_on(int signal) {
    passed_on_ = signal;
    for (Peer& node : nodes_) {
      node.send(stream::SendSignal{signal});
    }
    if (hub_) {
      hub_->excuse_signal(signal);
    }
  }

  void take_messages() {
    for (size_t index = 0; index < nodes_.size(); ++index) {
      while (const auto message = nodes_[index].receive()) {
        if (const auto* end = std::get_if<stream::StepEnded>(&*message)) {
          ends_[index] = end->wait_status;
        }
        if (hub_) {
          hub_->take(index, *message);
        }
      }
      if (hub_ && nodes_[index].is_gone && !ends_[index]) {
        hub_->lose(index);
      }
    }
    if (hub_) {
      hub_->review();
    }
  }

  // A node that has died cannot say so. The job's record then does, in the end.
  Status notice_silence() {
    const auto silent = std::ranges::find_if(
        nodes_, [](const Peer& node) { return !node.is_gone && node.silence >= kNoticedSilence; });
    if (silent == nodes_.end() || instant_now() < next_look_) {
      is_silent_ &= silent != nodes_.end();
      return {};
    }
    next_look_ = instant_now() + kNoticedSilence;
    const auto shown =
        Client().ask_once(ShowRequest{step_.job}, stream::kBeat).and_then(Client::answer_in<JobReply>);
    const JobState state = shown ? shown->record.state : JobState::kRunning;
    const bool is_suspended = state == JobState::kSuspended;
    const std::string cause = is_suspended ? fmt::format("job {} is suspended", step_.job.text)
                                           : session_.trouble.value_or(silent->node + " does not answer");
    if (state != JobState::kRunning && !is_suspended) {
      silent->is_gone = true;
    } else if (!silent->has_spoken && !is_suspended && silent->silence >= kFirstWordPatience) {
      return fail("the command could not be reached: {}", cause);
    } else if (!std::exchange(is_silent_, true)) {
      say(fmt::format("{}; waiting, and {} gives up", cause, terminal_ ? "Enter ~ ." : "Ctrl-C"));
      std::ignore = write(STDERR_FILENO, "\r", terminal_ ? 1 : 0);
    }
    return {};
  }

  // A step stays until it knows that we have it all. One that outlived us would count as left over by the
  // job.
  StepOutcome finish() {
    std::vector<pollfd> nothing;
    for (const Instant until = instant_now() + kFarewellPatience;
         !outcome_.signal && !std::ranges::all_of(nodes_, &Peer::is_gone) && instant_now() < until &&
         session_.turn(nothing, until);) {
    }
    outcome_.wait_status = hub_ ? hub_->wait_status() : ends_.front();
    if (const int status = outcome_.wait_status.value_or(0);
        canceller_ || (WIFSIGNALED(status) && WTERMSIG(status) == passed_on_)) {
      outcome_.signal = passed_on_;
    }
    return outcome_;
  }

  const RemoteStep& step_;
  stream::Session& session_;
  std::vector<Peer>& nodes_;
  std::vector<std::optional<int>> ends_;
  std::optional<LocalTerminal> terminal_;
  std::optional<RankHub> hub_;
  std::optional<Client> canceller_;
  std::array<Sink, 2> sinks_{{{STDOUT_FILENO, kData}, {STDERR_FILENO, kErrors}}};
  std::string buffer_ = std::string(stream::kLargestSegment, '\0');
  StepOutcome outcome_;
  int passed_on_ = 0;
  bool is_silent_ = false;
  Instant next_look_;
};

void set_alarm_interval(time_t seconds) {
  const itimerval interval{{seconds, 0}, {seconds, 0}};
  setitimer(ITIMER_REAL, &interval, nullptr);
}

}  // namespace

Result<StepOutcome> attend(const RemoteStep& step) {
  stream::Session session = TRY(stream::Session::open({step.token, false, step.where.nodes}));
  // The alarm cuts short a write that blocks, so that the step still hears from us.
  std::signal(SIGALRM, SIG_DFL);
  catch_signals({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGCONT, SIGPIPE, SIGALRM});
  set_alarm_interval(std::chrono::duration_cast<std::chrono::seconds>(stream::kBeat).count());
  auto outcome = StepRelay(step, session).run();
  set_alarm_interval(0);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    std::signal(signal, SIG_DFL);
  }
  return outcome;
}

}  // namespace bridle::cli
