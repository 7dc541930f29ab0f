// qstat and qselect.
#include <algorithm>
#include <array>
#include <map>

#include "common/text/json.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/client/output.h"
#include "tools/compat/dialects/pbs.h"
#include "tools/compat/pbs/pbs_text.h"
#include "tools/compat/pbs/programs.h"
#include "tools/compat/programs/jobs.h"

namespace bridle::compat::pbs {
namespace {

struct Listed {
  JobBrief job;
  JobRecord record;  // only where it is needed
};

// An array is one job, unless its tasks are asked for.
Result<std::vector<Listed>> listed_jobs(const JobFilter& filter, bool with_ended, bool with_tasks,
                                        bool with_records) {
  std::map<std::pair<uint64_t, int64_t>, Listed> found;
  const auto place_of = [](const JobId& id) {
    return std::pair(order_of(id).first, index_of(id).value_or(-1));
  };
  for (JobBrief& job : TRY(find_jobs(filter))) {
    found[place_of(job.id)].job = std::move(job);
  }
  for (JobRecord& record :
       with_ended || with_records
           ? TRY(find_records(filter, with_ended ? std::nullopt : std::optional(time_now())))
           : std::vector<JobRecord>()) {
    Listed& listed = found[place_of(record.id)];
    listed.job =
        listed.job.id.text.empty() || record.state == JobState::kEnded ? brief_of(record) : listed.job;
    listed.record = std::move(record);
  }
  std::vector<Listed> jobs;
  for (auto next = found.begin(); next != found.end(); ++next) {
    const JobBrief& job = next->second.job;
    const auto is_named = [&](const JobId& id) { return std::ranges::count(filter.ids, id) > 0; };
    const bool is_of_named_tasks = !filter.ids.empty() && !is_named(array_of(job.id));
    for (const int64_t index : job.array && (with_tasks || is_of_named_tasks) ? job.array->waiting.members()
                                                                              : std::vector<int64_t>()) {
      found[{next->first.first, index}].job = task_of(job, index);
    }
    for (const int64_t index : job.array&& with_ended && (with_tasks || is_of_named_tasks)
                                   ? job.array->withdrawn.members()
                                   : std::vector<int64_t>()) {
      JobBrief& task = found[{next->first.first, index}].job = task_of(job, index);
      task.state = JobState::kEnded;
      task.reason = EndReason::kCancelled;
      task.started_at.reset();
    }
    if (job.array ? !is_of_named_tasks : !index_of(job.id) || with_tasks || is_of_named_tasks) {
      jobs.push_back(next->second);
    }
  }
  return jobs;
}

std::string short_table(const std::vector<Listed>& jobs) {
  std::string text =
      "Job id            Name             User              Time Use S Queue\n----------------  "
      "---------------- ----------------  -------- - -----\n";
  for (const auto& [job, record] : jobs) {
    text += fmt::format("{:<17} {:<16.16} {:<16.16}  {:>8} {} {:<15}\n",
                        id_text(job.id, job.array.has_value()), printable(name_of(job)), printable(job.user),
                        is_placed(job) ? clock_text(job.cpu.value_or(Duration(0))) : "0", state_of(job),
                        queue_of(job));
  }
  return text;
}

std::string wide_table(const std::vector<Listed>& jobs, const Given& given) {
  std::string text = fmt::format(
      "\n{}:\n{:60}Req'd  Req'd   Elap\nJob ID          Username Queue    Jobname    SessID NDS TSK Memory "
      "Time  S Time\n"
      "--------------- -------- -------- ---------- ------ --- --- ------ ----- - -----\n",
      kServer, "");
  const auto minutes = [](std::optional<Duration> time) {
    return time ? clock_text(*time).substr(0, clock_text(*time).size() - 3) : "--";
  };
  const size_t room = given.has("-w") ? 30 : 0;
  for (const auto& [job, record] : jobs) {
    text +=
        fmt::format("{:<15} {:<8.{}} {:<8.{}} {:<10.{}} {:>6} {:>3} {:>3} {:>6} {:>5} {} {:>5}",
                    id_text(job.id, job.array.has_value()), printable(job.user), 8 + room, queue_of(job),
                    8 + room, printable(name_of(job)), 10 + room, "--", job.node_count, cpus_of(job),
                    job.memory ? fmt::format("{}mb", (job.memory->count >> 20) * job.node_count) : "--",
                    minutes(job.wall_time), state_of(job), minutes(is_placed(job) ? job.wall : std::nullopt));
    const auto attributes = given.has("-n") || given.has("-s") ? attributes_of(job, record)
                                                               : decltype(attributes_of(job, record))();
    for (const auto& [option, name] : {std::pair("-n", "exec_host"), {"-s", "comment"}}) {
      const auto found =
          std::ranges::find(attributes, name, [](const auto& attribute) { return attribute.first; });
      text += given.has(option) ? (given.has("-1") ? " " : "\n   ") +
                                      (found != attributes.end() ? printable(found->second) : "--")
                                : "";
    }
    text += '\n';
  }
  return text;
}

std::string in_full(const std::vector<Listed>& jobs) {
  std::string text;
  for (const auto& [job, record] : jobs) {
    text += fmt::format("Job Id: {}\n", id_text(job.id, job.array.has_value()));
    for (const auto& [name, value] : attributes_of(job, record)) {
      text += fmt::format("    {} = {}\n", name, printable(value));
    }
    text += '\n';
  }
  return text;
}

std::string as_json(const std::vector<Listed>& jobs) {
  Json all{{"timestamp", time_now().time_since_epoch() / std::chrono::seconds(1)}, {"pbs_server", kServer}};
  for (const auto& [job, record] : jobs) {
    Json& entry = all["Jobs"][id_text(job.id, job.array.has_value())];
    for (const auto& [name, value] : attributes_of(job, record)) {
      const size_t dot = name.find('.');
      const auto number = name == "Job_Name" ? std::nullopt : to_number<int64_t>(value);
      (dot == std::string::npos ? entry[name] : entry[name.substr(0, dot)][name.substr(dot + 1)]) =
          number ? Json(*number) : Json(printable(value));
    }
  }
  return all.dump(4) + "\n";
}

Result<std::string> queue_table(const Given& given) {
  const auto jobs = TRY(listed_jobs({}, false, false, false));
  const auto counts = [&](std::optional<std::string_view> queue) {
    const auto count = [&](std::string_view states) {
      return std::ranges::count_if(jobs, [&](const Listed& each) {
        return (!queue || queue_of(each.job) == queue) &&
               states.find(state_of(each.job)) != std::string_view::npos;
      });
    };
    return std::pair(count("QRBHWS"), fmt::format("{:>5} {:>5} {:>5} {:>5} {:>5} {:>5}", count("Q"),
                                                  count("RB"), count("H"), count("W"), 0, 0));
  };
  if (given.has("-B")) {
    const auto [total, by_state] = counts(std::nullopt);
    return fmt::format(
        "Server             Max   Tot   Que   Run   Hld   Wat   Trn   Ext Status\n---------------- ----- "
        "----- ----- ----- ----- ----- ----- ----- -----------\n{:<16} {:>5} {:>5} {} Active\n",
        kServer, 0, total, by_state);
  }
  std::string text =
      "Queue              Max   Tot Ena Str   Que   Run   Hld   Wat   Trn   Ext Type\n---------------- ----- "
      "----- --- --- ----- ----- ----- ----- ----- ----- ----\n";
  for (const QueueRecord& queue : TRY(fetch_queues({}))) {
    if (given.operands.empty() || std::ranges::count(given.operands, queue.name) > 0) {
      const auto [total, by_state] = counts(queue.name);
      text += fmt::format("{:<16} {:>5} {:>5} {:>3} {:>3} {} {}\n", queue.name, 0, total,
                          queue.closed ? "no" : "yes", queue.stopped ? "no" : "yes", by_state,
                          queue.route.empty() ? "Exec" : "Rout");
    }
  }
  return text;
}

std::vector<std::string> without_hosts(std::vector<std::string> names) {
  for (std::string& name : names) {
    name.resize(std::min(name.find('@'), name.size()));
  }
  std::erase(names, "");
  return names;
}

// Says which of the jobs that were named are not shown.
int status_for(const JobFilter& filter, const std::vector<Listed>& jobs, bool with_ended) {
  int status = 0;
  for (const JobId& id : filter.ids) {
    const auto found =
        std::ranges::find_if(jobs, [&](const Listed& each) { return array_of(each.job.id) == array_of(id); });
    if (found == jobs.end()) {
      remark("Unknown Job Id " + id_text(id, false));
      status = kUnknownJob;
    } else if (!with_ended && state_of(found->job) == 'F') {
      remark(id_text(id, found->job.array.has_value()) +
             " Job has finished, use -x or -H to obtain historical job information");
      status = kHasFinished;
    }
  }
  return status;
}

Result<int> qstat(const Given& given) {
  if (given.has("-Q") || given.has("-B")) {
    if (given.has("-f")) {
      remark("-f has no effect with -Q or -B; `bridle queues` has each queue's settings");
    }
    return cli::print(TRY(queue_table(given)));
  }
  if (const auto form = given.value("-F"); form && !same_word(*form, "json")) {
    return misused("-F takes only json");
  }
  JobFilter filter{.users = without_hosts(given.list("-u"))};
  for (const std::string& operand : without_hosts(given.operands)) {
    if (const auto id = parse_job_id(operand)) {
      filter.ids.push_back(*id);
    } else {
      filter.queues.push_back(operand);
    }
  }
  const bool with_ended = given.has("-x") || given.has("-H");
  std::vector<Listed> jobs =
      TRY(listed_jobs(filter, with_ended, given.has("-t"), given.has("-f") || given.has("-s")));
  const int status = status_for(filter, jobs, with_ended);
  const std::string_view states = given.has("-H")   ? "FX"
                                  : given.has("-r") ? "RSB"
                                  : given.has("-i") ? "QHW"
                                  : with_ended      ? "QHWRSBXF"
                                                    : "QHWRSBX";
  std::erase_if(jobs, [&](const Listed& each) {
    return states.find(state_of(each.job)) == std::string_view::npos ||
           (given.has("-J") && !each.job.array && !index_of(each.job.id));
  });
  const bool is_wide = std::ranges::any_of(std::array{"-a", "-u", "-n", "-s", "-r", "-i", "-H"},
                                           [&](const char* option) { return given.has(option); });
  TRY(cli::print(given.has("-F")   ? as_json(jobs)
                 : jobs.empty()    ? ""
                 : given.has("-f") ? in_full(jobs)
                 : is_wide         ? wide_table(jobs, given)
                                   : short_table(jobs)));
  return status;
}

Result<int> qselect(const Given& given) {
  const JobFilter filter{.users = without_hosts(given.list("-u")),
                         .names = given.list("-N"),
                         .queues = without_hosts(given.list("-q")),
                         .banks = given.list("-A")};
  const bool with_ended = given.has("-x") || given.has("-H");
  const std::string states = given.value("-s").value_or(given.has("-H") ? "FX" : "QHWRSBXF");
  std::string text;
  for (const Listed& each : TRY(listed_jobs(filter, with_ended, given.has("-T"), false))) {
    if (states.find(state_of(each.job)) != std::string::npos &&
        (!given.has("-J") || each.job.array || index_of(each.job.id))) {
      text += id_text(each.job.id, each.job.array.has_value()) + "\n";
    }
  }
  return cli::print(text);
}

constexpr auto kQstatOptions = std::to_array<OptionRow>({
    {"-f", "", "Each job's attributes"},
    {"-F", "json", "Those as JSON"},
    {"-a", "", "With what each job asked for"},
    {"-u", "USERS", "Likewise, and only theirs"},
    {"-r", "", "Likewise, and only those that run"},
    {"-i", "", "Likewise, and only those that wait"},
    {"-n", "", "Likewise, and with their nodes"},
    {"-s", "", "Likewise, and with why they wait"},
    {"-1", "", "Those on the job's own line"},
    {"-w", "", "Names are not cut short"},
    {"-x", "", "Ended jobs too"},
    {"-H", "", "Only those"},
    {"-t", "", "Each task of an array too"},
    {"-J", "", "Only arrays"},
    {"-Q -q", "", "The queues"},
    {"-B", "", "The server"},
    accepted("-E -G -M -p -T", "", "the table has its usual columns and units"),
});

constexpr auto kQselectOptions = std::to_array<OptionRow>({
    {"-u", "USERS", "Only theirs"},
    {"-s", "STATES", "Only those in these states, as in QR"},
    {"-N", "NAME", "Only those of that name"},
    {"-q", "QUEUE", "Only those in that queue"},
    {"-A -P", "ACCOUNT", "Only those of that bank"},
    {"-x", "", "Ended jobs too"},
    {"-H", "", "Only those"},
    {"-T", "", "Each task of an array too"},
    {"-J", "", "Only arrays"},
    refused("-a -c -h -l -p -r -t", "TEST", "filter what `qstat -f -F json` prints"),
});

}  // namespace

Program qstat_program() {
  return {.name = "qstat",
          .operands = "[ID... | QUEUE...]",
          .summary = "List jobs or queues",
          .options = {kQstatOptions},
          .action = qstat,
          .misuse_status = 2};
}

Program qselect_program() {
  return {.name = "qselect",
          .summary = "Print the ids of the jobs that match",
          .options = {kQselectOptions},
          .action = qselect,
          .misuse_status = 2};
}

}  // namespace bridle::compat::pbs
