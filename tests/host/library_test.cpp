#include <gmock/gmock.h>

#include <csignal>
#include <sstream>

#include "common/base/files.h"
#include "tests/host/library_fixture.h"

namespace bridle::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::Ge;
using testing::HasSubstr;
using testing::Le;
using testing::UnorderedElementsAre;

constexpr int kMiB = 1 << 20;

Json failure(int status) { return {{"result", -1}, {"status", status}}; }
Json success() { return {{"result", 0}, {"status", 0}}; }

void must(const Agent& agent, const Args& args) { output_of(agent.bridle(args)); }

// The processes that the agent has warned, or tried to, once there are `count`.
std::vector<pid_t> warned(const Agent& agent, const std::string& id, size_t count) {
  std::vector<pid_t> pids;
  std::ignore = eventually([&] {
    pids.clear();
    const Json record = agent.record(id);
    for (const Json& event : record["events"]) {
      if (event["action"] == "warn") {
        pids.push_back(event["evidence"]["pid"]);
      }
    }
    return pids.size() >= count;
  });
  return pids;
}

// Each call fails so, and leaves no descriptor behind.
void expect_failure(Caller& caller, int code, int lrm_status) {
  const auto files = caller.open_files();
  for (const char* verb : {"time_left", "status", "warn_signal 10 1", "warn_descriptor 1", "warning_due 1",
                           "cancel_signal", "cancel_descriptor"}) {
    EXPECT_EQ(caller.result(verb), -code) << verb;
  }
  for (const std::string family : {"lrm", "pcs"}) {
    for (const std::string call : {"getresource", "sig_register", "warn", "gettime"}) {
      const Json answer = caller.ask(family + call, SIGUSR1, 60);
      EXPECT_EQ(answer["result"], call == "gettime" ? 0 : -1) << family << call;
      EXPECT_EQ(answer["status"], lrm_status) << family << call;
    }
  }
  EXPECT_EQ(caller.open_files(), files);
}

TEST(Library, ReportsTheLimitsAndUsageOfTheCallersJob) {
  Agent agent;
  // The job is known from the cgroup, whatever the environment says.
  Caller caller(agent,
                join(in_job({"--cpu-time", "1h", "--wall-time", "2h", "--mem", "512M", "--pids", "50"}),
                     {"env", "BRIDLE_JOB_ID=77"}),
                User{kOwner});
  caller.ask("spin", 0.2);
  caller.ask("touch", 32);
  const auto files = caller.open_files();
  const Json status = caller.ask("status");
  const Json record = agent.last_record();
  EXPECT_EQ(status["id"], record["id"]);
  EXPECT_EQ(status["cpu_seconds_limit"], 3600);
  EXPECT_EQ(status["wall_seconds_limit"], 7200);
  EXPECT_EQ(status["memory_bytes_limit"], 512 * kMiB);
  EXPECT_EQ(status["pids_limit"], 50);
  EXPECT_EQ(status["stop_at"], "infinite");
  const double used = status["cpu_seconds"];
  EXPECT_THAT(used, AllOf(Ge(0.19), Le(record["cpu_seconds"].get<double>() + 0.001)));
  EXPECT_NEAR(status["cpu_seconds_left"], 3600 - used, 0.1 * slowness());
  EXPECT_EQ(status["seconds_left"], status["cpu_seconds_left"]);
  EXPECT_THAT(status["memory_bytes"].get<int>(), AllOf(Ge(30 * kMiB), Le(128 * kMiB)));
  EXPECT_GE(status["peak_memory_bytes"], 30 * kMiB);

  const Json resources = caller.ask("pcsgetresource");
  EXPECT_EQ(resources["maxtime"], 3600);
  EXPECT_THAT(resources["total"].get<int>() + resources["avail"].get<int>(), AllOf(Ge(3599), Le(3600)));
  EXPECT_EQ(resources["stoptime"], 0);
  EXPECT_EQ(caller.open_files(), files);
}

TEST(Library, AgreesWithTheRecordAfterASuspensionLongerThanTheWallLimit) {
  Agent agent;
  Caller caller(agent, in_job({"--wall-time", "1h"}));
  const std::string id = caller.job();
  must(agent, {"suspend", id});
  const double spent = agent.record(id)["wall_seconds"];
  const int limit = static_cast<int>(spent) + (in_vm() ? 8 : 2);
  must(agent, {"set", id, "--wall-time", fmt::format("{}s", limit)});
  ASSERT_TRUE(eventually([&] { return agent.record(id)["suspended_seconds"] > limit; }));
  caller.begin("status");
  must(agent, {"resume", id});

  const Json status = caller.finish();
  const double ran = status["wall_seconds"];
  EXPECT_THAT(ran, AllOf(Ge(spent - 0.001), Le(limit)));
  EXPECT_NEAR(status["seconds_left"], limit - ran, 0.05 * slowness());
  const Json record = agent.await_end(id);
  EXPECT_EQ(record["reason"], "wall-time");
  EXPECT_GE(record["wall_seconds"], limit);
  EXPECT_GT(status["suspended_seconds"], limit);
  EXPECT_NEAR(record["suspended_seconds"], status["suspended_seconds"], 0.002);
}

TEST(Library, SignalsOnlyTheProgramThatRegisteredUnderAScript) {
  Agent agent;
  const std::string script = R"(payload mark sibling hold & "$0"; kill $!; wait $!; echo "sibling $?")";
  Caller caller(agent, join(in_job({"--wall-time", "1h"}), {"sh", "-c", script}), User{kOwner});
  agent.await_pid("sibling");
  caller.ask("catch", SIGUSR1);
  ASSERT_EQ(caller.ask("lrmsig_register", SIGUSR1, 600), success());
  EXPECT_EQ(caller.caught(SIGUSR1), 0);
  must(agent, {"set", caller.job(), "--wall-time", "10m"});
  EXPECT_TRUE(caller.catches(SIGUSR1));
  EXPECT_THAT(caller.ask("look")["avail_in_handler"].get<int>(), AllOf(Ge(400), Le(599)));

  // SIGUSR1 would have been fatal to the shell and to its other child.
  caller.process().close_input();
  const Outcome outcome = caller.process().wait();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("sibling 143"));
}

TEST(Library, WarnsThroughADescriptorWhereARuntimeHasTakenTheSignal) {
  Agent agent;
  Caller caller(agent, in_job({"--wall-time", "1h"}), User{kOwner});
  caller.ask("count", SIGUSR1);
  const double lead = caller.ask("time_left")["seconds"].get<double>() - 0.4;
  const int descriptor = caller.result("warn_descriptor", lead);
  EXPECT_EQ(caller.cause_on(descriptor), "time");
  EXPECT_LE(caller.ask("time_left")["seconds"], lead);
  EXPECT_EQ(caller.ask("poll", descriptor)["events"], 0);
  EXPECT_EQ(caller.ask("read_cause", descriptor)["cause"], "none");
  EXPECT_EQ(caller.caught(SIGUSR1), 0);
}

TEST(Library, WarnsOfCpuTimeAndOfMemory) {
  Agent agent;
  Caller caller(agent, in_job({"--cpu-time", "1h", "--mem", "400M"}));
  caller.ask("count", SIGUSR2);
  const double lead = caller.ask("time_left")["seconds"].get<double>() - (in_vm() ? 2 : 0.3);
  ASSERT_EQ(caller.result("warn_signal", SIGUSR2, lead), 0);
  const int descriptor = caller.result("warn_descriptor", -1, 15);
  EXPECT_EQ(caller.ask("warning_due", lead, 15)["cause"], "none");
  EXPECT_EQ(caller.caught(SIGUSR2), 0);

  caller.ask("spin", in_vm() ? 2.1 : 0.35);
  EXPECT_TRUE(caller.catches(SIGUSR2));
  EXPECT_EQ(caller.ask("warning_due", lead, 15)["cause"], "time");
  EXPECT_EQ(caller.ask("poll", descriptor)["events"], 0);

  caller.ask("touch", 64);
  EXPECT_EQ(caller.cause_on(descriptor), "memory");
  EXPECT_EQ(caller.ask("warning_due", -1, 15)["cause"], "memory");
}

TEST(Library, WarnsOfADrain) {
  Agent agent;
  Caller caller(agent, in_job());
  const int descriptor = caller.result("warn_descriptor", 600);
  ASSERT_EQ(caller.ask("pcswarn", SIGUSR1, 60), success());
  const time_t before = time(nullptr);
  must(agent, {"drain", "--in", "1h"});

  // LCRM's signal comes with the announcement, and Bridle's own warnings at their lead.
  ASSERT_TRUE(eventually([&] { return caller.ask("look")["stoptime"] != 0; }));
  const Json seen = caller.ask("look");
  EXPECT_THAT(seen["stoptime"].get<time_t>(), AllOf(Ge(before + 3600), Le(time(nullptr) + 3601)));
  EXPECT_EQ(seen["warn"], 0);
  EXPECT_EQ(caller.ask("lrmgetresource")["stoptime"], seen["stoptime"]);
  EXPECT_EQ(caller.ask("poll", descriptor)["events"], 0);
  caller.ask("count", SIGUSR2);
  ASSERT_EQ(caller.ask("lrmsig_register", SIGUSR2, 1), success());
  EXPECT_TRUE(caller.catches(SIGUSR2));

  must(agent, {"drain", "--in", "9m"});
  EXPECT_EQ(caller.cause_on(descriptor), "drain");
  EXPECT_EQ(caller.ask("warning_due", 600)["cause"], "drain");
  must(agent, {"undrain"});
  EXPECT_EQ(caller.ask("lrmgetresource")["stoptime"], 0);
  EXPECT_EQ(caller.ask("time_left")["seconds"], "infinite");
}

TEST(Library, WarnsOfAPreemptionWhileTheJobStillRuns) {
  Agent agent({.settings = "[node]\ncpus = 1\nwhen_full = \"wait\"\n[preemption]\nnotice = \"10m\"\n"});
  Caller caller(agent, in_job({"--class", "standby"}));
  const int descriptor = caller.result("warn_descriptor", 300);
  const std::string arrival = agent.detach({"--", "true"});
  EXPECT_EQ(caller.cause_on(descriptor), "preemption");
  EXPECT_EQ(caller.ask("warning_due", 300)["cause"], "preemption");
  EXPECT_THAT(caller.ask("time_left")["seconds"].get<double>(), AllOf(Ge(200), Le(300)));
  EXPECT_EQ(agent.record(arrival)["state"], "queued");
  caller.process().close_input();
  EXPECT_EQ(agent.await_end(arrival)["exit_code"], 0);
}

TEST(Library, ALaterRequestReplacesOrCancelsAnEarlierOne) {
  Agent agent;
  Caller caller(agent, in_job({"--wall-time", "1h"}));
  const std::string id = caller.job();
  const int replaced = caller.result("warn_descriptor", 1200);
  const int kept = caller.result("warn_descriptor", 1200);
  ASSERT_EQ(caller.result("warn_signal", SIGUSR1, 1200), 0);
  ASSERT_EQ(caller.result("cancel_signal"), 0);
  must(agent, {"set", id, "--wall-time", "20m"});
  EXPECT_EQ(caller.cause_on(kept), "time");

  const int cancelled = caller.result("warn_descriptor", 600);
  ASSERT_EQ(caller.result("cancel_descriptor"), 0);
  caller.ask("count", SIGUSR2);
  ASSERT_EQ(caller.result("warn_signal", SIGUSR1, 600), 0);
  ASSERT_EQ(caller.result("warn_signal", SIGUSR2, 600), 0);
  must(agent, {"set", id, "--wall-time", "10m"});
  EXPECT_TRUE(caller.catches(SIGUSR2));
  EXPECT_EQ(warned(agent, id, 2).size(), 2);
  EXPECT_EQ(caller.ask("poll", replaced)["events"], 0);
  EXPECT_EQ(caller.ask("poll", cancelled)["events"], 0);
}

TEST(Library, RegistrationsOutliveTheAgent) {
  Agent agent;
  Caller caller(agent, in_job({"--wall-time", "1h"}), User{kOwner});
  const std::string id = caller.job();
  caller.ask("count", SIGUSR2);
  ASSERT_EQ(caller.ask("lrmwarn", SIGUSR1, 600), success());
  ASSERT_EQ(caller.result("warn_signal", SIGUSR2, 600), 0);
  const int descriptor = caller.result("warn_descriptor", 600);
  agent.crash();
  EXPECT_EQ(caller.ask("poll", descriptor)["events"], 0);
  EXPECT_EQ(caller.result("time_left"), -ECONNREFUSED);

  agent.start();
  agent.restart();
  must(agent, {"set", id, "--wall-time", "10m"});
  EXPECT_EQ(caller.cause_on(descriptor), "time");
  EXPECT_TRUE(caller.catches(SIGUSR2));
  EXPECT_TRUE(eventually([&] { return caller.ask("look")["warn"] == 1; }));
}

TEST(Library, ANestedJobIsWarnedOfItsOuterJobsLimit) {
  Agent agent;
  Caller caller(agent, join(in_job({"--wall-time", "1h"}), in_job({"--cpu-time", "2h"})));
  const Json status = caller.ask("status");
  const Json outer = agent.record(status["id"])["parent"];
  ASSERT_TRUE(outer.is_string());
  EXPECT_THAT(status["seconds_left"].get<double>(), AllOf(Ge(3400), Le(3600)));
  const int descriptor = caller.result("warn_descriptor", 600);
  must(agent, {"set", outer, "--wall-time", "10m"});
  EXPECT_EQ(caller.cause_on(descriptor), "time");
  EXPECT_LE(caller.ask("lrmgettime")["avail"], 600);
}

TEST(Library, IsSafeInHandlersAndThreads) {
  Agent agent;
  Caller caller(agent, in_job({"--wall-time", "1h"}), User{kOwner});
  caller.ask("catch", SIGUSR1);
  ASSERT_EQ(caller.ask("lrmwarn", SIGUSR2, 3600), success());
  ASSERT_EQ(caller.result("warn_signal", SIGUSR1, 3600), 0);
  EXPECT_EQ(caller.cause_on(caller.result("warn_descriptor", 3600)), "time");
  EXPECT_TRUE(caller.catches(SIGUSR1));
  EXPECT_TRUE(eventually([&] { return caller.ask("look")["warn"] == 1; }));
  EXPECT_EQ(caller.ask("look")["heap"], 0) << "something called malloc";
  EXPECT_EQ(caller.ask("storm", in_vm() ? 10 : 60)["failures"], 0);
}

TEST(Lrm, TheLastCallerOfAJobWinsAndItsRegistrationFiresOnce) {
  Agent agent;
  Caller first(agent, in_job({"--wall-time", "1h"}));
  Caller second(agent);
  const std::string id = first.job();
  must(agent, {"adopt", std::to_string(second.pid()), "--into", id});
  first.ask("count", SIGUSR1);
  second.ask("count", SIGUSR1);
  ASSERT_EQ(first.ask("lrmsig_register", SIGUSR1, 1800), success());
  ASSERT_EQ(second.ask("pcssig_register", SIGUSR1, 1800), success());
  must(agent, {"set", id, "--wall-time", "30m"});
  EXPECT_TRUE(second.catches(SIGUSR1));
  must(agent, {"set", id, "--wall-time", "1h"});
  must(agent, {"set", id, "--wall-time", "30m"});

  // One that is due already fires at once.
  EXPECT_EQ(first.caught(SIGUSR1), 0);
  ASSERT_EQ(first.ask("lrmsig_register", SIGUSR1, 1800), success());
  EXPECT_TRUE(first.catches(SIGUSR1));
  EXPECT_THAT(warned(agent, id, 2), ElementsAre(second.pid(), first.pid()));

  // When the last caller has ended, nobody gets the signal.
  ASSERT_EQ(first.ask("lrmsig_register", SIGUSR1, 600), success());
  ASSERT_EQ(second.ask("lrmsig_register", SIGUSR1, 600), success());
  second.process().close_input();
  second.process().wait();
  must(agent, {"set", id, "--wall-time", "10m"});
  EXPECT_THAT(warned(agent, id, 3), ElementsAre(second.pid(), first.pid(), second.pid()));
  EXPECT_EQ(first.caught(SIGUSR1), 1);
}

TEST(Lrm, WarnIsSetOnlyWhenTimeIsShortOrCannotBeLearned) {
  FakeAgent agent;
  Caller caller(agent);
  const auto after_signal = [&](const Reply& reply) {
    caller.begin("lrmwarn", SIGUSR1, 60);
    agent.answer(Done{});
    EXPECT_EQ(caller.finish(), success());
    EXPECT_EQ(caller.ask("look")["warn"], 0);
    EXPECT_EQ(caller.ask("look")["stoptime"], 0);
    caller.process().signal(SIGUSR1);
    agent.answer(reply);
    const Json seen = caller.ask("look");
    return std::vector<int>{seen["warn"], seen["stoptime"]};
  };
  EXPECT_THAT(after_signal(JobStatus{.id = {"1"}, .cpu_left = 60s}), ElementsAre(1, 0));
  EXPECT_THAT(after_signal(JobStatus{.id = {"1"}, .cpu_left = 61s, .stop_at = Time(5s)}), ElementsAre(0, 5));
  EXPECT_THAT(after_signal(JobStatus{.id = {"1"}}), ElementsAre(0, 0));
  EXPECT_THAT(after_signal(Refusal{.message = "no"}), ElementsAre(1, 0));
}

TEST(Lrm, EachCallHasItsDocumentedUnits) {
  FakeAgent agent;
  Caller caller(agent);
  JobStatus job{
      .id = {"9"}, .cpu_left = 87500ms, .wall_left = 200s, .stop_at = Time(1000s), .time_left = 40s};
  job.limits.cpu_time = 100s;
  job.usage.cpu = 12500ms;
  job.usage.sampled.memory_byte_seconds = 3.0 * kMiB * 3600;
  const auto ask = [&](std::string_view verb) {
    caller.begin(verb);
    agent.answer(job);
    return caller.finish();
  };
  Json expected = Json::parse(R"({"result": 0, "status": 0, "total": 12, "used": 12, "maxtime": 100,
      "avail": 87, "stoptime": 1000, "arus": 0, "maxarus": -1, "memint": 3, "maxmemint": -1})");
  EXPECT_EQ(ask("lrmgetresource"), expected);
  expected["memint"] = 3 * 1024 * 3600;
  EXPECT_EQ(ask("pcsgetresource"), expected);
  expected =
      Json::parse(R"({"result": 1, "status": 0, "total": 12, "used": 12, "maxtime": 100, "avail": 40})");
  EXPECT_EQ(ask("lrmgettime"), expected);
  EXPECT_EQ(ask("pcsgettime"), expected);

  job = {.id = {"9"}};
  const Json unlimited = ask("lrmgetresource");
  for (const char* figure : {"maxtime", "avail", "memint"}) {
    EXPECT_EQ(unlimited[figure], -1) << figure;
  }
  EXPECT_EQ(ask("lrmgettime")["avail"], -1);
  EXPECT_EQ(ask("status")["cpu_seconds"], nullptr);
  EXPECT_EQ(ask("status")["memory_bytes"], -1);
}

TEST(Lrm, AJobWithATimeLimitHasTheEnvironmentThatLibyogrtLooksFor) {
  const Agent agent;
  EXPECT_EQ(agent.run(join(in_job({"--wall-time", "1h"}), {"printenv", "LRM_ENVIRONMENT"})).out, "BATCH\n");
}

TEST(Library, ServesProgramsBuiltWithAnOlderOrNewerHeaderOnAHostOfManyCores) {
  FakeAgent agent;
  Caller caller(agent);
  JobStatus job{.id = {"9"}};
  job.limits.io_rate = Bytes{5};
  job.limits.cores.resize(4096, 1000);
  for (const auto& [growth, last, later] : {std::tuple(-8, -99, -99), {0, 5, -99}, {8, 5, -1}}) {
    caller.begin("status", growth);
    agent.answer(job);
    const Json status = caller.finish();
    EXPECT_EQ(status["id"], "9");
    EXPECT_EQ(status["io_rate_bytes_limit"], last);
    EXPECT_EQ(status["later"], later);
  }
  EXPECT_EQ(caller.ask("look")["heap"], 0);
}

TEST(LibraryErrors, BadArgumentsNeverReachTheAgent) {
  FakeAgent agent;
  Caller caller(agent);
  for (const int signal : {SIGKILL, SIGSTOP, 0, -1, 32, SIGRTMAX + 1}) {
    for (const char* verb : {"lrmsig_register", "pcssig_register", "lrmwarn", "pcswarn"}) {
      EXPECT_EQ(caller.ask(verb, signal, 60), failure(5001)) << verb << signal;
    }
    EXPECT_EQ(caller.result("warn_signal", signal, 60), -EINVAL) << signal;
  }
  EXPECT_EQ(caller.ask("lrmsig_register", SIGUSR1, -1), failure(5001));
  EXPECT_EQ(caller.ask("lrmwarn", SIGUSR1, -1), failure(5001));
  EXPECT_EQ(caller.ask("lrmnull"),
            Json::parse(R"({"getresource":-1, "gettime":0, "warn":-1, "status":5001})"));
  for (const char* condition : {"-1 0", "-5 50", "nan 50", "1 101", "1 -1"}) {
    for (const char* verb : {"warn_signal 10", "warn_descriptor", "warning_due"}) {
      EXPECT_EQ(caller.result(verb, condition), -EINVAL) << verb << ' ' << condition;
    }
  }
  EXPECT_EQ(caller.result("read_cause", -1), -EBADF);
  EXPECT_FALSE(agent.is_called());

  // A call that failed has left the signal as it was.
  caller.process().signal(SIGUSR1);
  EXPECT_EQ(caller.process().wait().signal, SIGUSR1);
}

TEST(LibraryErrors, OutsideAJobOrWithoutAnAgent) {
  Agent agent;
  Caller caller(agent, {"env", "BRIDLE_JOB_ID=" + agent.detach({"--", "payload", "hold"})});
  expect_failure(caller, ESRCH, 5018);
  EXPECT_THAT(caller.ask("time_left")["error"].get<std::string>(), HasSubstr("not in a Bridle job"));
  agent.crash();
  expect_failure(caller, ECONNREFUSED, 5031);

  Caller no_socket(agent, {"env", "BRIDLE_SOCKET=" + agent.path("agent.sock")});
  expect_failure(no_socket, ECONNREFUSED, 5031);
  Caller no_folder(agent, {"env", "BRIDLE_SOCKET=" + agent.path("missing/agent.sock")});
  expect_failure(no_folder, ECONNREFUSED, 5050);
  Caller too_long(agent, {"env", "BRIDLE_SOCKET=" + agent.path(std::string(200, 'x'))});
  expect_failure(too_long, ENAMETOOLONG, 5031);

  const FakeAgent closed;
  std::filesystem::permissions(closed.socket(), std::filesystem::perms{0600});
  Caller unserved(closed, {}, User{kOwner});
  expect_failure(unserved, EACCES, 5063);
}

// They wait side by side, since each takes the library's three seconds.
TEST(LibraryErrors, GivesUpOnAStoppedAgentOrAFullBacklogButNotForBeingFrozen) {
  FakeAgent slow;
  Caller frozen(slow);
  frozen.begin("time_left");
  const Fd connection = slow.take_request();
  frozen.process().signal(SIGSTOP);

  FakeAgent full(0);
  Caller ahead(full);
  Caller behind(full);
  ahead.begin("time_left");
  ASSERT_TRUE(eventually([&] { return full.is_called(); }));
  behind.begin("lrmsig_register", SIGUSR1, 60);

  Agent agent;
  Caller interrupted(agent, in_job({"--wall-time", "1h"}));
  const std::string id = interrupted.job();
  interrupted.ask("tick", 1000 * slowness());
  kill(agent.pid(), SIGSTOP);
  interrupted.begin("lrmwarn", SIGUSR1, 3600);
  const Json gave_up = interrupted.finish();
  kill(agent.pid(), SIGCONT);
  EXPECT_EQ(gave_up, failure(5036));
  EXPECT_EQ(ahead.finish()["result"], -ETIMEDOUT);
  EXPECT_EQ(behind.finish(), failure(5011));

  // The agent may act on the request late.
  kill(interrupted.pid(), SIGUSR1);
  EXPECT_EQ(interrupted.job(), id);

  frozen.process().signal(SIGCONT);
  usleep(200'000);  // for it to give up, if it were going to
  checked(send_frame(connection.get(), encode(Reply(JobStatus{.id = {"1"}, .time_left = 7s}))));
  EXPECT_EQ(frozen.finish()["seconds"], 7);
}

TEST(LibraryErrors, RetriesWhatMayPassAndReportsABrokenAgent) {
  FakeAgent agent;
  Caller caller(agent);
  caller.begin("lrmsig_register", SIGUSR1, 60);
  agent.answer(Refusal{.message = "starting", .retry = true});
  agent.answer(Refusal{.message = "slow down", .busy = true});
  std::ignore = agent.take_request();
  agent.answer(Done{});
  EXPECT_EQ(caller.finish(), success());

  for (const std::string& bytes :
       {framed("\xff\xff"), framed(encode(Reply(Done{}))), std::string(4, '\xff')}) {
    caller.begin("lrmgettime");
    checked(write_all(agent.take_request().get(), bytes));
    EXPECT_EQ(caller.finish()["status"], 5037);
  }
  caller.begin("lrmgettime");
  checked(write_all(agent.take_request().get(), framed("cut short").substr(0, 6)));
  std::ignore = agent.take_request();
  EXPECT_EQ(caller.finish()["status"], 5037);

  // From here the agent hangs up before the request is sent, which would raise SIGPIPE.
  caller.ask("send_late");
  caller.begin("lrmgettime");
  std::ignore = agent.accept();
  std::ignore = agent.accept();
  EXPECT_EQ(caller.finish()["status"], 5035);
  caller.begin("lrmgettime");
  checked(send_frame(agent.accept().get(), encode(Reply(Refusal{.message = "not you", .code = EPERM}))));
  EXPECT_EQ(caller.finish()["status"], 5063);
}

Args lines_of(const Sandbox& box, const std::string& script) {
  Args lines;
  std::istringstream text(output_of(box.shell("set -o pipefail; " + script)));
  for (std::string line; std::getline(text, line);) {
    lines.push_back(line);
  }
  return lines;
}

TEST(LibraryFiles, ExportOnlyVersionedCallsAndNeedOnlyLibcAndProtobufC) {
  const Sandbox box;
  for (const std::string name : {"bridle", "lrm", "pcs"}) {
    SCOPED_TRACE(name);
    const std::string file = build_directory() / "lib" / ("lib" + name + ".so");
    EXPECT_THAT(lines_of(box, fmt::format("objdump -p '{}' | awk '/NEEDED|SONAME/ {{print $2}}'", file)),
                UnorderedElementsAre("libc.so.6", "libprotobuf-c.so.1", "lib" + name + ".so.1"));

    const bool own = name == "bridle";
    const std::string version = own ? "BRIDLE_1" : "LRM_1";
    Args expected = lines_of(box, fmt::format(R"(grep -oP '^(int|const char\*) \K\w+(?=\()' '{}/include/{}')",
                                              build_directory().string(), own ? "bridle.h" : "liblrm.h"));
    if (!own) {
      expected = join(expected, {"ipcsgetresource_", "ipcgetresource_", "ipcsgettime_", "ipcssig_register_",
                                 "ipcswarn_", "ipcwarn_"});
    }
    for (std::string& call : expected) {
      call += "@@" + version;
    }
    EXPECT_THAT(lines_of(box, fmt::format("nm -Dj --defined-only '{}'", file)),
                testing::UnorderedElementsAreArray(join(expected, {version})));
  }
}

// A job to build programs for, with $flags to reach the build folder's libraries.
class LibraryPrograms : public testing::Test {
 protected:
  LibraryPrograms() {
    agent.set_env("build", build_directory());
    agent.set_env("flags", "-Iinclude -Llib -Wl,-rpath,$ORIGIN/lib");
    shell(R"(cp -r "$build"/{include,lib} "$build"/examples/* .)");
  }

  std::string shell(const std::string& script) const { return output_of(agent.shell("set -e; " + script)); }

  // The examples want 30 seconds of warning.
  [[nodiscard]] std::string run_near(const std::string& limit, const std::string& command) const {
    return shell(fmt::format("bridle run --{} 30200ms -- {}", limit, command));
  }

  Agent agent;
};

TEST_F(LibraryPrograms, TheExamplesInCAndPythonAreWarned) {
  shell("cc -Wall -Wextra -Werror descriptor.c $flags -lbridle -o descriptor");
  shell("cc -O2 -Wall -Wextra -Werror lrmwarn.c $flags -llrm -o lrmwarn");
  EXPECT_THAT(run_near("wall-time", "./descriptor"), HasSubstr("warned of: time\njob "));
  EXPECT_EQ(run_near("cpu-time", "./lrmwarn"), "warned of: time");
  EXPECT_THAT(run_near("wall-time", "python3 wait.py lib/libbridle.so"),
              HasSubstr("warned of: time\nsaving"));
}

// As they were written: C89, long for time_t, no stdio.h, and either library with either name.
TEST_F(LibraryPrograms, OldCProgramsBuildUnchanged) {
  agent.write("old.c", R"(
    #include <signal.h>
    #include <liblrm.h>
    #include <lrmerrno.h>
    #include <libpcs.h>
    #include <pcserrno.h>
    static volatile long seen = -2;
    static void handler(int sig) {
      long n[7], avail, most;
      int status;
      if (sig == SIGTSTP && !lrmgetresource(n, n + 1, &most, &avail, n + 2, n + 3, n + 4, n + 5, n + 6, &status))
        seen = most;
    }
    int main(void) {
      int status;
      signal(SIGTSTP, handler);
      if (pcssig_register(SIGTSTP, 60, &status)) exit(status == LRM_ENOSID && status == PCS_ENOSID ? 3 : 4);
      while (seen == -2) {}
      printf("%ld\n", seen);
      return 0;
    })");
  for (const char* library : {"lrm", "pcs"}) {
    shell(fmt::format("cc -ansi -pedantic -Wall -Werror old.c $flags -l{} -o old", library));
    EXPECT_EQ(run_near("cpu-time", "./old"), "30");
    EXPECT_EQ(agent.run({"./old"}).status, 3);
  }
}

TEST_F(LibraryPrograms, FortranUsesTheModuleOrTheOldCalls) {
  if (in_vm()) {
    GTEST_SKIP() << "the VM has no Fortran compiler";
  }
  shell("gfortran -std=f2008 -Wall -Werror include/bridle.f90 steps.f90 $flags -lbridle -o steps");
  EXPECT_THAT(run_near("cpu-time", "./steps"),
              testing::ContainsRegex("warned of: time\nsaving with [23].\\."));

  // ARUS to MAXMEM are typed by their first letters, as in LCRM's manual. GUARD would show an overrun.
  agent.write("old.f", R"(
      USE BRIDLE
      TYPE(BRIDLE_STATUS) JOB
      INTEGER TOTAL, USED, AVAIL, STOPT, WARN, GUARD
      VOLATILE WARN
      COMMON ARUS, MAXARU, MEMINT, MAXMEM, STOPT, GUARD
      GUARD = 7
      IF (IPCSSIG_REGISTER(9, 60) .NE. 5001) STOP 1
      IF (IPCSWARN(10, 60, WARN, STOPT) .NE. 0) STOP 2
   10 IF (WARN .EQ. 0) GOTO 10
      IERR = IPCSGETRESOURCE(TOTAL, USED, MAXT, AVAIL, STOPT,
     &                       ARUS, MAXARU, MEMINT, MAXMEM)
      PRINT '(7I3, F4.1)', IERR, MAXT, AVAIL / 20, STOPT, MAXARU,
     &                     MAXMEM, GUARD, ARUS
      IERR = IPCSGETTIME(TOTAL, USED, MAXT, AVAIL)
      PRINT '(3I3)', IERR, MAXT, AVAIL / 20
      IF (BRIDLE_GET_STATUS(JOB) .NE. 0) STOP 3
      IF (JOB%IO_RATE_BYTES_LIMIT .NE. BRIDLE_UNLIMITED) STOP 4
      PRINT '(F5.1, I3)', JOB%CPU_SECONDS_LIMIT, JOB%PIDS_LIMIT
      END
)");
  shell("gfortran include/bridle.f90 old.f $flags -lpcs -lbridle -o old");
  EXPECT_EQ(run_near("pids 50 --cpu-time", "./old"), "0 30  1  0 -1 -1  7 0.0\n  0 30  1\n 30.2 50");
}

TEST_F(LibraryPrograms, BuildWithPkgConfigAndCMake) {
  if (in_vm()) {
    GTEST_SKIP() << "the VM has no build tools; it tests the package instead";
  }
  agent.write("CMakeLists.txt", R"(
    cmake_minimum_required(VERSION 3.25)
    project(user C)
    find_package(Bridle 0.1 REQUIRED)
    file(SIZE ${Bridle_FORTRAN_MODULE} size)
    add_executable(descriptor descriptor.c)
    target_link_libraries(descriptor Bridle::bridle)
    add_executable(lrmwarn lrmwarn.c)
    target_link_libraries(lrmwarn Bridle::pcs))");
  shell(R"sh(
    rm -r include lib
    cc lrmwarn.c $(PKG_CONFIG_PATH=$build/lib/pkgconfig pkg-config --cflags --libs lrm) -o uninstalled
    cmake --install "$build" --prefix first
    mv first moved
    export PKG_CONFIG_PATH=$(echo "$PWD"/moved/lib*/pkgconfig)
    test -f "$(pkg-config --variable=fortran_module bridle)"
    test -f moved/share/man/man3/libbridle.3.gz
    cc descriptor.c $(pkg-config --cflags --libs bridle) -Wl,-rpath,$(pkg-config --variable=libdir bridle) -o installed
    cmake -G Ninja -B out -DCMAKE_PREFIX_PATH="$PWD/moved"
    cmake --build out)sh");
  for (const char* program : {"./uninstalled", "./installed", "out/descriptor", "out/lrmwarn"}) {
    EXPECT_THAT(run_near("wall-time", program), HasSubstr("warned of: time")) << program;
  }
}

}  // namespace
}  // namespace bridle::test
