#include "checkpoint/survey/name_service.h"

#include <sys/socket.h>

#include <thread>

#include "checkpoint/survey/sockets.h"

namespace bridle::checkpoint {

void hang_up_on_name_service(const std::vector<Member>& members) {
  const Instant deadline = instant_now() + std::chrono::seconds(5);
  for (const Socket& socket : sockets_of(members)) {
    if (socket.peer != "/var/lib/sss/pipes/nss") {
      continue;
    }
    shutdown(socket.holder->borrow(socket.number).get(), SHUT_RDWR);
    while (unix_peer(socket.inode) != 0 && instant_now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

bool is_name_service_cache(const std::string& path) { return path.starts_with("/var/lib/sss/mc/"); }

}  // namespace bridle::checkpoint
