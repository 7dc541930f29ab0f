#pragma once

#include <sys/un.h>

#include <optional>
#include <string>
#include <string_view>

#include "common/util/handles.h"
#include "common/util/result.h"

// On a stream socket, a frame is a 4-byte big-endian length and then a message of that size. One descriptor
// may travel with it.
namespace bridle {

// Twice the kernel's usual limit on a command line and its environment.
constexpr size_t kMaxRequestSize = size_t{4} << 20;
constexpr size_t kMaxReplySize = size_t{64} << 20;

struct Frame {
  std::string bytes;
  Fd descriptor;
};

std::string framed(std::string_view bytes);

// Gathers frames from a socket, and never reads past the end of one.
class FrameReader {
 public:
  explicit FrameReader(size_t max_size) : max_size_(max_size) {}

  // Nothing if a non-blocking socket has no whole frame yet. The error's code is EPIPE once the other side
  // has gone, and EMSGSIZE for a frame over the limit.
  Result<std::optional<Frame>> read(int socket);
  // The size of the part of a frame that has come so far.
  [[nodiscard]] size_t buffered() const { return frame_.bytes.size(); }

 private:
  Result<bool> fill(int socket, std::string& buffer, size_t size);

  size_t max_size_;
  std::string header_;
  Frame frame_;
};

// For blocking sockets.
Status send_frame(int socket, std::string_view bytes, int descriptor = -1);
Result<Frame> receive_frame(int socket, size_t max_size);

Result<sockaddr_un> socket_address(const std::string& path);

}  // namespace bridle
