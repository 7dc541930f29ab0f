#include "common/proto/framing.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace bridle {
namespace {

constexpr size_t kHeaderSize = sizeof(uint32_t);
// The buffer grows with what has arrived, not with what the header promises.
constexpr size_t kReadStep = size_t{64} << 10;

struct ControlBuffer {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

// Keeps the last descriptor. Padding leaves room for a second one, which must not leak.
void take_descriptors(msghdr& message, Fd& into) {
  const cmsghdr* control = CMSG_FIRSTHDR(&message);
  if (control == nullptr || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS) {
    return;
  }
  for (size_t offset = 0; CMSG_LEN(offset + sizeof(int)) <= control->cmsg_len; offset += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(control) + offset, sizeof(fd));
    into.reset(fd);
  }
}

}  // namespace

std::string framed(std::string_view bytes) {
  const uint32_t length = htonl(static_cast<uint32_t>(bytes.size()));
  return std::string(reinterpret_cast<const char*>(&length), kHeaderSize).append(bytes);
}

Result<bool> FrameReader::fill(int socket, std::string& buffer, size_t size) {
  while (buffer.size() < size) {
    const size_t held = buffer.size();
    buffer.resize(std::min(size, held + kReadStep));
    iovec space{.iov_base = buffer.data() + held, .iov_len = buffer.size() - held};
    ControlBuffer control;
    msghdr message{.msg_iov = &space,
                   .msg_iovlen = 1,
                   .msg_control = control.bytes.data(),
                   .msg_controllen = control.bytes.size()};
    const ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    const int code = count == 0 || errno == ECONNRESET ? EPIPE : errno;
    buffer.resize(held + std::max<ssize_t>(count, 0));
    if (count > 0) {
      take_descriptors(message, frame_.descriptor);
    } else if (code == EAGAIN) {
      return false;
    } else {
      return fail_with_code(code, "the connection was lost");
    }
  }
  return true;
}

Result<std::optional<Frame>> FrameReader::read(int socket) {
  if (!TRY(fill(socket, header_, kHeaderSize))) {
    return std::nullopt;
  }
  uint32_t length = 0;
  std::memcpy(&length, header_.data(), kHeaderSize);
  length = ntohl(length);
  if (length > max_size_) {
    return Failure(Error{
        fmt::format("a message of {} bytes is over the limit of {} MiB", length, max_size_ >> 20), EMSGSIZE});
  }
  if (!TRY(fill(socket, frame_.bytes, length))) {
    return std::nullopt;
  }
  header_.clear();
  return std::exchange(frame_, {});
}

Status send_frame(int socket, std::string_view bytes, int descriptor) {
  std::string frame = framed(bytes);
  for (size_t sent = 0; sent < frame.size();) {
    iovec rest{.iov_base = frame.data() + sent, .iov_len = frame.size() - sent};
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    ControlBuffer control;
    if (descriptor >= 0 && sent == 0) {
      message.msg_control = control.bytes.data();
      message.msg_controllen = control.bytes.size();
      cmsghdr* header = CMSG_FIRSTHDR(&message);
      header->cmsg_len = CMSG_LEN(sizeof(int));
      header->cmsg_level = SOL_SOCKET;
      header->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(header), &descriptor, sizeof(int));
    }
    const ssize_t count = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    if (count < 0) {
      return fail_errno("the connection was lost");
    }
    sent += count;
  }
  return {};
}

Result<Frame> receive_frame(int socket, size_t max_size) {
  auto frame = TRY(FrameReader(max_size).read(socket));
  if (!frame) {
    return fail_with_code(ETIMEDOUT, "no answer came");
  }
  return std::move(*frame);
}

Result<sockaddr_un> socket_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    return fail("the socket path '{}' must have 1 to {} bytes", path, sizeof(address.sun_path) - 1);
  }
  path.copy(address.sun_path, path.size());
  return address;
}

}  // namespace bridle
