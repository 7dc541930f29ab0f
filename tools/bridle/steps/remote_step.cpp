#include "tools/bridle/steps/remote_step.h"

#include <sys/time.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "common/text/record_text.h"
#include "common/util/environment.h"
#include "tools/bridle/caught_signals.h"
#include "tools/bridle/paths.h"
#include "tools/bridle/steps/local_terminal.h"
#include "tools/bridle/steps/own_steps.h"
#include "tools/bridle/steps/rank_hub.h"
#include "tools/client/client.h"
#include "tools/client/output.h"
#include "tools/client/own_process.h"
#include "tools/stream/session.h"

namespace bridle::cli {
namespace {

using stream::kData;
using stream::kErrors;
using stream::Peer;

constexpr Duration kNoticedSilence = 3 * stream::kBeat;
constexpr Duration kFirstWordPatience = std::chrono::minutes(1);
constexpr Duration kFarewellPatience = std::chrono::seconds(1);
// The rest of a line is usually on its way. Output that has no lines must not hold up other nodes for long.
constexpr Duration kRestOfLinePatience = std::chrono::seconds(2);

// One of our two output streams, which the nodes share.
struct Sink {
  int fd = -1;
  stream::Channel channel = kData;
  size_t node = 0;          // whose turn it is
  Instant in_a_line_until;  // it keeps its turn until then, for the rest of a line
};

// A process in the background would be stopped for reading its terminal.
bool may_read(int input) {
  const pid_t foreground = tcgetpgrp(input);
  return foreground < 0 || foreground == getpgrp();
}

bool is_inside_a_job() { return std::getenv("BRIDLE_JOB_ID") != nullptr; }

class StepRelay {
 public:
  StepRelay(const RemoteStep& step, stream::Session& session)
      : step_(step), session_(session), nodes_(session.peers), ends_(nodes_.size()) {}

  Result<StepOutcome> run() {
    TRY(start());
    while (!outcome_.signal && !is_over()) {
      std::vector<pollfd> watched{{wants_input() ? step_.streams[0] : -1, POLLIN},
                                  {has_output(sinks_[0]) ? sinks_[0].fd : -1, POLLOUT},
                                  {has_output(sinks_[1]) ? sinks_[1].fd : -1, POLLOUT},
                                  {caught_signal_fd(), POLLIN}};
      Instant deadline = hub_ ? hub_->deadline() : Instant::max();
      for (const Sink& sink : sinks_) {
        deadline = is_in_a_line(sink) ? std::min(deadline, sink.in_a_line_until) : deadline;
      }
      TRY(session_.turn(watched, deadline));
      if (watched[0].revents != 0) {
        read_input();
      }
      for (size_t index = 0; index < sinks_.size(); ++index) {
        TRY(watched[index + 1].revents != 0 ? write_output(sinks_.at(index)) : Status());
      }
      take_signals();
      take_messages();
      // A job's own steps are silent while it is saved, and it ends if it loses a node.
      TRY(step_.is_own ? Status() : notice_silence());
    }
    return finish();
  }

 private:
  Status start() {
    stream::StartStep start{.needs_caller = step_.has_terminal || step_.is_the_job,
                            .is_for_launcher = step_.is_for_launcher,
                            .shares_input = step_.shares_input,
                            .is_like_srun = step_.is_like_srun};
    if (step_.has_terminal) {
      start.terminal = terminal_.emplace().description();
      start.environment = {fmt::format("TERM={}", value_in(own_environment(), "TERM").value_or("dumb"))};
    }
    if (!step_.where.ranks.empty()) {
      start.layout = {step_.where.nodes, step_.where.ranks, 0, step_.label};
      start.environment = step_.environment.value_or(own_environment());
      start.directory = step_.directory ? *step_.directory : TRY(current_directory());
      hub_.emplace(nodes_, *start.layout, step_.on_failure);
    }
    for (Peer& node : nodes_) {
      if (!step_.ranks.empty()) {
        const int64_t own = start.layout->own_node;
        start.ranks.assign(step_.ranks.begin() + start.layout->first_on(own),
                           step_.ranks.begin() + start.layout->first_on(own + 1));
      }
      node.send(start);
      if (start.layout) {
        ++start.layout->own_node;
      }
    }
    return {};
  }

  // The nodes that take input.
  [[nodiscard]] std::vector<stream::Outbound*> readers() const {
    std::vector<stream::Outbound*> channels;
    for (size_t index = 0; index < (step_.shares_input ? nodes_.size() : 1); ++index) {
      if (!ends_[index] && !nodes_[index].is_gone) {
        channels.push_back(&nodes_[index].out[kData]);
      }
    }
    return channels;
  }

  [[nodiscard]] bool wants_input() const {
    const auto channels = readers();
    return !channels.empty() && std::ranges::all_of(channels, &stream::Outbound::has_room) &&
           may_read(step_.streams[0]);
  }

  [[nodiscard]] bool is_in_a_line(const Sink& sink) const {
    const Peer& node = nodes_[sink.node];
    const stream::Inbound& channel = node.in.at(sink.channel);
    return sink.in_a_line_until != Instant() &&
           (!channel.front().empty() ||
            (!node.is_gone && !channel.is_at_end() && instant_now() < sink.in_a_line_until));
  }

  [[nodiscard]] bool has_output(const Sink& sink) const {
    const auto has_some = [&](const Peer& node) { return !node.in.at(sink.channel).front().empty(); };
    return is_in_a_line(sink) ? has_some(nodes_[sink.node]) : std::ranges::any_of(nodes_, has_some);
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
    const ssize_t count = read(step_.streams[0], buffer_.data(), buffer_.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      return;
    }
    const std::string_view keys(buffer_.data(), std::max<ssize_t>(count, 0));
    for (stream::Outbound* channel : readers()) {
      keys.empty() ? channel->close() : channel->write(keys);
    }
    outcome_.signal = terminal_ && terminal_->completes_escape(keys) ? std::optional(SIGHUP) : std::nullopt;
  }

  Status write_output(Sink& sink) {
    if (!is_in_a_line(sink)) {
      do {
        sink.node = (sink.node + 1) % nodes_.size();
      } while (nodes_[sink.node].in.at(sink.channel).front().empty());
    }
    stream::Inbound& channel = nodes_[sink.node].in.at(sink.channel);
    const std::string_view data = channel.front();
    const ssize_t count = write(sink.fd, data.data(), data.size());
    if (count > 0) {
      sink.in_a_line_until = data[count - 1] == '\n' ? Instant() : instant_now() + kRestOfLinePatience;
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
      const int signal = caught->number;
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
        pass_on(*caught);
      }
    }
  }

  void pass_on(CaughtSignal signal) {
    passed_on_ = signal.number;
    for (Peer& node : nodes_) {
      node.send(stream::SendSignal{signal.number, signal.is_from_root && is_inside_a_job()});
    }
    if (hub_) {
      hub_->excuse_signal(signal.number);
    }
  }

  void take_messages() {
    for (size_t index = 0; index < nodes_.size(); ++index) {
      while (const auto message = nodes_[index].receive()) {
        if (const auto* end = std::get_if<stream::StepEnded>(&*message)) {
          ends_[index] = end->wait_status;
          outcome_.was_ended_by_node |= end->was_ended_by_node && end->wait_status != 0;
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
                                           : session_.trouble().value_or(silent->node + " does not answer");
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
    outcome_.has_lost_ranks = hub_ && hub_->has_lost_a_node();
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
  std::array<Sink, 2> sinks_{{{step_.streams[1], kData}, {step_.streams[2], kErrors}}};
  std::string buffer_ = std::string(stream::kLargestSegment, '\0');
  StepOutcome outcome_;
  int passed_on_ = 0;
  bool is_silent_ = false;
  Instant next_look_;
};

// The end of its job is the usual cause, and takes a moment to be recorded.
int explain_loss(const JobId& job) {
  const auto ended =
      Client().ask_once(WaitRequest{job}, std::chrono::seconds(2)).and_then(Client::answer_in<JobReply>);
  if (!ended) {
    return misuse(
        fmt::format("the command was lost before it had ended; `bridle why {}` may say why", job.text));
  }
  for (const std::string& line : summary(ended->record)) {
    say(line);
  }
  return ended->record.has_succeeded() ? kExitRefused : exit_status(ended->record);
}

// The kernel kills a step's helper with its ranks, so only the job's record can tell, and that takes a
// moment.
bool ran_out_of_memory(const RemoteStep& step) {
  constexpr int kLooks = 40;
  for (int look = 0; look < kLooks; ++look, std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    const auto shown = Client()
                           .ask_once(ShowRequest{step.job}, std::chrono::seconds(2))
                           .and_then(Client::answer_in<JobReply>);
    if (!shown || shown->record.is_at_rest()) {
      return shown && shown->record.reason == EndReason::kMemory;
    }
    if (std::ranges::any_of(shown->record.steps, [&](const StepRecord& each) {
          return step.token.starts_with(each.id) && each.reason == EndReason::kMemory;
        })) {
      return true;
    }
  }
  return false;
}

void set_alarm_interval(time_t seconds) {
  const itimerval interval{{seconds, 0}, {seconds, 0}};
  setitimer(ITIMER_REAL, &interval, nullptr);
}

Result<StepOutcome> attend_through(stream::Session session, const RemoteStep& step) {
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

}  // namespace

Result<StepOutcome> attend(const RemoteStep& step) {
  return attend_through(TRY(stream::Session::open({step.token, false, step.where.nodes})), step);
}

Result<int> run_step(ExecRequest request, RemoteStep step) {
  step.job = request.id;
  step.token = request.token = TRY(random_token());
  step.is_own = starts_own_step(request);
  Reply reply =
      step.is_own ? TRY(place_own_step(request)) : TRY(Client().ask(request, {.patience = std::nullopt}));
  if (const auto* refusal = std::get_if<Refusal>(&reply)) {
    say(refusal->message);
    return refusal->exit_status;
  }
  if (auto started = TRY(Client::answer_in<StepStarted>(std::move(reply))); step.where.nodes.empty()) {
    step.where = std::move(started);
  }
  const auto [status, signal, has_lost_ranks, was_ended_by_node] =
      TRY(step.is_own ? attend_through(TRY(start_own_step(request, step.where.nodes)), step) : attend(step));
  if (signal) {
    die_of(*signal);
  }
  if (has_lost_ranks && ran_out_of_memory(step)) {
    say("it ran out of memory; to allow more, raise --mem");
    return step.out_of_memory_status;
  }
  if (was_ended_by_node && !request.ranks && !is_inside_a_job()) {
    say(fmt::format(
        "the command was ended, since job {0} is ending or leaving its node; see `bridle why {0}`",
        step.job.text));
  }
  return status ? exit_status_of(*status) : explain_loss(step.job);
}

}  // namespace bridle::cli
