#pragma once

#include "tests/host/callers.h"
#include "tests/host/sharing_fixture.h"

namespace bridle::test {

// Saving another user's processes needs CAP_SYS_RESOURCE, which root in a container may lack.
inline RunOptions saver() { return in_vm() ? by_user(kOwner) : RunOptions(); }

inline size_t size_of(const Agent& agent, std::string_view file) {
  return agent.exists(file) ? agent.read(file).size() : 0;
}

inline void await_growth(const Agent& agent, std::string_view file) {
  const size_t before = size_of(agent, file);
  if (!eventually([&] { return size_of(agent, file) > before; })) {
    throw std::runtime_error(fmt::format("{} did not grow", file));
  }
}

// It writes numbered lines to `out` for as long as any test needs.
inline std::string counting_job(const Agent& agent, const Args& options = {}) {
  std::string id = agent.detach(
      join(options, {"--checkpoint", "criu", "--output", "out", "--", "payload", "count", "50000", "0.01"}),
      saver());
  await_growth(agent, "out");
  return id;
}

// Whether the text is the start of what such a job writes when nothing happens to it.
inline bool is_unbroken_count(const Agent& agent, const std::string& text) {
  const auto lines = std::count(text.begin(), text.end(), '\n');
  return lines > 0 && agent.run({"payload", "count", std::to_string(lines), "0"}).out == text;
}

inline void configure_criu(Agent& agent, const std::string& option) {
  agent.write("criu.conf", option + "\n");
  agent.write("criu",
              fmt::format("#!/bin/sh\nCRIU_CONFIG_FILE={} exec {} \"$@\"\n", agent.path("criu.conf"),
                          (build_directory() / "bin/bridle-criu").string()),
              0755);
  agent.reload(fmt::format("[checkpoint]\ncriu = '{}'", agent.path("criu")));
}

// CRIU then waits at the end of each dump and restore until there is a file `go`, and the waiting process
// marks `stalled`. That is static, since a restore follows no link to a loader.
inline void stall_criu_after_its_work(Agent& agent) {
  agent.write("stall.c", R"(
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(void) {
  const char* stage = getenv("CRTOOLS_SCRIPT_ACTION");
  int tries = strcmp(stage, "post-dump") == 0 || strcmp(stage, "post-restore") == 0 ? 7000 : 0;
  FILE* mark = tries > 0 ? fopen(WORK "/stalled", "w") : NULL;
  if (mark) fprintf(mark, "%d\n", getpid()), fclose(mark);
  while (tries-- > 0 && unlink(WORK "/go") != 0) usleep(10000);
}
)");
  output_of(
      agent.run({"cc", "-static", fmt::format("-DWORK=\"{}\"", agent.path()), "-o", "stall", "stall.c"}));
  configure_criu(agent, "action-script " + agent.path("stall"));
}

inline void vacate(const Agent& agent, const std::string& id) {
  must_do(agent, {"checkpoint", "--vacate", id}, saver());
}
inline void restore(const Agent& agent, const std::string& id) { must_do(agent, {"restore", id}, saver()); }

}  // namespace bridle::test
