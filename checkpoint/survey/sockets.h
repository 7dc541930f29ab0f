// A job's sockets, and what is at their other ends.
#pragma once

#include "checkpoint/survey/survey.h"

namespace bridle::checkpoint {

struct Socket {
  const Member* holder = nullptr;
  int number = -1;  // of its descriptor there
  ino_t inode = 0;
  int family = 0;
  int type = 0;
  std::string address;
  std::optional<std::string> peer;
};

std::vector<Socket> sockets_of(const std::vector<Member>& members);

// After a dump that was cut short. CRIU reads a connection in repair mode, in which it passes no data.
void end_tcp_repair(const std::vector<Member>& members);

// The inode of a Unix socket's other end, or 0.
ino_t unix_peer(ino_t inode);

}  // namespace bridle::checkpoint
