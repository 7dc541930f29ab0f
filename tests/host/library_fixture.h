#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/socket.h>

#include "common/proto/framing.h"
#include "common/proto/messages.h"
#include "tests/host/sharing_fixture.h"
#include "tests/support/checked.h"

namespace bridle::test {

// A running tests/payload/caller.c, which makes one call of the job library for each `ask`.
class Caller {
 public:
  // `wrapper` is a command that runs its arguments.
  explicit Caller(const Sandbox& box, const Args& wrapper = {}, std::optional<User> user = {})
      : process_(join(wrapper, {program(box)}),
                 box.complete({.user = std::move(user), .keep_input_open = true})),
        pid_(ask("look")["pid"]) {}
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  Process& process() { return process_; }

  template <typename... Numbers>
  void begin(std::string_view verb, Numbers... numbers) {
    ++asked_;
    process_.send((std::string(verb) + ... + fmt::format(" {}", numbers)) + "\n");
  }

  Json finish() {
    process_.await_output(fmt::format("\"answer\":{}}}\n", asked_));
    const std::string& out = process_.out();
    Json answer = Json::parse(out.substr(out.rfind('{')));
    EXPECT_EQ(answer["errno_kept"], true);
    answer.erase("errno_kept");
    answer.erase("answer");
    return answer;
  }

  template <typename... Numbers>
  Json ask(std::string_view verb, Numbers... numbers) {
    begin(verb, numbers...);
    return finish();
  }

  template <typename... Numbers>
  int result(std::string_view verb, Numbers... numbers) {
    return ask(verb, numbers...).at("result");
  }

  std::string job() { return ask("status")["id"]; }
  int caught(int signal) { return ask("look", signal)["caught"]; }
  bool catches(int signal, int times = 1) {
    return eventually([&] { return caught(signal) == times; });
  }

  // Waits for a warning through the descriptor, and names its cause.
  std::string cause_on(int descriptor) {
    EXPECT_TRUE(eventually([&] { return ask("poll", descriptor)["events"] == POLLIN; }));
    return ask("read_cause", descriptor)["cause"];
  }

  [[nodiscard]] ptrdiff_t open_files() const {
    return std::distance(std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", pid_)), {});
  }

 private:
  static std::string program(const Sandbox& box) {
    const auto copy = box.root() / "bin/caller";
    std::filesystem::copy_file(build_directory() / "tests/bin/caller", copy,
                               std::filesystem::copy_options::skip_existing);
    std::filesystem::permissions(copy, std::filesystem::perms{0755});
    return copy;
  }

  Process process_;
  int asked_ = 0;
  pid_t pid_;
};

inline Args in_job(const Args& options = {}) { return join(join({"bridle", "run"}, options), {"--"}); }

constexpr int kMiB = 1 << 20;

inline Json failure(int status) { return {{"result", -1}, {"status", status}}; }
inline Json success() { return {{"result", 0}, {"status", 0}}; }

// The processes that the agent has warned, or tried to, once there are `count`.
inline std::vector<pid_t> warned(const Agent& agent, const std::string& id, size_t count) {
  std::vector<pid_t> pids;
  std::ignore = eventually([&] {
    pids.clear();
    for (const Json& event : events_with_action(agent.record(id), "warn")) {
      pids.push_back(event["evidence"]["pid"]);
    }
    return pids.size() >= count;
  });
  return pids;
}

// A socket in the agent's place, for the answers that a sound agent does not give on demand.
class FakeAgent : public Sandbox {
 public:
  explicit FakeAgent(int backlog = 8) : listener_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const sockaddr_un address = checked(socket_address(socket()));
    checked(bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), "bind");
    checked(listen(listener_.get(), backlog), "listen");
    set_env("BRIDLE_SOCKET", socket());
  }

  [[nodiscard]] std::string socket() const { return root() / "agent.sock"; }

  [[nodiscard]] bool is_called() const {
    pollfd watched{.fd = listener_.get(), .events = POLLIN};
    return poll(&watched, 1, 0) > 0;
  }

  [[nodiscard]] Fd accept() const {
    if (!eventually([&] { return is_called(); })) {
      throw std::runtime_error("nobody called the fake agent");
    }
    return Fd(checked(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept"));
  }

  // The next connection, once its request has come.
  [[nodiscard]] Fd take_request() const {
    Fd connection = accept();
    checked(receive_frame(connection.get(), kMaxRequestSize));
    return connection;
  }

  void answer(const Reply& reply) const { checked(send_frame(take_request().get(), encode(reply))); }

 private:
  Fd listener_;
};

}  // namespace bridle::test
