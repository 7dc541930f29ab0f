#include "agent/core/job_table.h"

#include "common/sqlite/job_store.h"

namespace bridle::agent {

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
  by_number_.erase(job_number(job.record.id).value_or(0));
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

JobTable::Share JobTable::share_of(uid_t user) const {
  const auto found = shares_.find(user);
  return found == shares_.end() ? Share() : found->second;
}

}  // namespace bridle::agent
