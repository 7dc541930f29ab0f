#include "tools/step/server.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <csignal>

#include "common/model/virtual_nodes.h"
#include "common/proto/framing.h"
#include "common/proto/wire.h"
#include "common/util/files.h"
#include "tools/step/step.h"

namespace bridle::step {
namespace {

Result<int> run_asked_step(Fd connection) {
  prctl(PR_SET_NAME, "bridle-step");
  std::signal(SIGCHLD, SIG_DFL);
  dup2(TRY(open_file("/dev/null", O_RDONLY)).get(), STDIN_FILENO);
  Request request = TRY(decode<Request>(TRY(receive_frame(connection.get(), kMaxRequestSize)).bytes));
  auto* asked = std::get_if<ExecRequest>(&request);
  if (asked == nullptr || asked->command.empty()) {
    return fail("the request has no command");
  }
  std::vector<Fd> connections;
  connections.push_back(std::move(connection));
  stream::Session session(stream::route_directly(std::move(connections)), {asked->peer});
  return run_step(session, take_over_signals(), asked->token, std::move(asked->command), own_environment());
}

}  // namespace

Result<int> serve_caller() {
  // It must outlive a signal to its caller's group, to end the ranks.
  setsid();
  return run_asked_step(Fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)));
}

Result<int> serve_steps() {
  prctl(PR_SET_NAME, kStepServerName);
  // A signal for the whole job is for its commands.
  sigset_t signals;
  sigfillset(&signals);
  sigdelset(&signals, SIGTERM);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  std::signal(SIGCHLD, SIG_IGN);
  while (true) {
    Fd connection(accept4(STDIN_FILENO, nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection && (errno == ENOTSOCK || errno == EINVAL)) {
      return fail("bridle-step is started by bridled, and is of no use by itself");
    }
    if (connection && fork() == 0) {
      return run_asked_step(std::move(connection));
    }
  }
}

}  // namespace bridle::step
