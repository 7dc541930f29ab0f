#pragma once

#include <functional>
#include <memory>

#include "agent/core/processes.h"
#include "common/proto/messages.h"
#include "common/util/pidfd.h"
#include "enforce/policy/access.h"

namespace bridle::agent {

// The other end of a connection, as the kernel describes it.
struct Caller {
  Identity identity;
  Credentials credentials;
  pid_t pid = 0;
  ProcessRef process;  // not a pidfd, since a call that waits can outlast its connection
  std::string cgroup;  // its cgroup2 path when it connected
  Status named;  // an error if the user database failed. Rules go by names, so such a caller gets no new job

  [[nodiscard]] bool has_gone() const {
    const Fd pidfd = reopen(process);
    return !pidfd || has_exited(pidfd.get());
  }
};

// A connection that has left the server. It counts against its user's quota for as long as `lease` lives.
struct ClientSocket {
  Fd socket;
  std::shared_ptr<const void> lease;
};

// One request that is yet to be answered. The answer is dropped if the caller has gone.
struct Call {
  std::shared_ptr<const Caller> caller;
  std::weak_ptr<const void> connection;
  std::function<void(const Reply&)> reply;
  Act act = Act::kList;  // what the request does to the job that it names

  // In place of a reply, and only at once. Null for a call that has no connection of its own.
  std::function<ClientSocket()> take_socket;

  void refuse(const Error& error) const { reply(Refusal{.message = error.message, .code = error.code}); }
  void refuse_if(const Status& status) const {
    if (!status) {
      refuse(status.error());
    }
  }
};

Status check_paths(std::initializer_list<std::optional<std::string>> paths);

}  // namespace bridle::agent
