#include "tools/compat/programs/jobs.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "common/text/array_text.h"
#include "common/util/files.h"
#include "tools/client/briefs.h"

namespace bridle::compat {
namespace {

bool lets_through(const std::vector<std::string>& wanted, std::string_view value) {
  return wanted.empty() || std::ranges::count(wanted, value) > 0;
}

bool is_named(const std::vector<JobId>& ids, JobBrief& job) {
  const JobId whole = array_of(job.id);
  std::string tasks;
  for (const JobId& id : ids) {
    if (id == whole || id == job.id) {
      return true;
    }
    tasks += array_of(id) == whole ? "," + id.text.substr(whole.text.size() + 1) : "";
  }
  const IndexSet indexes = tasks.empty() ? IndexSet() : parse_indexes(tasks.substr(1)).value_or(IndexSet());
  if (!job.array) {
    return indexes.contains(index_of(job.id).value_or(-1));
  }
  for (IndexSet* set : {&job.array->tasks, &job.array->waiting, &job.array->withdrawn}) {
    *set = intersection(*set, indexes);
  }
  return !job.array->tasks.empty();
}

std::optional<std::string> sole_user(const JobFilter& filter) {
  return filter.users.size() == 1 ? std::optional(filter.users.front()) : std::nullopt;
}

Status add_listed(cli::Client& client, ListRequest request, std::vector<JobRecord>& records) {
  request.all = request.cluster = true;
  do {
    JobList page = TRY(cli::query<JobList>(client, request));
    TRY(page.unpack());
    std::ranges::move(page.records, std::back_inserter(records));
    request.after = page.next_after;
  } while (request.after);
  return {};
}

}  // namespace

bool JobFilter::admits(JobBrief& job) const {
  const auto is_wanted = [&](const std::string& node) { return lets_through(nodes, node); };
  return (lets_through(users, job.user) || lets_through(users, std::to_string(job.uid))) &&
         (names.empty() || lets_through(names, name_of(job))) &&
         (queues.empty() || lets_through(queues, queue_of(job))) &&
         (banks.empty() || lets_through(banks, job.bank.value_or(""))) &&
         (nodes.empty() || (is_placed(job) && std::ranges::any_of(job.nodes, is_wanted))) &&
         (ids.empty() || is_named(ids, job));
}

Result<std::vector<JobId>> parse_job_ids(std::span<const std::string> lists) {
  std::vector<JobId> ids;
  for (const std::string& list : lists) {
    std::string id;
    // A comma within brackets is part of a range.
    for (const std::string_view piece : split(list, ", \n")) {
      id += piece;
      if (std::ranges::count(id, '[') > std::ranges::count(id, ']') &&
          piece.end() != std::string_view(list).end()) {
        id += ',';
      } else {
        ids.push_back(TRY(parse_job_id(std::exchange(id, ""))));
      }
    }
  }
  return ids;
}

Result<std::vector<JobBrief>> find_jobs(const JobFilter& filter) {
  BriefsRequest request{.user = sole_user(filter)};
  for (const JobId& id : filter.ids) {
    request.jobs.push_back(array_of(id));
    request.jobs.insert(request.jobs.end(), index_of(id) ? 1 : 0, id);
  }
  cli::Client client;
  std::vector<JobBrief> jobs = TRY(cli::fetch_briefs(client, request));
  std::erase_if(jobs, [&](JobBrief& job) { return !filter.admits(job); });
  return jobs;
}

Result<std::vector<JobRecord>> find_records(const JobFilter& filter, std::optional<Time> since) {
  cli::Client client;
  std::vector<JobRecord> records;
  if (filter.ids.empty()) {
    TRY(add_listed(client, {.user = sole_user(filter), .since = since, .with_tasks = true}, records));
  } else {
    for (const JobBrief& job : TRY(find_jobs({.ids = filter.ids}))) {
      if (!index_of(job.id)) {
        TRY(add_listed(client, {.only = job.id}, records));
        TRY(job.array ? add_listed(client, {.array = job.id}, records) : Status());
      }
    }
  }
  std::erase_if(records, [&](JobRecord& record) {
    JobBrief job = brief_of(record);
    const bool is_wanted = filter.admits(job);
    record.array = std::move(job.array);
    return !is_wanted;
  });
  // An array stands for the tasks that come last.
  std::ranges::sort(records, {}, [](const JobRecord& record) { return order_of(record.id); });
  return records;
}

std::pair<uint64_t, int64_t> order_of(const JobId& id) {
  const std::string_view text = std::string_view(id.text).substr(kClusterPrefix.size());
  const size_t end = text.find('_');
  return {
      to_number(text.substr(0, end)).value_or(0),
      end == std::string_view::npos ? kUnlimitedCount : to_number<int64_t>(text.substr(end + 1)).value_or(0)};
}

JobBrief task_of(const JobBrief& array, int64_t index) {
  JobBrief task = array;
  task.id = task_id(array.id, index);
  task.array.reset();
  return task;
}

std::string name_of(const JobBrief& job) {
  const std::string program = job.program.value_or("(hidden)");
  return job.name.value_or(program.substr(program.rfind('/') + 1));
}

std::string queue_of(const JobBrief& job) { return job.queue.value_or(std::string(kOnlyQueue)); }

std::optional<std::string> label_of(const JobBrief& job, std::string_view name) {
  const auto value = value_in(job.labels, name);
  return value ? std::optional(std::string(*value)) : std::nullopt;
}

int64_t cpus_of(const JobBrief& job) { return (job.slots.milli + 999) / 1000 * job.node_count; }

bool is_placed(const JobBrief& job) {
  return !job.array && (job.state == JobState::kRunning || job.state == JobState::kSuspended ||
                        (job.state == JobState::kEnded && job.started_at));
}

Result<int> act_on(std::span<const JobId> ids, const JobAction& action) {
  std::vector<std::string> texts(ids.size());
  std::ranges::transform(ids, texts.begin(), &JobId::text);
  return cli::status_of(TRY(cli::act_on_jobs(texts, action)));
}

Result<std::vector<QueueRecord>> fetch_queues(const std::vector<NodeRecord>& nodes) {
  cli::Client client;
  std::vector<QueueRecord> queues = TRY(cli::query<QueueList>(client, QueuesRequest{})).queues;
  if (queues.empty()) {
    queues.push_back({.name = std::string(kOnlyQueue), .is_default = true});
  }
  for (QueueRecord& queue : queues) {
    const std::vector<std::string> named = std::exchange(queue.nodes, {});
    for (const NodeRecord& node : nodes) {
      queue.nodes.insert(queue.nodes.end(),
                         named.empty() || std::ranges::binary_search(named, node.name) ? 1 : 0, node.name);
    }
  }
  return queues;
}

Result<std::vector<NodeRecord>> fetch_nodes() {
  cli::Client client;
  std::vector<NodeRecord> nodes = TRY(cli::query<NodeList>(client, NodesRequest{})).nodes;
  std::erase_if(nodes, [](const NodeRecord& node) { return node.cpus == Cpus(); });
  std::ranges::sort(nodes, [](const NodeRecord& one, const NodeRecord& other) {
    return strverscmp(one.name.c_str(), other.name.c_str()) < 0;
  });
  return nodes;
}

}  // namespace bridle::compat
