#include <algorithm>
#include <array>
#include <span>

#include "common/text/node_ranges.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/client/output.h"
#include "tools/client/own_process.h"
#include "tools/compat/dialects/slurm.h"
#include "tools/compat/programs/jobs.h"
#include "tools/compat/slurm/programs.h"
#include "tools/compat/slurm/scontrol_show.h"

namespace bridle::compat::slurm {
namespace {

using Words = std::span<const std::string>;

constexpr auto kScontrolOptions = std::to_array<OptionRow>({
    {"-o --oneliner", "", "A line for each entry"},
    {"-a --all --hide -d --details -Q --quiet", "", "Nothing is hidden, and there is no more to show"},
});

std::pair<std::string, std::string> key_and_value(const std::string& word) {
  const size_t equals = std::min(word.find('='), word.size());
  return {word.substr(0, equals), word.substr(std::min(equals + 1, word.size()))};
}

// "12,13", "jobid=12" or "name=nightly"
Result<std::vector<JobId>> jobs_named(Words words) {
  std::vector<JobId> ids;
  for (const std::string& word : words) {
    const auto [key, value] = key_and_value(word);
    if (same_word(key, "name") || same_word(key, "jobname")) {
      for (const JobBrief& job : TRY(find_jobs({.users = {std::to_string(geteuid())}, .names = {value}}))) {
        ids.push_back(job.id);
      }
    } else {
      std::ranges::move(TRY(parse_job_ids(std::vector{value.empty() ? key : value})),
                        std::back_inserter(ids));
    }
  }
  return ids.empty() ? Result<std::vector<JobId>>(fail("it names no job")) : ids;
}

// "+30" and "TimeLimit+=30" lengthen it.
Result<Duration> new_time_limit(const JobId& id, const std::string& key, const std::string& value) {
  const char sign = key.ends_with('+') || key.ends_with('-')          ? key.back()
                    : value != "-1" && value.find_first_of("+-") == 0 ? value.front()
                                                                      : '\0';
  const Duration amount =
      TRY(parse_time_limit(value.substr(sign != '\0' && value.starts_with(sign) ? 1 : 0)));
  if (sign == '\0') {
    return amount == Duration(0) ? Duration::max() : amount;
  }
  const auto jobs = TRY(find_jobs({.ids = {id}}));
  return jobs.empty() || !jobs.front().wall_time
             ? Result<Duration>(fail("the job has no time limit to change"))
             : *jobs.front().wall_time + (sign == '+' ? amount : -amount);
}

Status take_change(SetRequest& request, const std::string& key, const std::string& value) {
  const auto is = [&](std::string_view name, size_t least) {
    return abbreviates(key.substr(0, key.find_first_of("+-")), name, least);
  };
  QueueWishes& wishes = request.wishes;
  if (is("TimeLimit", 5) || is("Time", 4)) {
    request.options.limits.wall_time = TRY(new_time_limit(request.id, key, value));
  } else if (is("JobName", 4) || is("Name", 2)) {
    request.options.name = value;
  } else if (is("Partition", 2)) {
    wishes.queue = value;
  } else if (is("Account", 2)) {
    wishes.bank = value;
  } else if (is("MinMemoryNode", 10)) {
    request.options.limits.memory = TRY(parse_size(value));
  } else if (is("MinCPUsNode", 4)) {
    request.options.limits.slots = Cpus::whole(TRY(parse_whole(value)));
  } else if (is("Nice", 2)) {
    wishes.choice = TRY(parse_nice(value));
  } else if (is("ArrayTaskThrottle", 10)) {
    wishes.array_limit = value == "0" ? kUnlimitedCount : TRY(parse_whole(value));
  } else if (is("StartTime", 6) || is("EligibleTime", 2)) {
    wishes.begin = TRY(parse_date(value, Tense::kFuture));
  } else if (is("Deadline", 3) || is("EndTime", 2)) {
    request.options.limits.stop_at = TRY(parse_date(value, Tense::kFuture));
  } else if (is("Dependency", 3)) {
    wishes.replaces_after = true;
    return value != "0" && TRY(parse_dependencies(value, wishes.after))
               ? fail("singleton can only be asked for at submission")
               : Status();
  } else if (is("Comment", 3) || is("WCKey", 2)) {
    wishes.labels.push_back(fmt::format("{}={}", is("WCKey", 2) ? "wckey" : "comment", value));
  } else {
    return fail(
        "it cannot be changed; these can: TimeLimit, JobName, Partition, Account, MinMemoryNode, "
        "MinCPUsNode, Nice, ArrayTaskThrottle, StartTime, Deadline, Dependency, Comment and WCKey");
  }
  return {};
}

Result<int> update_jobs(const std::string& list, Words changes) {
  for (const JobId& id : TRY(jobs_named({&list, 1}))) {
    SetRequest request{id};
    for (const std::string& word : changes) {
      const auto change = key_and_value(word);
      if (const Status taken = take_change(request, change.first, change.second); !taken) {
        return fail("{}: {}", printable(change.first), taken.error().message);
      }
    }
    TRY(cli::Client().ask_for<JobReply>(request));
  }
  return 0;
}

Result<std::string> state_asked(Words changes) {
  std::string state;
  for (const std::string& word : changes) {
    const auto [key, value] = key_and_value(word);
    if (same_word(key, "Reason")) {
      remark("Reason has no effect: the event log has who made the change, and when");
    } else if (same_word(key, "State")) {
      state = value;
    } else {
      return fail("only State can be changed here; {} is in the settings", printable(key));
    }
  }
  return state;
}

Result<int> update_nodes(const std::string& list, const std::string& state) {
  const bool lifts = same_word(state, "resume") || same_word(state, "undrain") || same_word(state, "idle");
  if (!lifts && !same_word(state, "drain")) {
    return fail("a node's State can be DRAIN or RESUME; `bridle drain` can also end its jobs");
  }
  for (const std::string& node : TRY(parse_node_ranges(list))) {
    TRY(cli::Client().ask_for<JobList>(DrainRequest{.lift = lifts, .node = node}));
  }
  return 0;
}

Result<int> update_queue(const std::string& name, const std::string& state) {
  const bool is_stopped = same_word(state, "down") || same_word(state, "inactive");
  const bool is_closed = same_word(state, "drain") || same_word(state, "inactive");
  if (!is_stopped && !is_closed && !same_word(state, "up")) {
    return fail("a partition's State can be UP, DOWN, DRAIN or INACTIVE");
  }
  for (const QueueChange change : {is_stopped ? QueueChange::kStop : QueueChange::kStart,
                                   is_closed ? QueueChange::kClose : QueueChange::kOpen}) {
    TRY(cli::Client().ask_for<QueueList>(QueuesRequest{change, name}));
  }
  return 0;
}

Result<int> update(std::vector<std::string> words) {
  // Also "update job 12 …".
  if (words.size() > 1 && words.front().find('=') == std::string::npos) {
    words[1] = words.front() + "=" + words[1];
    words.erase(words.begin());
  }
  for (const std::string_view kind : {"JobId", "NodeName", "PartitionName"}) {
    const auto subject = std::ranges::find_if(
        words, [&](const std::string& word) { return abbreviates(key_and_value(word).first, kind, 3); });
    if (subject != words.end() && words.size() > 1) {
      const std::string name = key_and_value(*subject).second;
      words.erase(subject);
      return kind == "JobId"      ? update_jobs(name, words)
             : kind == "NodeName" ? update_nodes(name, TRY(state_asked(words)))
                                  : update_queue(name, TRY(state_asked(words)));
    }
  }
  return fail("update needs JobId, NodeName or PartitionName, and a change, as in JobId=12 TimeLimit=30");
}

Result<int> scontrol(const Given& given) {
  const std::string verb = given.operands.empty() ? "" : given.operands.front();
  const Words rest = Words(given.operands).subspan(verb.empty() ? 0 : 1);
  const auto is = [&](std::string_view name, size_t least) { return abbreviates(verb, name, least); };
  if (is("show", 3)) {
    return cli::print(TRY(show_entity(rest, given.has("--oneliner"))));
  }
  if (is("update", 2)) {
    return update({rest.begin(), rest.end()});
  }
  if (is("hold", 4) || is("uhold", 5) || is("release", 3)) {
    return act_on(TRY(jobs_named(rest)), HoldRequest{.release = is("release", 3)});
  }
  if (is("requeue", 3) || is("requeuehold", 11)) {
    return act_on(TRY(jobs_named(rest)),
                  RequeueRequest{
                      .token = TRY(cli::random_token()), .interrupts = true, .holds = is("requeuehold", 11)});
  }
  if (is("suspend", 2) || is("resume", 3)) {
    return act_on(TRY(jobs_named(rest)), is("resume", 3) ? JobAction(ResumeRequest{}) : SuspendRequest{});
  }
  if (is("ping", 3)) {
    const auto nodes = fetch_nodes();
    TRY(cli::print(fmt::format("Slurmctld(primary) at bridle is {}\n", nodes ? "UP" : "DOWN")));
    return nodes ? 0 : 1;
  }
  return fail(
      "it takes show, update, hold, release, requeue, requeuehold, suspend, resume or ping, and not {}",
      quote(verb));
}

}  // namespace

Program scontrol_program() {
  return {.name = "scontrol",
          .operands = "show|update|hold|release|requeue|requeuehold|suspend|resume|ping ...",
          .summary = "Show or change a job, a node or a queue",
          .options = {kScontrolOptions, cluster_options()},
          .action = scontrol};
}

}  // namespace bridle::compat::slurm
