// bridle-step: runs the command of a `bridle exec`, `shell` or `launch` inside a job, as the job's owner.
//
// It holds the command's pipes or terminal, and the servers that MPI ranks ask for one another's addresses.
// So these outlast the agent and the broker. It ends as its command does.
#include <fmt/ranges.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "common/util/files.h"
#include "tools/client/output.h"
#include "tools/step/server.h"
#include "tools/step/step.h"
#include "tools/step/topology.h"

namespace bridle::step {
namespace {

int print_topology() {
  const auto topology = Topology::load();
  for (const CoreList& set : topology ? topology->sets() : std::vector<CoreList>()) {
    fmt::print("{}\n", fmt::join(set, ","));
  }
  return topology && std::fflush(stdout) == 0 ? 0 : 1;
}

int end_as(int wait_status) {
  if (WIFSIGNALED(wait_status)) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, WTERMSIG(wait_status));
    sigprocmask(SIG_SETMASK, &others, nullptr);
    std::signal(WTERMSIG(wait_status), SIG_DFL);
    raise(WTERMSIG(wait_status));
  }
  return WEXITSTATUS(wait_status);
}

int end_as(const Result<int>& status) {
  return status ? end_as(*status) : cli::misuse(status.error().message);
}

int run(std::vector<std::string> command) {
  std::vector<std::string> environment = own_environment();
  const std::string address(value_in(environment, "BRIDLE_STREAM").value_or(""));
  const auto words = split(address);
  if (words.empty() && command == std::vector<std::string>{"--topology"}) {
    return print_topology();
  }
  if (words.empty() && command == std::vector<std::string>{"--serve"}) {
    return end_as(serve_steps());
  }
  if (command == std::vector<std::string>{"--serve-caller"}) {
    return end_as(serve_caller());
  }
  if (words.size() != 2 || command.empty()) {
    return cli::misuse("bridle-step is started by bridled, and is of no use by itself");
  }
  environment = merge_environment(std::move(environment), std::vector<std::string>{"BRIDLE_STREAM"});
  const std::string token(words[0]);
  Fd signals = take_over_signals();
  auto session = stream::Session::open({token, true, {std::string(words[1])}});
  return end_as(
      session ? run_step(*session, std::move(signals), token, std::move(command), std::move(environment))
              : Failure(session.error()));
}

}  // namespace
}  // namespace bridle::step

// No exit handlers, since PMIx's threads still run.
int main(int argc, char** argv) { _exit(bridle::step::run({argv + std::min(argc, 1), argv + argc})); }
