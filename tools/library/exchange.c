#include "exchange.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum {
  kPatienceMs = 3000,
  kSliceMs = 100,
  kFirstPauseMs = 2,
  kMaxRequestSize = 128,
  kMaxReplySize = 1 << 20,
  kLargestErrno = 4095,
};

struct Call {
  const char* path;
  uint8_t frame[sizeof(uint32_t) + kMaxRequestSize];
  size_t frame_size;
  int descriptor;
  int64_t patience_ns;  // what is left of it
  struct Arena* arena;
  const Bridle__Reply* reply;
};

static int64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

// Waits until `socket` (-1 for none) is readable, a signal comes or `ms` have passed. No more than `ms` is
// charged, so a caller that was frozen for an hour meanwhile still gives the agent its time.
static int wait_briefly(struct Call* call, int socket, int ms) {
  if (call->patience_ns <= 0) {
    return -ETIMEDOUT;
  }
  const int64_t start = now_ns();
  struct pollfd watched = {.fd = socket, .events = POLLIN};
  if (poll(&watched, 1, ms) < 0 && errno != EINTR) {
    return -errno;
  }
  const int64_t waited = now_ns() - start;
  const int64_t most = ms * INT64_C(1000000);
  call->patience_ns -= waited < most ? waited : most;
  return 0;
}

// glibc's getenv only reads. The default is kDefaultSocket of common/util/locations.h.
static bool find_address(const char* given, struct sockaddr_un* address) {
  const char* chosen = given != NULL ? given : secure_getenv("BRIDLE_SOCKET");
  const char* path = chosen != NULL && *chosen != '\0' ? chosen : "/run/bridle/agent.sock";
  const size_t length = strlen(path);
  if (length >= sizeof(address->sun_path)) {
    return false;
  }
  *address = (struct sockaddr_un){.sun_family = AF_UNIX};
  memcpy(address->sun_path, path, length);
  return true;
}

bool socket_folder_exists(void) {
  struct sockaddr_un address;
  char* slash = find_address(NULL, &address) ? strrchr(address.sun_path, '/') : NULL;
  if (slash == NULL) {
    return true;
  }
  slash[1] = '\0';
  const int saved = errno;
  const bool exists = access(address.sun_path, F_OK) == 0;
  errno = saved;
  return exists;
}

// EAGAIN is a full backlog.
static int connect_to_agent(const char* path, int socket) {
  struct sockaddr_un address;
  if (!find_address(path, &address)) {
    return -ENAMETOOLONG;
  }
  if (connect(socket, (const struct sockaddr*)&address, sizeof(address)) == 0) {
    return 0;
  }
  return errno == EAGAIN || errno == EACCES ? -errno : -ECONNREFUSED;
}

// So short a frame goes into a new connection whole or not at all.
static int send_request(struct Call* call, int socket) {
  struct iovec bytes = {.iov_base = call->frame, .iov_len = call->frame_size};
  struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
  alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
  if (call->descriptor >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof(control);
    struct cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &call->descriptor, sizeof(int));
  }
  return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static int receive(struct Call* call, int socket, void* buffer, size_t size) {
  for (size_t held = 0; held < size;) {
    const ssize_t count = read(socket, (char*)buffer + held, size - held);
    if (count > 0) {
      held += (size_t)count;
      continue;
    }
    const int waited = count < 0 && errno == EAGAIN ? wait_briefly(call, socket, kSliceMs) : -ECONNRESET;
    if (waited < 0) {
      return waited;
    }
  }
  return 0;
}

static void* take(void* arena, size_t size) { return arena_take(arena, size); }

static void keep(void* arena, void* memory) {
  (void)arena;
  (void)memory;
}

static int result_of(const Bridle__Refusal* refusal) {
  if (refusal->retry || refusal->busy) {
    return -EAGAIN;
  }
  return refusal->code > 0 && refusal->code <= kLargestErrno ? (int)-refusal->code : -EREMOTEIO;
}

static int receive_reply(struct Call* call, int socket) {
  uint32_t size = 0;
  int result = receive(call, socket, &size, sizeof(size));
  if (result < 0) {
    return result;
  }
  size = ntohl(size);
  if (size > kMaxReplySize) {
    return -EPROTO;
  }
  arena_clear(call->arena);
  uint8_t* bytes = arena_take(call->arena, size);
  result = bytes == NULL ? -ENOMEM : receive(call, socket, bytes, size);
  if (result < 0) {
    return result;
  }
  ProtobufCAllocator allocator = {.alloc = take, .free = keep, .allocator_data = call->arena};
  call->reply = bridle__reply__unpack(&allocator, size, bytes);
  if (call->reply == NULL) {
    return -EPROTO;
  }
  return call->reply->kind_case == BRIDLE__REPLY__KIND_REFUSAL ? result_of(call->reply->refusal) : 0;
}

static int converse(struct Call* call, int socket) {
  const int sent = send_request(call, socket);
  if (sent < 0 && sent != -EPIPE) {
    return sent;
  }
  // An agent that turns a connection away says why and hangs up, perhaps before the request was sent.
  const int received = receive_reply(call, socket);
  return sent < 0 && received == -ECONNRESET ? sent : received;
}

static int attempt(struct Call* call) {
  const int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (connection < 0) {
    return -errno;
  }
  int result = connect_to_agent(call->path, connection);
  if (result == 0) {
    result = converse(call, connection);
  }
  close(connection);
  return result;
}

static int attempt_while_busy(struct Call* call) {
  int result = attempt(call);
  for (int ms = kFirstPauseMs; result == -EAGAIN && wait_briefly(call, -1, ms) == 0;) {
    result = attempt(call);
    ms = 2 * ms < kSliceMs ? 2 * ms : kSliceMs;
  }
  return result;
}

int exchange(const Bridle__Request* request, int descriptor, struct Arena* arena,
             const Bridle__Reply** reply) {
  return exchange_with(NULL, kPatienceMs, request, descriptor, arena, reply);
}

int exchange_with(const char* socket, int patience_ms, const Bridle__Request* request, int descriptor,
                  struct Arena* arena, const Bridle__Reply** reply) {
  if (bridle__request__get_packed_size(request) > kMaxRequestSize) {
    return -EMSGSIZE;
  }
  struct Call call = {.path = socket,
                      .descriptor = descriptor,
                      .patience_ns = patience_ms * INT64_C(1000000),
                      .arena = arena};
  const size_t size = bridle__request__pack(request, call.frame + sizeof(uint32_t));
  const uint32_t header = htonl((uint32_t)size);
  memcpy(call.frame, &header, sizeof(header));
  call.frame_size = sizeof(header) + size;

  const int saved = errno;
  int result = attempt_while_busy(&call);
  // The agent may have been restarted while the caller was frozen in this call. Requests can be repeated.
  if ((result == -ECONNRESET || result == -EPIPE) && attempt_while_busy(&call) == 0) {
    result = 0;
  }
  errno = saved;
  *reply = call.reply;
  return result;
}

bool is_outcome_unknown(int result) {
  return result == -ETIMEDOUT || result == -ECONNRESET || result == -EPIPE || result == -EPROTO;
}
