// Follows a client's bytes from the socket to the limits of a job. Each input is tried as a stream of frames,
// and as one message.
#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "common/proto/framing.h"
#include "common/proto/messages.h"
#include "common/util/files.h"
#include "enforce/policy/admission.h"
#include "tests/fuzz/require.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;

constexpr Time kNow = std::chrono::sys_days(2031y / 5 / 4);

void check_job(const Limits& job, const Bounds& bounds) {
  require(validate({.limits = job}).has_value(), "a job's limits are in range");
  require(job.slots && job.grace, "a job has slots and a grace period");
  require(job.memory && job.memory <= bounds.site.memory && job.wall_time &&
              job.wall_time <= bounds.site.wall_time && job.gpus <= bounds.site.gpus,
          "a job is within the site's ceilings");
  require(job.cpus && job.cpus <= bounds.inherited.cpus && !job.cores.empty() &&
              std::ranges::includes(bounds.inherited.cores, job.cores),
          "a job is within its caller's limits");
}

// The socket lets in nothing that could not have been typed.
void check_could_be_typed(const Limits& limits) {
  JobOptions typed;
  for (const auto& [name, text] : describe(limits)) {
    const auto option = std::ranges::find(job_options(), name, &JobOption::name);
    require(option->apply(typed, text).has_value(), "a valid limit can be typed");
  }
  // Typing a device twice names it once.
  typed.limits.devices = limits.devices;
  require(typed.limits == limits, "typing a limit gives the same limit");
}

void check_options(const JobOptions& options) {
  if (accepted(validate(options))) {
    check_could_be_typed(options.limits);
  }
  const Bounds bounds{.inherited = {.cpus = Cpus::whole(4), .cores = {0, 1, 2, 3}},
                      .site = {.memory = mebibytes(1024), .wall_time = 24h, .gpus = 2}};
  const Settings settings{.defaults = {.limits = {.pids = 100}, .environment = {"A=site"}},
                          .ceilings = {{.limits = bounds.site}}};
  if (const auto admitted = admit(options, settings, {}, bounds.inherited, kNow); accepted(admitted)) {
    check_job(admitted->options.limits, bounds);
  }
  const Limits running = admit({}, settings, {}, bounds.inherited, kNow).value().options.limits;
  if (const auto amended = amend(running, options.limits, bounds, true, kNow); accepted(amended)) {
    check_job(*amended, bounds);
  }
}

void check_message(std::string_view bytes) {
  const auto request = decode<Request>(bytes);
  if (!request) {
    return;
  }
  const std::string encoded = encode(*request);
  const auto again = decode<Request>(encoded);
  require(again && encode(*again) == encoded, "a request survives being sent again");
  std::visit(
      [](const auto& kind) {
        if constexpr (requires { kind.options; }) {
          check_options(kind.options);
        }
      },
      *request);
}

// What a reader makes of `stream` when it arrives `step` bytes at a time.
std::vector<std::string> read_frames(std::string_view stream, size_t step) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "there is a socket");
  const Fd client(ends[0]);
  const Fd agent(ends[1]);
  FrameReader reader(kMaxRequestSize);
  std::vector<std::string> frames;
  for (size_t sent = 0; sent < stream.size(); sent += step) {
    require(write_all(client.get(), stream.substr(sent, step)).has_value(), "the socket has room");
    auto frame = reader.read(agent.get());
    for (; frame && *frame; frame = reader.read(agent.get())) {
      frames.push_back((*frame)->bytes);
    }
    if (!frame) {
      require(frame.error().code == EMSGSIZE, "only its size gets a frame refused");
      break;
    }
  }
  return frames;
}

void check_stream(std::string_view stream) {
  const std::vector<std::string> frames = read_frames(stream, stream.size());
  require(read_frames(stream, 1 + stream.size() / 7) == frames, "it does not matter how the bytes arrive");
  for (const std::string& frame : frames) {
    require(stream.starts_with(framed(frame)), "the frames are those that were sent");
    stream.remove_prefix(framed(frame).size());
    check_message(frame);
  }
  uint32_t next_size = 0;
  const size_t header_size = stream.copy(reinterpret_cast<char*>(&next_size), sizeof(next_size));
  require(header_size < sizeof(next_size) || ntohl(next_size) > stream.size() - header_size,
          "no whole frame is left unread");
}

}  // namespace
}  // namespace bridle

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses this name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  bridle::check_stream(input);
  bridle::check_message(input);
  return 0;
}
