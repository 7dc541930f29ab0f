#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/sandbox.h"

namespace bridle::test {

using Json = nlohmann::json;

// Two ordinary users, who have no accounts.
constexpr uid_t kOwner = 61001;
constexpr uid_t kStranger = 61002;

struct AgentOptions {
  std::string settings;  // the text of bridled.toml
  Environment env;
  Args wrapper;       // a command that ends by exec'ing its arguments, such as {"prlimit", "--nofile=64"}
  bool start = true;  // false to prepare something first, such as a mount on state()
};

// A private `bridled`, seen only as its users see it. The sandbox's commands reach it by BRIDLE_SOCKET.
//
//   Agent agent;
//   const std::string id = agent.detach({"--cpu-time", "1s", "--", "payload", "spin", "60"});
//   EXPECT_EQ(agent.await_end(id)["reason"], "cpu-time");
class Agent : public Sandbox {
 public:
  explicit Agent(AgentOptions options = {});
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  // Ends the remaining jobs and stops the agent. Fails the test unless it exits 0 and leaves no cgroup, pin,
  // mount or process. Prints its log if the test has failed.
  ~Agent();

  // Returns once the agent answers.
  void start();
  // SIGTERM. Returns the exit status.
  int stop();
  // SIGKILL.
  void crash();
  // stop(), which must give 0, and start().
  void restart();
  // Writes the settings, sends SIGHUP, and returns what the agent logs in answer.
  std::string reload(std::string_view settings);
  // What the next start() uses, apart from the settings, which are in config() by then.
  AgentOptions& options() { return options_; }
  // From the next start(), the functions of this C source stand in for those of libc.
  void preload(std::string_view source);

  [[nodiscard]] pid_t pid() const { return process_.value().pid(); }
  [[nodiscard]] std::string config() const { return root() / "bridled.toml"; }
  [[nodiscard]] std::string state() const { return root() / "state"; }
  [[nodiscard]] std::string socket() const { return root() / "agent.sock"; }
  [[nodiscard]] std::string log() const { return read(log_path()); }

  Outcome bridle(const Args& args, const RunOptions& options = {}) const;
  // The answer to `bridle ARGS --json`, which must succeed.
  [[nodiscard]] Json json(const Args& args, const RunOptions& options = {}) const;
  // `bridle run --detach ARGS`, which must succeed. Returns the job's id.
  std::string detach(const Args& args, const RunOptions& options = {}) const;
  [[nodiscard]] Json record(const std::string& id) const { return json({"show", id}); }
  // The record of the job that was submitted last, such as a foreground one.
  [[nodiscard]] Json last_record() const;
  // The final record.
  Json await_end(const std::string& id) const;

  // All of this agent's cgroups, in every hierarchy.
  [[nodiscard]] std::vector<std::string> cgroups() const;
  // A job's control file, such as "pids.max", from whichever hierarchy has it.
  [[nodiscard]] std::optional<std::string> control(const std::string& id, const std::string& file) const;

 private:
  [[nodiscard]] std::string log_path() const { return root() / "agent.log"; }
  int end_with(int signal);
  void end_jobs() const;
  void expect_clean_exit();

  AgentOptions options_;
  std::optional<Process> process_;
  std::string instance_;  // empty until the first start
};

// A record's events with this rule.
std::vector<Json> events_with_rule(const Json& record, std::string_view rule);
std::vector<Json> events_with_action(const Json& record, std::string_view action);

}  // namespace bridle::test
