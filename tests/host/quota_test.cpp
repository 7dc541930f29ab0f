// Past a stated limit a client is refused, and others are still served.

#include <sys/socket.h>

#include <list>

#include "common/proto/framing.h"
#include "common/proto/messages.h"
#include "common/util/files.h"
#include "tests/host/callers.h"
#include "tests/support/checked.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

class Quota : public OutsideTheVm {
 protected:
  void SetUp() override {
    OutsideTheVm::SetUp();
    if (!IsSkipped()) {
      agent_.start();
    }
  }

  // As root.
  Fd open_connection() const {
    Fd fd(checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
    const timeval patience{.tv_sec = 60};
    checked(setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)), "setsockopt");
    const sockaddr_un address = checked(socket_address(agent_.socket()));
    checked(connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), "connect");
    return fd;
  }

  static bool send_bytes(const Fd& connection, std::string_view bytes) {
    return send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }

  // Empty for any other answer.
  static std::string refusal_on(const Fd& connection) {
    const Reply reply = checked(decode<Reply>(checked(receive_frame(connection.get(), kMaxReplySize)).bytes));
    return std::holds_alternative<Refusal>(reply) ? std::get<Refusal>(reply).message : "";
  }

  void expect_others_served() const {
    const Outcome outcome = agent_.bridle({"run", "payload", "exit", "7"}, by_user(kStranger));
    EXPECT_EQ(outcome.status, 7) << outcome;
  }

  Agent agent_{{.start = false}};
};

TEST_F(Quota, OnMessageSize) {
  const Fd stalled = open_connection();
  ASSERT_TRUE(send_bytes(stalled, framed("unfinished").substr(0, 6)));
  const Fd large = open_connection();
  ASSERT_TRUE(send_bytes(large, framed(std::string(kMaxRequestSize + 1, 'x')).substr(0, 4)));
  EXPECT_THAT(refusal_on(large), HasSubstr("limit of 4 MiB"));

  const Fd garbled = open_connection();
  ASSERT_TRUE(send_bytes(garbled, framed("\xff\xff\xff")));
  EXPECT_NE(refusal_on(garbled), "");
  expect_others_served();
}

TEST_F(Quota, OnUnfinishedMessagesTogether) {
  std::string unfinished = framed(std::string(kMaxRequestSize, 'x'));
  unfinished.pop_back();
  std::vector<Fd> connections;
  for (int count = 0; count < 17; ++count) {
    send_bytes(connections.emplace_back(open_connection()), unfinished);
  }
  const auto is_answered = [](const Fd& connection) {
    char first = 0;
    return recv(connection.get(), &first, 1, MSG_PEEK | MSG_DONTWAIT) == 1;
  };
  ASSERT_TRUE(eventually([&] { return std::ranges::any_of(connections, is_answered); }));
  EXPECT_THAT(refusal_on(*std::ranges::find_if(connections, is_answered)), HasSubstr("pass 64M together"));
  expect_others_served();
}

TEST_F(Quota, OnConnections) {
  agent_.reload("[quota]\nconnections = 3\n");
  {
    const std::array held = {open_connection(), open_connection(), open_connection()};
    EXPECT_THAT(agent_.bridle({"run", "true"}), IsRefusedFor("connections in [quota]"));
    expect_others_served();
  }
  EXPECT_TRUE(eventually([&] { return agent_.bridle({"ls"}).status == 0; }));
}

TEST_F(Quota, OnLiveJobs) {
  agent_.reload("[quota]\nlive_jobs = 2\n");
  const RunOptions owner = by_user(kOwner);
  const std::string id = agent_.detach({"payload", "hold"}, owner);
  EXPECT_THAT(agent_.bridle({"run", "bridle", "run", "true"}, owner), IsRefusedFor("live_jobs in [quota]"));
  agent_.detach({"payload", "hold"}, owner);
  EXPECT_THAT(agent_.bridle({"run", "--detach", "true"}, owner), IsRefusedFor("live_jobs in [quota]"));
  expect_others_served();

  EXPECT_EQ(agent_.bridle({"kill", id}, owner).status, 0);
  EXPECT_EQ(agent_.bridle({"run", "true"}, owner).status, 0);
}

TEST_F(Quota, OnRequestRate) {
  agent_.reload("[quota]\nrequests_per_second = 5\n");
  const Fd connection = open_connection();
  const auto ask = [&] {
    checked(send_frame(connection.get(), encode(Request(ListRequest{}))));
    return refusal_on(connection);
  };
  int served = 0;
  std::string refusal;
  while ((refusal = ask()).empty() && served < 200) {
    ++served;
  }
  EXPECT_GE(served, 4);
  EXPECT_THAT(refusal, HasSubstr("requests_per_second in [quota]"));
  expect_others_served();
  EXPECT_TRUE(eventually([&] { return ask().empty(); }));
  agent_.reload("");
}

TEST_F(Quota, SlowRequestsTakeTurnsAndAreAllAnswered) {
  std::list<Process> reports;
  for (int count = 0; count < 8; ++count) {
    reports.emplace_back(Args{"bridle", "usage"}, agent_.complete(by_user(kOwner)));
  }
  for (Process& report : reports) {
    const Outcome outcome = report.wait();
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
}

}  // namespace
}  // namespace bridle::test
