#pragma once

#include <map>

#include "agent/api/connection.h"

namespace bridle::agent {

// Accepts connections on the agent's socket, and finds out who is at the other end of each.
class Server {
 public:
  explicit Server(Api& api) : api_(api) {}

  Status listen();
  // Clients wait a little for a socket that is there but deaf, as it is while the agent restarts.
  void stop_listening();
  void remove_socket() const;
  [[nodiscard]] size_t connections() const { return connections_.size(); }

 private:
  void accept_one();
  Status admit(Fd& socket);

  Api& api_;
  Fd listener_;
  Watch listener_watch_;
  Watch pause_;
  std::map<uid_t, std::shared_ptr<Allowance>> allowances_;
  std::map<const Connection*, std::shared_ptr<Connection>> connections_;
};

// Fails if the path is taken by anything but the socket of an agent that has gone.
Status check_socket_is_free(const std::string& path);

}  // namespace bridle::agent
