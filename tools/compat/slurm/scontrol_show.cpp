#include "tools/compat/slurm/scontrol_show.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "common/text/file_patterns.h"
#include "common/text/node_ranges.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/compat/dialects/environments.h"
#include "tools/compat/slurm/selection.h"
#include "tools/compat/slurm/slurm_text.h"

namespace bridle::compat::slurm {
namespace {

// The lines of one job, node or queue.
using Entry = std::vector<std::string>;

std::string upper_case(std::string_view word) {
  std::string upper(word);
  std::ranges::transform(upper, upper.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return upper;
}

std::string joined_or(const std::vector<std::string>& items, const char* otherwise) {
  return items.empty() ? otherwise : fmt::format("{}", fmt::join(items, ","));
}

std::string limit_text(std::optional<Duration> limit, const char* otherwise) {
  return limit && limit != Duration::max() ? full_clock(*limit) : otherwise;
}

Entry job_entry(const JobBrief& job, const JobRecord& record) {
  const auto label = [&](const char* name) { return label_of(job, name).value_or("(null)"); };
  const auto [group, gid] = group_of_user(job.uid);
  const std::string array = job.array || index_of(job.id) ? fmt::format(" ArrayJobId={} ArrayTaskId={}",
                                                                        number_of(job.id), indexes_text(job))
                                                          : "";
  const std::string per_task = label_of(job, "cpus-per-task").value_or("1");
  Entry entry{fmt::format("JobId={}{} JobName={}", serial_of(job.id), array, name_of(job)),
              fmt::format("UserId={}({}) GroupId={}({})", job.user, job.uid, group, gid),
              fmt::format("Priority={:.0f} Nice=0 Account={} QOS={}", job.priority.value_or(0) * 1e6,
                          job.bank.value_or("(null)"), label_of(job, "qos").value_or("normal")),
              fmt::format("JobState={} Reason={} Dependency={}", state_of(job).name, reason_of(job),
                          dependency_text(job)),
              fmt::format("Requeue={:d} Restarts={} BatchFlag={:d} Reboot=0 ExitCode={}",
                          record.sharing.outlasts_its_node(record.image.has_value()), record.restarts,
                          record.output || record.redacted, exit_text(job)),
              fmt::format("RunTime={} TimeLimit={} TimeMin=N/A", full_clock(elapsed_of(job)),
                          limit_text(job.wall_time, "UNLIMITED")),
              fmt::format("SubmitTime={0} EligibleTime={0}", date_text(job.submitted_at, "")),
              fmt::format("StartTime={} EndTime={} Deadline={}", date_text(start_of(job), "Unknown"),
                          date_text(end_of(job), "Unknown"), date_text(record.limits.stop_at, "N/A")),
              fmt::format("Partition={}", queue_of(job)),
              fmt::format("ReqNodeList={} ExcNodeList={}", label("nodelist"), label("exclude")),
              fmt::format("NodeList={}", is_placed(job) ? nodes_text(job) : "(null)")};
  if (is_placed(job) && !job.nodes.empty()) {
    entry.push_back("BatchHost=" + job.nodes.front());
  }
  entry.insert(entry.end(),
               {fmt::format("NumNodes={} NumCPUs={} NumTasks={} CPUs/Task={}", job.node_count, cpus_of(job),
                            tasks_of(job), per_task),
                "TRES=" + tres_text(job),
                fmt::format("MinCPUsNode={} MinMemoryNode={} MinTmpDiskNode=0", per_task,
                            size_text(job.memory.value_or(Bytes()))),
                "Features=" + label("constraint"),
                "Command=" + (job.program == "stdin" ? "(null)" : job.program.value_or("(null)")),
                "WorkDir=" + job.directory.value_or("(null)")});
  for (const auto& [name, key] :
       {std::pair("comment", "Comment"), {"wckey", "WCKey"}, {"reservation", "Reservation"}}) {
    entry.insert(entry.end(), label_of(job, name) ? 1 : 0, fmt::format("{}={}", key, label(name)));
  }
  if (record.output) {
    // An array's record has its patterns, which Slurm shows for a task with no index.
    const auto file = [&](const std::string& path) {
      JobSpec spec = record;
      spec.id = job.id;
      return record.array ? expand_patterns(path, spec, "%N") : path;
    };
    entry.insert(entry.end(),
                 {"StdErr=" + file(record.error.value_or(*record.output)),
                  "StdIn=" + label_of(job, "input").value_or("/dev/null"), "StdOut=" + file(*record.output)});
  }
  entry.insert(entry.end(), job.gpus > 0 ? 1 : 0, "TresPerNode=gres:" + gres_text(job.gpus.value_or(0), ""));
  return entry;
}

Result<std::vector<Entry>> job_entries(std::span<const std::string> ids) {
  const JobFilter filter{.ids = TRY(parse_job_ids(ids))};
  std::map<JobId, JobBrief> live;
  for (JobBrief& job : TRY(find_jobs(filter))) {
    live[job.id] = std::move(job);
  }
  std::vector<Entry> entries;
  for (const JobRecord& record : TRY(find_records(filter, time_now() - kRecentEnd))) {
    const auto known = live.find(record.id);
    JobBrief job = known != live.end() && record.state != JobState::kEnded ? known->second : brief_of(record);
    if (job.array && job.array->waiting.empty()) {
      job.array->waiting = job.array->withdrawn;
      std::tie(job.state, job.reason) = std::pair(JobState::kEnded, EndReason::kCancelled);
    }
    if (job.array && job.array->waiting.size() == 1 && std::ranges::count(filter.ids, job.id) == 0) {
      job = task_of(job, *job.array->waiting.next());
    }
    if (!job.array || !job.array->waiting.empty()) {
      entries.push_back(job_entry(job, record));
    }
  }
  return entries.empty() && !ids.empty()
             ? Result<std::vector<Entry>>(
                   fail("Invalid job id specified: there is no job {}", printable(ids.front())))
             : entries;
}

Entry node_entry(const NodeRecord& node, const std::vector<QueueRecord>& queues) {
  std::vector<std::string> own;
  for (const QueueRecord& queue : queues) {
    own.insert(own.end(), std::ranges::count(queue.nodes, node.name), queue.name);
  }
  const int64_t cpus = node.cpus.milli / 1000;
  const int64_t busy = cpus - node.free_cpus.milli / 1000;
  const std::string state = node.state == NodeState::kDown
                                ? "DOWN+NOT_RESPONDING"
                                : fmt::format("{}{}",
                                              busy == 0      ? "IDLE"
                                              : busy == cpus ? "ALLOCATED"
                                                             : "MIXED",
                                              node.state == NodeState::kUp ? "" : "+DRAIN");
  Entry entry{fmt::format("NodeName={} CoresPerSocket=1", node.name),
              fmt::format("CPUAlloc={0} CPUEfctv={1} CPUTot={1} CPULoad=N/A", busy, cpus),
              "AvailableFeatures=" + joined_or(node.features, "(null)"),
              "ActiveFeatures=" + joined_or(node.features, "(null)"),
              "Gres=" + gres_text(node.gpus, "(null)"),
              fmt::format("NodeAddr={0} NodeHostName={0}", node.name),
              fmt::format("RealMemory={} AllocMem={} FreeMem=N/A Sockets={} Boards=1",
                          node.memory.count >> 20, node.held_memory.count >> 20, cpus),
              fmt::format("State={} ThreadsPerCore=1", state),
              "Partitions=" + joined_or(own, ""),
              fmt::format("CfgTRES=cpu={},mem={}M{}", cpus, node.memory.count >> 20,
                          node.gpus > 0 ? fmt::format(",gres/gpu={}", node.gpus) : ""),
              busy > 0 ? fmt::format("AllocTRES=cpu={}", busy) : "AllocTRES="};
  entry.insert(entry.end(), node.problem ? 1 : 0, "Reason=" + node.problem.value_or(""));
  return entry;
}

Entry queue_entry(const QueueRecord& queue, const std::vector<NodeRecord>& nodes) {
  const auto setting = [&](std::string_view key, const char* otherwise) {
    const auto found = std::ranges::find(queue.settings, key, &Fact::name);
    return found != queue.settings.end() ? found->text.value_or("") : otherwise;
  };
  const auto megabytes = [](std::optional<Bytes> size) {
    return size && size != Bytes::max() ? std::to_string(size->count >> 20) : "UNLIMITED";
  };
  int64_t cpus = 0;
  Bytes memory;
  for (const NodeRecord& node : nodes) {
    if (std::ranges::count(queue.nodes, node.name) > 0) {
      cpus += node.cpus.milli / 1000;
      memory = memory + node.memory;
    }
  }
  return {"PartitionName=" + queue.name,
          fmt::format("AllowGroups={} AllowAccounts=ALL AllowQos=ALL", setting("groups", "ALL")),
          fmt::format("AllocNodes=ALL Default={} QoS=N/A", queue.is_default ? "YES" : "NO"),
          "DefaultTime=" + limit_text(queue.defaults.wall_time, "NONE"),
          fmt::format("MaxNodes={} MaxTime={} MinNodes={} MaxCPUsPerNode=UNLIMITED",
                      setting("max_nodes", "UNLIMITED"), limit_text(queue.ceilings.wall_time, "UNLIMITED"),
                      setting("min_nodes", "0")),
          "Nodes=" + format_node_ranges(queue.nodes),
          fmt::format("State={} TotalCPUs={} TotalNodes={}", upper_case(availability_of(queue)), cpus,
                      queue.nodes.size()),
          fmt::format("DefMemPerNode={} MaxMemPerNode={}", megabytes(queue.defaults.memory),
                      megabytes(queue.ceilings.memory)),
          fmt::format("TRES=cpu={},mem={}M,node={}", cpus, memory.count >> 20, queue.nodes.size())};
}

Result<std::vector<Entry>> site_entries(bool of_nodes, const std::string& list) {
  const std::vector<NodeRecord> nodes = TRY(fetch_nodes());
  const std::vector<QueueRecord> queues = TRY(fetch_queues(nodes));
  const auto named = TRY(parse_node_ranges(list));
  const auto is_named = [&](const std::string& name) {
    return named.empty() || std::ranges::count(named, name) > 0;
  };
  std::vector<Entry> entries;
  for (size_t index = 0; index < (of_nodes ? nodes.size() : queues.size()); ++index) {
    if (is_named(of_nodes ? nodes[index].name : queues[index].name)) {
      entries.push_back(of_nodes ? node_entry(nodes[index], queues) : queue_entry(queues[index], nodes));
    }
  }
  return entries.size() < named.size()
             ? Result<std::vector<Entry>>(
                   fail("{} {} not found", of_nodes ? "Node" : "Partition", printable(list)))
             : entries;
}

Result<std::vector<Entry>> reservation_entries(const std::string& name) {
  cli::Client client;
  std::vector<Entry> entries;
  for (const Reservation& each : TRY(cli::query<ReservationList>(client, ReserveRequest{})).reservations) {
    if (name.empty() || name == each.name) {
      entries.push_back(
          {fmt::format("ReservationName={} StartTime={} EndTime={} Duration={}", each.name,
                       date_text(each.start, ""), date_text(each.start + each.length, ""),
                       full_clock(each.length)),
           fmt::format("Nodes={} NodeCnt={}", format_node_ranges(each.nodes), each.nodes.size()),
           fmt::format("Users={} Accounts={} State={}", joined_or(each.users, "(null)"),
                       joined_or(each.banks, "(null)"), each.start <= time_now() ? "ACTIVE" : "INACTIVE")});
    }
  }
  return entries;
}

// The settings that tools ask about, as far as Bridle behaves so.
std::string configuration() {
  std::string text = fmt::format("Configuration data as of {}\n", date_text(time_now(), ""));
  for (const auto& [name, value] :
       {std::pair<const char*, std::string>("AccountingStorageEnforce", "associations,limits"),
        {"AccountingStorageType", "accounting_storage/slurmdbd"},
        {"ClusterName", "bridle"},
        {"DependencyParameters", "kill_invalid_depend"},
        {"EnforcePartLimits", "ALL"},
        {"JobFileAppend", "0"},
        {"JobRequeue", "1"},
        {"MaxArraySize", std::to_string(kHighestIndex + 1)},
        {"MinJobAge", fmt::format("{} sec", kRecentEnd / std::chrono::seconds(1))},
        {"MpiDefault", "pmix"},
        {"PrivateData", "none"},
        {"ProctrackType", "proctrack/cgroup"},
        {"SchedulerType", "sched/backfill"},
        {"SelectType", "select/cons_tres"},
        {"SLURM_VERSION", std::string(kVersionFollowed)}}) {
    text += fmt::format("{:<23} = {}\n", name, value);
  }
  return text;
}

Result<std::string> host_lists(std::string_view kind, std::string list) {
  const char* own = std::getenv("SLURM_JOB_NODELIST");
  list = list.starts_with('/') ? TRY(read_file(list)) : list.empty() && own != nullptr ? own : list;
  std::vector<std::string> nodes = TRY(parse_node_ranges(list));
  if (nodes.empty()) {
    return fail("it needs a list of hosts, here or in SLURM_JOB_NODELIST");
  }
  if (same_word(kind, "hostlistsorted")) {
    std::ranges::sort(nodes, [](const std::string& one, const std::string& other) {
      return strverscmp(one.c_str(), other.c_str()) < 0;
    });
  }
  return abbreviates(kind, "hostnames", 5) ? fmt::format("{}\n", fmt::join(nodes, "\n"))
                                           : format_node_ranges(nodes) + "\n";
}

}  // namespace

bool abbreviates(std::string_view word, std::string_view whole, size_t least) {
  return word.size() >= least && same_word(word, whole.substr(0, word.size()));
}

Result<std::string> show_entity(std::span<const std::string> words, bool on_one_line) {
  const std::string first = words.empty() ? "" : words.front();
  const std::string kind = first.substr(0, first.find('='));
  const std::string name =
      words.size() > 1 ? words[1] : first.substr(std::min(kind.size() + 1, first.size()));
  const bool of_jobs = abbreviates(kind, "jobs", 1) || same_word(kind, "jobid");
  const bool of_nodes = abbreviates(kind, "nodes", 1) || same_word(kind, "nodename");
  const bool of_reservations = abbreviates(kind, "reservations", 3);
  if (abbreviates(kind, "config", 1)) {
    return configuration();
  }
  if (abbreviates(kind, "hostnames", 5) || abbreviates(kind, "hostlistsorted", 5)) {
    return host_lists(kind, name);
  }
  if (!of_jobs && !of_nodes && !of_reservations && !abbreviates(kind, "partitions", 1) &&
      !same_word(kind, "partitionname")) {
    return fail("show takes job, node, partition, reservation, config, hostnames or hostlist, and not {}",
                quote(kind));
  }
  std::string text;
  for (Entry& entry : TRY(of_jobs           ? job_entries({&name, name.empty() ? 0U : 1U})
                          : of_reservations ? reservation_entries(name)
                                            : site_entries(of_nodes, name))) {
    std::ranges::transform(entry, entry.begin(), printable);
    text += fmt::format("{}\n{}", fmt::join(entry, on_one_line ? " " : "\n   "), on_one_line ? "" : "\n");
  }
  return text.empty() ? fmt::format("No {} in the system\n", of_jobs           ? "jobs"
                                                             : of_reservations ? "reservations"
                                                                               : "nodes")
                      : text;
}

}  // namespace bridle::compat::slurm
