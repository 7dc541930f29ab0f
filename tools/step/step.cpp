#include "tools/step/step.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <span>
#include <utility>

#include "tools/step/open_mpi.h"
#include "tools/step/ranks.h"
#include "tools/stream/echo_filter.h"

namespace bridle::step {
namespace {

using stream::kData;
using stream::kErrors;

constexpr Duration kFirstWordPatience = std::chrono::minutes(1);
constexpr Duration kLongestSilence = std::chrono::minutes(15);

class Step {
 public:
  Step(stream::Session& session, Fd signals, std::string token, TaskPlan plan)
      : session_(session),
        caller_(session.peers.front()),
        signals_(std::move(signals)),
        token_(std::move(token)),
        plan_(std::move(plan)) {}

  Result<int> run() {
    while (!has_ended_ || !(has_lost_caller_ || caller_.has_all_that_was_sent())) {
      std::vector<pollfd> watched = watch_list();
      TRY(session_.turn(watched, echoes_.deadline()));
      while (const auto message = caller_.receive()) {
        std::visit([this](const auto& kind) { this->obey(kind); }, *message);
      }
      if (ranks_) {
        ranks_->serve(watched);
      }
      take_signals();
      while (const auto signal = echoes_.take_due(instant_now())) {
        signal_tasks(*signal);
      }
      feed_input();
      pass_on_output(watched);
      notice_loss_of_caller();
      end_if_over();
    }
    return status_;
  }

 private:
  [[nodiscard]] std::vector<pollfd> watch_list() const {
    std::vector<pollfd> watched;
    // An exited task's output is read as soon as there is room, with or without an event.
    for (const Task& task : tasks_) {
      watched.push_back({caller_.out[kData].has_room() ? task.output.fd() : -1, POLLIN});
      watched.push_back({caller_.out[kErrors].has_room() ? task.errors.fd() : -1, POLLIN});
    }
    for (const Task& task : tasks_) {
      if (task.input && task.fed < caller_.in[kData].front().size()) {
        watched.push_back({task.input.get(), POLLOUT});
      }
    }
    watched.push_back({signals_.get(), POLLIN});
    if (ranks_) {
      ranks_->watch(watched);
    }
    return watched;
  }

  Status start_tasks(const stream::StartStep& start) {
    plan_.directory = start.directory;
    plan_.terminal = start.terminal;
    plan_.is_like_srun = start.is_like_srun;
    shares_input_ = start.shares_input;
    if (is_holding_ = start.holds_allocation; is_holding_) {
      return {};
    }
    if (start.layout) {
      const std::vector<std::string> own = std::exchange(plan_.environment, start.environment);
      return ranks_.emplace(caller_, *start.layout).start(start, plan_, own, token_, tasks_);
    }
    plan_.environment = merge_environment(std::move(plan_.environment), start.environment);
    if (start.is_for_launcher) {
      plan_.environment = with_defaults(plan_.environment, open_mpi_node_defaults(plan_.environment));
    }
    tasks_.push_back(TRY(Task::start(plan_)));
    return {};
  }

  void obey(const stream::StartStep& start) {
    if (std::exchange(has_started_, true)) {
      return;
    }
    needs_caller_ = start.needs_caller;
    if (const Status started = start_tasks(start); !started) {
      caller_.out[kErrors].write(fmt::format("bridle: {}\n", started.error().message));
      status_ = W_EXITCODE(kExitRefused, 0);
      signal_tasks(SIGKILL);
    }
  }
  void obey(const stream::WindowSize& size) const {
    if (!tasks_.empty()) {
      resize_terminal(tasks_.front().output.fd(), size);
    }
  }
  void obey(const stream::SendSignal& order) {
    order.may_be_an_echo ? echoes_.note_passed_on(order.signal, instant_now()) : signal_tasks(order.signal);
  }
  void obey(const stream::Fence& fence) {
    if (ranks_) {
      ranks_->finish_fence(fence.data);
    }
  }
  void obey(const stream::StepEnded& end) { stop_holding(end.wait_status); }
  static void obey(const auto& /*not_for_a_step*/) {}

  void signal_tasks(int signal) const {
    for (const Task& task : tasks_) {
      if (!task.wait_status) {
        kill(-task.pid, signal);
      }
    }
  }

  void stop_holding(int status) { status_ = std::exchange(is_holding_, false) ? status : status_; }

  // To the commands themselves, and not to what they have started.
  void relay_signal(int signal) const {
    for (const Task& task : tasks_) {
      if (!task.wait_status) {
        kill(task.pid, signal);
      }
    }
  }

  void take_signals() {
    for (signalfd_siginfo signal{}; read(signals_.get(), &signal, sizeof(signal)) > 0;) {
      if (signal.ssi_code == SI_USER && signal.ssi_uid == 0) {
        echoes_.note_direct(static_cast<int>(signal.ssi_signo), instant_now());
        is_ended_by_node_ |= signal.ssi_signo == SIGTERM;
      }
      // The job is being ended. An interactive shell ignores SIGTERM, and leaves when its terminal hangs up.
      if (signal.ssi_signo == SIGTERM && plan_.terminal) {
        signal_tasks(SIGHUP);
      } else if (signal.ssi_signo == SIGTERM && !std::exchange(has_started_, true)) {
        status_ = SIGTERM;
      }
      if (signal.ssi_signo == SIGTERM) {
        stop_holding(SIGTERM);
      } else if (std::cmp_equal(signal.ssi_signo, relaying_signal()) && signal.ssi_code == SI_QUEUE) {
        relay_signal(signal.ssi_int);
      }
      int status = 0;
      for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (const auto task = std::ranges::find(tasks_, pid, &Task::pid); task != tasks_.end()) {
          take_exit(*task, status);
        }
      }
    }
  }

  void take_exit(Task& task, int status) {
    task.wait_status = status;
    status_ = status_ != 0 ? status_ : status;
    if (ranks_) {
      ranks_->report_exit(&task - tasks_.data(), status);
    }
  }

  // Whether the task is done with that piece.
  static bool feed(Task& task, std::string_view piece) {
    while (task.input && task.fed < piece.size()) {
      const ssize_t count = write(task.input.get(), &piece[task.fed], piece.size() - task.fed);
      if (count < 0 && errno == EAGAIN) {
        return false;
      }
      task.fed += std::max<ssize_t>(count, 0);
      if (count < 0) {
        task.input.reset();
      }
    }
    return true;
  }

  // Input that no task will ever read stays where it is, and so the caller stops sending. Other nodes may
  // still want shared input.
  void feed_input() {
    stream::Inbound& channel = caller_.in[kData];
    const auto reads = [](const Task& task) { return static_cast<bool>(task.input); };
    while (!channel.front().empty() && (shares_input_ || std::ranges::any_of(tasks_, reads)) &&
           std::ranges::count_if(tasks_, [&](Task& task) { return !feed(task, channel.front()); }) == 0) {
      channel.consume(channel.front().size());
      for (Task& task : tasks_) {
        task.fed = 0;
      }
    }
    for (Task& task : tasks_) {
      if (channel.is_at_end() && task.input) {
        std::ignore = write(task.input.get(), "\x04", plan_.terminal ? 1 : 0);
        task.input.reset();
      }
    }
  }

  // It begins with another task each time, so that one which never stops writing cannot take the whole
  // window.
  void pass_on_output(std::span<const pollfd> watched) {
    ++turns_;
    for (size_t count = 0; count < tasks_.size(); ++count) {
      const size_t index = (turns_ + count) % tasks_.size();
      Task& task = tasks_[index];
      const auto is_due = [&](size_t place) {
        return task.wait_status || (place < watched.size() && watched[place].revents != 0);
      };
      if (is_due(2 * index)) {
        task.output.pass_on(caller_.out[kData], task.wait_status.has_value());
      }
      if (is_due(2 * index + 1)) {
        task.errors.pass_on(caller_.out[kErrors], task.wait_status.has_value());
      }
    }
  }

  // As under sshd, the command finds its streams closed. Ranks are of no use without the others.
  void notice_loss_of_caller() {
    const Duration patience = !has_started_   ? kFirstWordPatience
                              : needs_caller_ ? kLongestSilence
                                              : Duration::max();
    if ((!caller_.is_gone && caller_.silence < patience) || std::exchange(has_lost_caller_, true)) {
      return;
    }
    status_ = std::exchange(has_started_, true) ? status_ : W_EXITCODE(kExitRefused, 0);
    stop_holding(SIGHUP);
    signal_tasks(ranks_ ? SIGKILL : needs_caller_ ? SIGHUP : 0);
    for (Task& task : tasks_) {
      task.input.reset();
      task.output.close();
      task.errors.close();
    }
  }

  void end_if_over() {
    const auto is_over = [](const Task& task) {
      return task.wait_status && task.output.fd() < 0 && task.errors.fd() < 0;
    };
    if (has_started_ && !is_holding_ && std::ranges::all_of(tasks_, is_over) &&
        !std::exchange(has_ended_, true)) {
      caller_.out[kData].close();
      caller_.out[kErrors].close();
      caller_.send(stream::StepEnded{status_, is_ended_by_node_});
    }
  }

  stream::Session& session_;
  stream::Peer& caller_;
  Fd signals_;
  std::string token_;
  TaskPlan plan_;
  std::vector<Task> tasks_;
  std::optional<Ranks> ranks_;
  stream::EchoFilter echoes_;
  size_t turns_ = 0;
  int status_ = 0;
  bool has_started_ = false;  // or never will
  bool has_ended_ = false;
  bool is_ended_by_node_ = false;
  bool needs_caller_ = false;
  bool has_lost_caller_ = false;
  bool shares_input_ = false;
  bool is_holding_ = false;  // the allocation, for its caller
};

}  // namespace

Fd take_over_signals() {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, relaying_signal()}) {
    sigaddset(&signals, signal);
  }
  return Fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

Result<int> run_step(stream::Session& session, Fd signals, const std::string& token,
                     std::vector<std::string> command, std::vector<std::string> environment) {
  return Step(session, std::move(signals), token, {std::move(command), std::move(environment)}).run();
}

}  // namespace bridle::step
