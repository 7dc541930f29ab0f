// Writes real requests into the current folder, for the fuzzer to start from.
#include "common/proto/framing.h"
#include "common/proto/messages.h"
#include "common/util/files.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;

std::vector<Request> requests() {
  const Limits changeable{.cpus = Cpus{500},
                          .slots = Cpus::whole(2),
                          .cores = {1, 2},
                          .memory = mebibytes(200),
                          .swap = Bytes::max(),
                          .pids = 50,
                          .io_rate = mebibytes(10),
                          .cpu_time = 5s,
                          .wall_time = 1h,
                          .stop_at = std::chrono::sys_days(2032y / 1 / 1),
                          .grace = 2s};
  const Limits fixed{.rlimits = {{.resource = 0, .soft = 60}, {.resource = 3, .soft = 4096}},
                     .gpus = 1,
                     .devices = {"/dev/kvm"}};
  return {RunRequest{.token = "t",
                     .options = {.name = "n", .limits = changeable},
                     .command = {"make"},
                     .directory = "/"},
          AdoptRequest{.options = {.limits = fixed, .environment = {"A=1"}}},
          SetRequest{.id = {"1"}, .options = {.limits = changeable}},
          WaitRequest{.id = {"1"}, .seen = JobState::kQueued},
          KillRequest{.id = {"1"}, .grace = 1s},
          UsageRequest{.since = Time()},
          ListRequest{.all = true},
          DoctorRequest{}};
}

Status save(const std::string& name, std::string_view bytes) {
  return write_all(TRY(open_file(name, O_WRONLY | O_CREAT | O_TRUNC, 0644)).get(), bytes);
}

Status save_all() {
  std::string stream;
  for (const Request& request : requests()) {
    TRY(save(fmt::format("request-{}", request.index()), encode(request)));
    stream += framed(encode(request));
  }
  return save("stream", stream);
}

}  // namespace
}  // namespace bridle

int main() {
  const bridle::Status saved = bridle::save_all();
  if (!saved) {
    fmt::print(stderr, "{}\n", saved.error().message);
  }
  return saved ? 0 : 1;
}
