#include "common/text/record_text.h"
#include "common/util/text.h"
#include "tools/bridle/listing.h"
#include "tools/bridle/option_values.h"
#include "tools/bridle/views/jobs_table.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

struct Selection {
  ListRequest request;
  std::optional<std::string> node;
  std::optional<JobState> state;

  [[nodiscard]] bool has(const JobRecord& record) const {
    const auto& user = request.user;
    return (!user || user == record.user || user == std::to_string(record.uid)) &&
           (!node || std::ranges::count(record.nodes, *node) > 0) && (!state || state == record.state);
  }

  Status visit(const std::function<Status(const JobRecord&)>& each) const {
    Client client;
    return visit_jobs(client, request,
                      [&](JobRecord&& record) { return has(record) ? each(record) : Status(); });
  }
};

Result<JobState> state_named(std::string_view word) {
  if (const auto state = from_word<JobState>(word)) {
    return *state;
  }
  return fail("'{}' is not one of {}", word, fmt::join(words_of(JobState{}), ", "));
}

Result<Selection> selection_of(const Invocation& invocation) {
  const auto state = TRY(parsed(invocation, "state", state_named));
  const auto since = TRY(since_option(invocation));
  const bool with_ended = state ? state == JobState::kEnded : invocation.has("all") || since;
  const ListRequest request{.all = with_ended, .user = invocation.value("user"), .since = since};
  return Selection{request, invocation.value("node"), state};
}

// In pieces, so that a long list is never held whole.
Result<int> print_each(const Selection& selection, std::string text,
                       const std::function<std::string(const JobRecord&)>& text_of, std::string_view ending) {
  constexpr size_t kPieceBytes = size_t{1} << 20;
  TRY(selection.visit([&](const JobRecord& record) -> Status {
    text += text_of(record);
    if (text.size() >= kPieceBytes) {
      TRY(print(std::exchange(text, "")));
    }
    return {};
  }));
  return print(text.append(ending));
}

Result<int> list(const Invocation& invocation) {
  if (invocation.has("json") && invocation.has("quiet")) {
    return misuse("--json and --quiet ask for different forms; give one of them");
  }
  const auto selection = selection_of(invocation);
  if (!selection) {
    return misuse(selection.error().message);
  }
  if (invocation.has("json")) {
    const char* separator = "";
    const auto item = [&](const JobRecord& job) { return std::exchange(separator, ", ") + record_json(job); };
    return print_each(*selection, "[", item, "]\n");
  }
  if (invocation.has("quiet")) {
    const auto line = [](const JobRecord& job) { return printable(job.id.text) + "\n"; };
    return print_each(*selection, "", line, "");
  }
  JobsTable table(selection->request.all);
  TRY(selection->visit([&](const JobRecord& record) {
    table.add(record);
    return Status();
  }));
  return print(std::move(table).text(terminal_width()));
}

}  // namespace

Command ls_command() {
  return {
      .name = "ls",
      .summary = "List live jobs, oldest first",
      .options = {{"all", "", "Include jobs that have ended", "a"},
                  {"since", "TIME", "Include those that have ended since then: -1d, 09:00 or ISO 8601"},
                  {"user", "NAME", "Only this user's jobs", "u"},
                  {"node", "NODE", "Only those on this node"},
                  {"state", "queued|held|running|suspended|checkpointed|ended", "Only those in this state"},
                  {"quiet", "", "Print only the ids", "q"},
                  kJsonOption},
      .action = list};
}

}  // namespace bridle::cli
