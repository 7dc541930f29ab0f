#pragma once

#include <gmock/gmock.h>

#include <algorithm>

#include "tests/support/agent.h"

namespace bridle::test {

inline void must_do(const Agent& agent, const Args& args, const RunOptions& options = {}) {
  output_of(agent.bridle(args, options));
}

// A job that does nothing until it is ended.
inline std::string idle_job(const Agent& agent, const Args& options = {}, const RunOptions& caller = {}) {
  return agent.detach(join(options, {"--", "payload", "hold"}), caller);
}

// By the kernel's word, not the agent's.
inline bool kernel_froze(const Agent& agent, const std::string& id) {
  return agent.control(id, "cgroup.events").value().ends_with("frozen 1");
}

inline std::string state_of(const Agent& agent, const std::string& id) { return agent.record(id)["state"]; }

inline bool comes_to(const Agent& agent, const std::string& id, std::string_view state) {
  return eventually([&] { return state_of(agent, id) == state; });
}

inline Args suspend_reasons_of(const Agent& agent, const std::string& id) {
  return agent.record(id)["suspended_by"];
}

// The job whose first process writes its id to `file`.
inline std::string job_that_marked(const Agent& agent, std::string_view file) {
  const pid_t pid = agent.await_pid(file);
  for (const Json& job : agent.json({"ls"})) {
    if (job["pid"] == pid) {
      return job["id"];
    }
  }
  throw std::runtime_error("no job has that first process");
}

}  // namespace bridle::test
