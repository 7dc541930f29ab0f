#include "agent/core/job_table.h"

#include <algorithm>
#include <bit>

#include "common/store/job_rows.h"

namespace bridle::agent {
namespace {

JobTable::Kind kind_of(const Job& job) {
  const Limits& limits = job.record.limits;
  const Sharing& sharing = job.record.sharing;
  const int64_t manner = 8 * static_cast<int>(sharing.rank()) + (sharing.is_gang() ? 4 : 0) +
                         (job.runtime.desired ? 2 : 0) + (job.runtime.displaced ? 1 : 0);
  return {job.record.uid,
          manner,
          limits.slots.value_or(Cpus{0}).milli,
          static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(limits.memory.value_or(Bytes{0}).count))),
          limits.gpus.value_or(0),
          static_cast<int64_t>(std::hash<std::string>()(fmt::format("{}", limits.devices)))};
}

bool holds_descriptors(const Job& job) {
  const auto is_open = [](const OpenNamespace& space) { return static_cast<bool>(space.fd); };
  return !is_detached(job) || (job.namespaces && std::ranges::any_of(*job.namespaces, is_open)) ||
         (job.callers_programs && !job.callers_programs->empty());
}

}  // namespace

int64_t text_bytes(const Job& job) {
  size_t bytes = 0;
  for (const auto* words : {&job.record.command, &job.runtime.origin.environment}) {
    for (const auto& word : *words) {
      bytes += sizeof(std::string) + word.size();
    }
  }
  return static_cast<int64_t>(bytes);
}

void JobTable::add(const JobPtr& job) {
  by_number_[job_number(job->record.id).value_or(0)] = job;
  by_cgroup_[job->runtime.position.unified] = job;
  Share& share = shares_[job->record.uid];
  if (++share.jobs == 1) {
    end_turn(job->record.uid);
  }
  share.text_bytes += text_bytes(*job);
  if (const JobPtr parent = parent_of(*job)) {
    parent->nested.insert(job->record.id);
  }
  refile(*job);
}

void JobTable::unfile(int64_t number) {
  unqueued_.erase(number);
  weightless_.erase(number);
  if (const auto kind = kinds_.extract(number)) {
    const auto line = lines_.find(kind.mapped());
    line->second.erase(number);
    if (line->second.empty()) {
      lines_.erase(line);
    }
  }
}

void JobTable::refile(const Job& job) {
  const auto found = by_number_.find(job_number(job.record.id).value_or(0));
  const bool is_queued = job.phase() == Phase::kQueued;
  if (found == by_number_.end() || (!is_queued && unqueued_.contains(found->first))) {
    return;
  }
  unfile(found->first);
  (is_queued ? lines_[kinds_[found->first] = kind_of(job)] : unqueued_).insert(*found);
  if (is_queued && !holds_descriptors(job)) {
    weightless_.insert(found->first);
  }
}

void JobTable::remove(const Job& job) {
  if (const JobPtr parent = parent_of(job)) {
    parent->nested.erase(job.record.id);
  }
  Share& share = shares_[job.record.uid];
  share.text_bytes -= text_bytes(job);
  if (--share.jobs == 0) {
    shares_.erase(job.record.uid);
  }
  by_cgroup_.erase(job.runtime.position.unified);
  const int64_t number = job_number(job.record.id).value_or(0);
  unfile(number);
  by_number_.erase(number);
}

void JobTable::move(const JobPtr& job, cgroup::Position position) {
  by_cgroup_.erase(job->runtime.position.unified);
  job->runtime.position = std::move(position);
  by_cgroup_[job->runtime.position.unified] = job;
}

JobPtr JobTable::find(const JobId& id) const {
  const auto found = by_number_.find(job_number(id).value_or(0));
  return found == by_number_.end() ? nullptr : found->second;
}

std::vector<JobPtr> JobTable::nested_in(const Job& job) const {
  std::vector<JobPtr> jobs;
  jobs.reserve(job.nested.size());
  for (const auto& id : job.nested) {
    jobs.push_back(find(id));
  }
  return jobs;
}

std::vector<JobPtr> JobTable::family_of(const JobPtr& job) const {
  std::vector<JobPtr> family = {job};
  for (size_t next = 0; next < family.size(); ++next) {
    const auto nested = nested_in(*family[next]);
    family.insert(family.end(), nested.begin(), nested.end());
  }
  return family;
}

JobPtr JobTable::holding(std::string path) const {
  for (; !path.empty(); path = cgroup::parent_path(path)) {
    if (const auto found = by_cgroup_.find(path); found != by_cgroup_.end()) {
      return found->second;
    }
  }
  return nullptr;
}

std::vector<JobPtr> JobTable::all(int64_t after_number) const {
  std::vector<JobPtr> jobs;
  for (auto entry = by_number_.upper_bound(after_number); entry != by_number_.end(); ++entry) {
    jobs.push_back(entry->second);
  }
  return jobs;
}

std::vector<JobPtr> JobTable::unqueued() const {
  std::vector<JobPtr> jobs;
  jobs.reserve(unqueued_.size());
  for (const auto& [number, job] : unqueued_) {
    jobs.push_back(job);
  }
  return jobs;
}

JobTable::Share JobTable::share_of(uid_t user) const {
  const auto found = shares_.find(user);
  return found == shares_.end() ? Share() : found->second;
}

}  // namespace bridle::agent
