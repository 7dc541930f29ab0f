// Hosts that lack something: the agent does what it can, and says what it cannot.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/host/kernel_limits.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// The agent looks for these files to learn whether the kernel accounts for swap.
constexpr const char* kHideSwapFiles = R"(
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
int access(const char* path, int mode) {
  errno = ENOENT;
  return strstr(path, "/memory.swap.") || strstr(path, "/memory.memsw.") ? -1 : faccessat(AT_FDCWD, path, mode, 0);
}
)";

// With no v1 hierarchy and no systemd, nothing gives controllers to the agent's cgroups.
const Args& without_controllers() {
  static const Args wrapper{
      "unshare", "--mount", "sh", "-c", R"(umount -a -t cgroup; mount -t tmpfs none /run && exec "$@")",
      "sh"};
  return wrapper;
}

Json doctors_check(const Json& diagnosis, const std::string& name) {
  for (const Json& check : diagnosis.at("checks")) {
    if (check.at("name") == name) {
      return check;
    }
  }
  throw std::runtime_error("the doctor has no check named " + name);
}

void expect_refusal_by_name(const Agent& agent, const std::string& option, const Args& args) {
  const Outcome outcome = agent.bridle(join(join({"run", "--output", "out"}, args), {"touch", "ran"}));
  EXPECT_EQ(outcome.status, 125) << option;
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr(option + " cannot be enforced"), HasSubstr("leave the option out")));
  EXPECT_FALSE(agent.exists("ran") || agent.exists("out"));
}

TEST(UnfitHost, WithoutSwapAccountingJobsRunAndItIsSaidOnce) {
  Agent agent({.start = false});
  agent.preload(kHideSwapFiles);
  agent.start();

  const Outcome first = agent.bridle({"run", "--mem", "64M", "true"});
  EXPECT_EQ(first.status, 0);
  EXPECT_THAT(first.err, HasSubstr("does not account for swap"));
  const Outcome second = agent.bridle({"run", "--detach", "--mem", "64M", "payload", "hold"});
  EXPECT_EQ(second.err, "");
  const std::string log = agent.log();
  EXPECT_NE(log.find("account for swap"), std::string::npos);
  EXPECT_EQ(log.find("account for swap"), log.rfind("account for swap"));

  const Json job = agent.last_record();
  EXPECT_EQ(kernel_memory(agent, job["id"]), 64 * kMebibyte);
  EXPECT_EQ(job["limits"]["swap_bytes"], nullptr);
  EXPECT_EQ(job["peak_swap_bytes"], nullptr);
  EXPECT_EQ(events_with_rule(job, "swap").size(), 1);
  expect_refusal_by_name(agent, "--swap", {"--mem", "64M", "--swap", "0"});
  EXPECT_THAT(doctors_check(agent.json({"doctor"}), "swap")["remedy"].dump(), HasSubstr("swapaccount=1"));
}

TEST(UnfitHost, WithoutControllersTheirLimitsAreRefusedAndTheRestWork) {
  Agent agent({.wrapper = without_controllers()});
  const Json diagnosis = agent.json({"doctor"});
  EXPECT_EQ(diagnosis["ok"], true);
  const std::map<std::string, std::string> limits{{"cpus", "1"},  {"cores", "0"}, {"mem", "64M"},
                                                  {"swap", "1M"}, {"pids", "9"},  {"io-rate", "1M"}};
  for (const auto& [name, value] : limits) {
    expect_refusal_by_name(agent, "--" + name, {"--" + name, value});
    EXPECT_EQ(doctors_check(diagnosis, name)["ok"], false) << name;
    EXPECT_TRUE(doctors_check(diagnosis, name)["remedy"].is_string()) << name;
  }
  EXPECT_EQ(agent.json({"ls", "--all"}), Json::array());

  const std::string id = agent.detach({"payload", "spin", "600"});
  EXPECT_THAT(agent.bridle({"set", id, "--mem", "1G"}).err, HasSubstr("--mem cannot be enforced"));
  output_of(agent.bridle({"set", id, "--cpu-time", "100ms"}));
  const Json job = agent.await_end(id);
  EXPECT_EQ(job["reason"], "cpu-time");
  EXPECT_EQ(job["memory_bytes"], nullptr);
  EXPECT_EQ(job["peak_memory_bytes"], nullptr);
}

TEST(UnfitHost, CoresThatDoNotExistAreRefused) {
  Agent agent;
  const Outcome outcome = agent.bridle({"run", "--cores", "1023", "true"});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("--cores 1023"), HasSubstr("choose among")));
}

TEST(UnfitHost, WhereBpfCannotLoadTheProcSamplerStandsIn) {
  Agent agent({.wrapper = {"setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin"}});
  const Json diagnosis = agent.json({"doctor"});
  EXPECT_EQ(diagnosis["sampler"], "proc");
  EXPECT_EQ(doctors_check(diagnosis, "bpf")["ok"], false);

  const std::string id = agent.detach({"payload", "touch", "40", "await", "go", "spin", "0.1", "exit", "3"});
  ASSERT_TRUE(eventually([&] { return agent.record(id)["peak_memory_bytes"] >= 39 * kMebibyte; }));
  EXPECT_EQ(agent.record(id)["live_processes"].at(0)["name"], "payload");
  agent.write("go", "");
  const Json job = agent.await_end(id);
  EXPECT_EQ(job["sampler"], "proc");
  EXPECT_EQ(job["exit_code"], 3);
  EXPECT_GE(job["cpu_seconds"], 0.1);
  EXPECT_GE(job["peak_memory_bytes"], 39 * kMebibyte);
  EXPECT_EQ(job["voluntary_switches"], nullptr);
}

TEST(UnfitHost, TheProcSamplerServesForegroundJobsAndLimits) {
  Agent agent({.settings = "[sampler]\nbpf = false\n"});
  EXPECT_EQ(agent.bridle({"run", "payload", "exit", "7"}).status, 7);
  EXPECT_EQ(agent.last_record()["exit_code"], 7);
  EXPECT_EQ(agent.last_record()["sampler"], "proc");
  EXPECT_EQ(agent.bridle({"run", "--cpu-time", "100ms", "payload", "spin", "600"}).status, 124);
  const Outcome outcome = agent.bridle({"run", "--mem", "32M", "payload", "name", "hog", "touch", "128"});
  EXPECT_EQ(outcome.status, 137);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("killed hog (pid"), HasSubstr("raise --mem")));
}

TEST(Doctor, TriesEverythingOnAFitHostAndLeavesNoTrace) {
  Agent agent;
  const Json diagnosis = agent.json({"doctor"});
  EXPECT_EQ(diagnosis["ok"], true);
  EXPECT_EQ(diagnosis["sampler"], "bpf");
  EXPECT_EQ(diagnosis["cgroups"], uses_cgroup_v1() ? "hybrid" : "v2");
  for (const char* name :
       {"cgroups", "cpus", "cores", "mem", "swap", "pids", "io-rate", "device", "freeze", "kill", "bpf"}) {
    EXPECT_EQ(doctors_check(diagnosis, name)["ok"], true) << doctors_check(diagnosis, name);
  }
  EXPECT_THAT(output_of(agent.bridle({"doctor"}, {.user = User{kOwner}})), HasSubstr("io-rate"));
  EXPECT_THAT(agent.cgroups(), Not(testing::Contains(HasSubstr("trial"))));
  EXPECT_EQ(agent.json({"ls", "--all"}), Json::array());
}

}  // namespace
}  // namespace bridle::test
