// How promptly a busy job is stopped, and warned.
#include <sys/socket.h>

#include <cmath>
#include <thread>

#include "common/proto/framing.h"
#include "common/proto/messages.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "tests/bench/rows.h"
#include "tests/support/checked.h"
#include "tests/support/test_cgroup.h"

namespace bridle::test {
namespace {

using std::chrono::milliseconds;

constexpr int kSuspensions = 100;
constexpr milliseconds kRunBetween{15};

Args spinners() { return {"payload", "fork", std::to_string(core_count()), "spin", "60"}; }

Fd connect_to(const Agent& agent) {
  const sockaddr_un address = checked(socket_address(agent.socket()));
  Fd connection(checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  checked(connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), "connect");
  return connection;
}

// From sending it until its answer has come.
double time_request(const Fd& connection, const Request& request) {
  const std::string bytes = encode(request);
  Frame answer;
  const double elapsed = milliseconds_for([&] {
    checked(send_frame(connection.get(), bytes));
    answer = checked(receive_frame(connection.get(), kMaxReplySize));
  });
  const Reply reply = checked(decode<Reply>(answer.bytes));
  if (const auto* refusal = std::get_if<Refusal>(&reply)) {
    throw std::runtime_error(refusal->message);
  }
  return elapsed;
}

Samples time_suspensions() {
  const Agent agent;
  const JobId id{agent.detach(spinners())};
  const Fd connection = connect_to(agent);
  return repeat(kSuspensions, [&] {
    time_request(connection, ResumeRequest{id});
    std::this_thread::sleep_for(kRunBetween);
    const double elapsed = time_request(connection, SuspendRequest{id});
    if (keyed_number(agent.control(id.text, "cgroup.events").value(), "frozen") != 1) {
      throw std::runtime_error("the agent answered before the job was frozen");
    }
    return elapsed;
  });
}

Samples time_bare_freezes() {
  const TestCgroup cgroup;
  Args command = spinners();
  command[0] = build_directory() / "tests/bin/payload";
  Child job(command);
  cgroup.add(job.pid());
  job.start();
  const std::string& directory = cgroup.job().directory;
  return repeat(kSuspensions, [&] {
    checked(write_control(directory + "/cgroup.freeze", "0"));
    std::this_thread::sleep_for(kRunBetween);
    return milliseconds_for([&] {
      checked(write_control(directory + "/cgroup.freeze", "1"));
      while (keyed_number(checked(read_file(directory + "/cgroup.events")), "frozen") != 1) {
        std::this_thread::sleep_for(std::chrono::microseconds(1));
      }
    });
  });
}

}  // namespace

Figures bench_suspend() {
  return {{"From a request to suspend until its answer", "ms", time_suspensions(),
           Goal{Goal::kEveryAtMost, 2}, "cgroup.freeze", time_bare_freezes()}};
}

Figures bench_warn() {
  const Agent agent;
  const auto error = [&] {
    const Time due = time_now() + milliseconds(300);
    const Outcome outcome =
        agent.bridle({"run", "--stop-at", format_rfc3339(due + std::chrono::seconds(5)), "--warn", "USR1@5s",
                      bench_file("witness"), "signal", std::to_string(core_count())});
    const Time came{Duration(std::stoll(output_of(outcome)))};
    return std::abs(to_seconds(came - due)) * std::milli::den;
  };
  return {
      {"Between a warning's time and its handler", "ms", repeat(20, error), Goal{Goal::kEveryAtMost, 20}}};
}

}  // namespace bridle::test
