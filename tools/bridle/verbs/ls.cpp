#include "common/base/text.h"
#include "tools/bridle/client.h"
#include "tools/bridle/command.h"
#include "tools/bridle/output.h"
#include "tools/bridle/views.h"

namespace bridle::cli {
namespace {

Result<int> list(const Invocation& invocation) {
  if (invocation.has("json") && invocation.has("quiet")) {
    return misuse("--json and --quiet ask for different forms; give one of them");
  }
  Client client;
  std::vector<JobRecord> records =
      TRY(fetch_jobs(client, invocation.has("all") || invocation.value("state") == "ended"));
  if (const auto user = invocation.value("user")) {
    std::erase_if(records, [&](const JobRecord& record) {
      return record.user != *user && std::to_string(record.uid) != *user;
    });
  }
  if (const auto node = invocation.value("node")) {
    std::erase_if(records,
                  [&](const JobRecord& record) { return std::ranges::count(record.nodes, *node) == 0; });
  }
  if (const auto word = invocation.value("state")) {
    const auto state = from_word<JobState>(*word);
    if (!state) {
      return misuse(
          fmt::format("--state: '{}' is not one of {}", *word, fmt::join(words_of(JobState{}), ", ")));
    }
    std::erase_if(records, [&](const JobRecord& record) { return record.state != state; });
  }
  if (invocation.has("json")) {
    return print(jobs_json(records));
  }
  if (!invocation.has("quiet")) {
    return print(jobs_table(records, invocation.has("all"), terminal_width()));
  }
  std::string ids;
  for (const JobRecord& record : records) {
    ids += printable(record.id.text) + "\n";
  }
  return print(ids);
}

}  // namespace

Command ls_command() {
  return {
      .name = "ls",
      .summary = "List live jobs, oldest first",
      .options = {{"all", "", "Include jobs that have ended", "a"},
                  {"user", "NAME", "Only this user's jobs", "u"},
                  {"node", "NODE", "Only those on this node"},
                  {"state", "queued|held|running|suspended|checkpointed|ended", "Only those in this state"},
                  {"quiet", "", "Print only the ids", "q"},
                  kJsonOption},
      .action = list};
}

}  // namespace bridle::cli
