#include "tools/bridle/selection.h"

#include <fmt/ranges.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>

#include "common/text/array_text.h"
#include "common/util/text.h"
#include "tools/bridle/listing.h"
#include "tools/bridle/option_values.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

bool has_failed(const JobRecord& record) {
  return record.array ? record.array->has_failures()
                      : record.state == JobState::kEnded && !record.has_succeeded();
}

// That of an array's waiting tasks, whatever its others do.
bool waits_in_state(const JobRecord& record, JobState state) {
  return record.array && !record.array->waiting.empty() &&
         state == (record.queueing->held_by.empty() ? JobState::kQueued : JobState::kHeld);
}

}  // namespace

std::vector<Option> with_filters(std::vector<Option> own) {
  own.insert(own.end(), {{"name", "NAME", "Only jobs of this name; * and ? match any text and any letter"},
                         {"user", "NAME", "Only this user's jobs", "u"},
                         {"queue", "NAME", "Only those in this queue"},
                         {"state", "queued|held|running|suspended|checkpointed|ended|failed",
                          "Only those in this state"}});
  return own;
}

Result<Selection> Selection::of(const Invocation& invocation) {
  Selection selection;
  for (const std::string& word : listed(invocation, "state")) {
    if (const auto state = from_word<JobState>(word)) {
      selection.states_.push_back(*state);
    } else if (word != "failed") {
      return fail("--state: {} is not one of {}, failed", quote(word), fmt::join(words_of(JobState{}), ", "));
    }
    selection.failed_ |= word == "failed";
  }
  const auto since = TRY(since_option(invocation));
  const bool with_ended =
      invocation.has("state")
          ? selection.failed_ || std::ranges::count(selection.states_, JobState::kEnded) > 0
          : invocation.has("all") || since || !invocation.operands.empty();
  selection.request_ = {.all = with_ended,
                        .user = invocation.value("user"),
                        .since = since,
                        .without_events = !invocation.has("json") && !invocation.has("columns")};
  selection.ids_ = invocation.operands;
  selection.name_ = invocation.value("name");
  selection.queue_ = invocation.value("queue");
  selection.node_ = invocation.value("node");
  selection.with_tasks_ = invocation.has("tasks");
  return selection;
}

bool Selection::has(const JobRecord& record) const {
  const auto& user = request_.user;
  const auto& name = record.name;
  const bool in_state = (states_.empty() && !failed_) || (failed_ && has_failed(record)) ||
                        std::ranges::any_of(states_, [&](JobState state) {
                          return record.state == state || waits_in_state(record, state);
                        });
  return in_state && (!user || user == record.user || user == std::to_string(record.uid)) &&
         (!name_ || (name && (name == name_ || fnmatch(name_->c_str(), name->c_str(), 0) == 0))) &&
         (!queue_ || (record.queueing && record.queueing->queue == queue_)) &&
         (!node_ || std::ranges::count(record.nodes, *node_) > 0);
}

Status Selection::visit_family(const JobRecord& record,
                               const std::function<Status(const JobRecord&)>& each) const {
  const bool matches = has(record);
  TRY(matches ? each(record) : Status());
  // A task may have another state or queue than its array.
  if (!record.array ||
      !(with_tasks_ || (!matches && !record.array->live.empty() && (queue_ || !states_.empty())))) {
    return {};
  }
  return visit_tasks(record, request_.all,
                     [&](JobRecord&& task) { return has(task) ? each(task) : Status(); });
}

Status Selection::visit(const std::function<Status(const JobRecord&)>& each) const {
  for (const std::string& id : ids_) {
    TRY(visit_family(TRY(fetch_job(id)), each));
  }
  return !ids_.empty() ? Status()
                       : visit_jobs(request_, [&](JobRecord&& record) { return visit_family(record, each); });
}

Result<std::vector<std::string>> Selection::ids_for(const Invocation& invocation, std::string_view verb) {
  if (std::ranges::none_of(with_filters({}),
                           [&](const Option& filter) { return invocation.has(filter.name); })) {
    return invocation.operands.empty() ? fail(
                                             "'{0}' needs ID..., or one of --name, --user, --queue and "
                                             "--state; usage: bridle {0} [OPTIONS] ID...",
                                             verb)
                                       : Result<std::vector<std::string>>(invocation.operands);
  }
  Selection selection = TRY(of(invocation));
  selection.request_.all = false;
  selection.request_.user = invocation.value("user").value_or(std::to_string(geteuid()));
  selection.with_tasks_ = invocation.has("state") || invocation.has("queue");
  std::vector<std::string> ids;
  TRY(selection.visit([&](const JobRecord& record) {
    const auto waits_in = [&](JobState state) { return waits_in_state(record, state); };
    if (!record.array || !selection.with_tasks_) {
      ids.insert(ids.end(), record.state == JobState::kEnded ? 0 : 1, record.id.text);
    } else if (invocation.has("state") ? std::ranges::any_of(selection.states_, waits_in)
                                       : !record.array->waiting.empty()) {
      // A hold on the array itself holds just its waiting tasks, but a kill would end them all.
      ids.push_back(verb == "kill" ? fmt::format("{}_{}", array_of(record.id).text,
                                                 format_indexes(record.array->waiting))
                                   : record.id.text);
    }
    return Status();
  }));
  if (ids.empty()) {
    say("no live job matches");
  }
  return ids;
}

}  // namespace bridle::cli
