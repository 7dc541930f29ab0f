// The record and the reports that are made from it.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/host/kernel_limits.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::StartsWith;

TEST(Record, SaysWhatWasAskedAndWhatBecameOfIt) {
  Agent agent;
  const Args command{"payload", "mark", "pid", "await", "go", "exit", "3"};
  const std::string id = agent.detach(join({"--name", "night run"}, command), {.user = User{kOwner}});
  const Json live = agent.record(id);
  EXPECT_EQ(live.at("state"), "running");
  for (const char* unknown : {"reason", "exit_code", "signal", "ended_at", "bank", "parent"}) {
    EXPECT_EQ(live.at(unknown), nullptr) << unknown;
  }
  agent.write("go", "");
  const Json job = agent.await_end(id);
  const Json expected{{"id", id},
                      {"name", "night run"},
                      {"user", std::to_string(kOwner)},
                      {"command", command},
                      {"class", "normal"},
                      {"nodes", Json::array({output_of(agent.run({"uname", "-n"}))})},
                      {"reason", "exited"},
                      {"exit_code", 3},
                      {"signal", nullptr},
                      {"pid", agent.await_pid("pid")},
                      {"sampler", "bpf"},
                      {"suspended_seconds", 0}};
  for (const auto& field : expected.items()) {
    EXPECT_EQ(job.at(field.key()), field.value()) << field.key();
  }
  std::string earlier;
  for (const char* field : {"submitted_at", "started_at", "ended_at"}) {
    const std::string time = job.at(field);
    EXPECT_THAT(time, MatchesRegex("[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\\.[0-9]{6}Z"));
    EXPECT_GE(time, std::exchange(earlier, time));
  }
  ASSERT_EQ(job.at("events").size(), 2);
  for (const char* field : {"time", "action", "rule", "message", "evidence"}) {
    EXPECT_NE(job["events"][0].at(field), nullptr) << field;
  }
}

TEST(Record, CountsWhatEveryProcessUsed) {
  Agent agent;
  // The first process begins as a copy of `bridle`, which is over 40 MiB under the sanitizers.
  output_of(agent.bridle({"run", "sh", "-c",
                          "payload name big touch 100 sleep 0.2; payload write data 4; payload read data; "
                          "exec payload name busy spin 0.5"}));
  const Json job = agent.last_record();
  const auto figure = [&](const char* name) { return job.at(name).get<double>(); };
  EXPECT_GE(figure("cpu_seconds"), 0.5);
  EXPECT_NEAR(figure("user_seconds") + figure("system_seconds"), figure("cpu_seconds"), 0.001);
  EXPECT_GE(figure("wall_seconds"), 0.7);
  EXPECT_NEAR(figure("peak_memory_bytes") / kMebibyte, 100, 3);
  EXPECT_GE(figure("memory_byte_seconds"), 0.2 * 98 * kMebibyte);
  EXPECT_LE(figure("memory_byte_seconds"), figure("wall_seconds") * figure("peak_memory_bytes"));
  EXPECT_GE(figure("write_bytes"), 4 * kMebibyte);
  EXPECT_GE(figure("read_bytes"), 4 * kMebibyte);
  EXPECT_GE(figure("minor_faults"), 100);
  EXPECT_GE(figure("voluntary_switches"), 4);
  EXPECT_TRUE(job.at("major_faults").is_number() && job.at("involuntary_switches").is_number());
  EXPECT_EQ(job["largest_process"]["name"], "big");
  EXPECT_EQ(job["processes"], 4);
}

TEST(Wait, ExitsAsRunWouldAndWhyTellsTheCasesApart) {
  Agent agent;
  struct Ending {
    Args job;
    int status;
    std::string why;
  };
  for (const Ending& ending : std::vector<Ending>{
           {{"payload", "exit", "124"}, 124, "ended by itself, with exit status 124"},
           {{"payload", "raise", "KILL"}, 137, "SIGKILL, not by a limit"},
           {{"--wall-time", "50ms", "payload", "hold"}, 124, "wall-time limit of 50ms"},
           {{"--mem", "16M", "payload", "await", "go", "touch", "64"}, 137, "memory limit of 16M"}}) {
    const std::string id = agent.detach(ending.job);
    agent.write("go", "");
    EXPECT_EQ(agent.bridle({"wait", id}).status, ending.status) << ending.why;
    EXPECT_THAT(agent.json({"why", id})["explanation"].dump(), HasSubstr(ending.why));
    std::filesystem::remove(agent.path("go"));
  }
  const std::string id = agent.detach({"payload", "hold"});
  Process first = agent.background({"bridle", "wait", id});
  Process second = agent.background({"bridle", "wait", "--json", id});
  output_of(agent.bridle({"kill", id}));
  EXPECT_EQ(first.wait().status, 143);
  EXPECT_EQ(Json::parse(second.wait().out)["reason"], "cancelled");
  EXPECT_THAT(agent.bridle({"why", id}).out, HasSubstr("root"));
}

TEST(Usage, SumsEndedJobsByUserOrCommandSinceATime) {
  Agent agent;
  const RunOptions as_owner{.user = User{kOwner}};
  agent.bridle({"run", "payload", "spin", "0.1"}, as_owner);
  const Json first = agent.last_record();
  agent.bridle({"run", "--cpu-time", "200ms", "payload", "spin", "600"}, as_owner);
  const Json second = agent.last_record();
  agent.bridle({"run", "true"});
  agent.detach({"payload", "hold"});

  const Json by_user = agent.json({"usage"});
  ASSERT_EQ(by_user.size(), 2);
  const Json& owner = by_user[by_user[0]["user"] == "root" ? 1 : 0];
  EXPECT_EQ(owner["jobs"], 2);
  EXPECT_EQ(owner["ended_by_bridle"], 1);
  EXPECT_NEAR(owner["cpu_seconds"], first["cpu_seconds"].get<double>() + second["cpu_seconds"].get<double>(),
              1e-5);

  const auto csv_since = [&](const std::string& time) {
    return agent.bridle({"usage", "--by", "command", "--csv", "--since", time}).out;
  };
  EXPECT_THAT(csv_since("-1h"), AllOf(StartsWith("command,jobs,ended_by_bridle,cpu_seconds,"),
                                      HasSubstr("\npayload,2,1,"), HasSubstr("\ntrue,1,0,")));
  EXPECT_THAT(csv_since(second["submitted_at"]), HasSubstr("\npayload,1,1,"));
  EXPECT_EQ(agent.json({"usage", "--since", "+1h"}), Json::array());
  EXPECT_THAT(agent.bridle({"usage"}).out, AllOf(HasSubstr("root"), HasSubstr(std::to_string(kOwner))));
}

}  // namespace
}  // namespace bridle::test
