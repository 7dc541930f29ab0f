#include "agent/guards/login_survey.h"

#include <algorithm>

#include "agent/core/users.h"
#include "common/util/files.h"

namespace bridle::agent {
namespace {

constexpr auto kAccountLifetime = std::chrono::minutes(10);

Rates rates_between(const Expense& before, const Expense& now, Duration period) {
  return {std::max(to_seconds(now.cpu - before.cpu), 0.0) / to_seconds(period),
          std::max(static_cast<double>((now.io - before.io).count), 0.0) / to_seconds(period)};
}

const ProcessExpense* same_process(const UserExpense& user, pid_t pid, const ProcessExpense& process) {
  const auto found = user.processes.find(pid);
  return found != user.processes.end() && found->second.start_ticks == process.start_ticks ? &found->second
                                                                                           : nullptr;
}

// A parent takes over all that a child ever spent. This is the part that earlier looks have seen already.
std::map<pid_t, Expense> seen_before_reaping(const UserExpense& before, const UserExpense& now) {
  std::map<pid_t, Expense> by_parent;
  for (const auto& [pid, process] : before.processes) {
    if (same_process(now, pid, process) == nullptr) {
      Expense& sum = by_parent[process.parent];
      sum.cpu += process.own.cpu + process.reaped_children.cpu;
      sum.io = sum.io + process.own.io + process.reaped_children.io;
    }
  }
  return by_parent;
}

// Resident sizes count a page once for each process that shares it. This shares it out, at a higher cost.
void share_out_memory(LoginUse& use) {
  use.memory = {};
  for (LoginProcess& process : use.processes) {
    const std::string sums = read_file(fmt::format("/proc/{}/smaps_rollup", process.pid)).value_or("");
    if (const auto anonymous = keyed_number(sums, "Pss_Anon:")) {
      process.memory.count =
          static_cast<int64_t>((*anonymous + keyed_number(sums, "Pss_Shmem:").value_or(0)) << 10);
    }
    use.memory = use.memory + process.memory;
  }
}

}  // namespace

LoginUse LoginSurvey::use_between(const UserExpense& before, const UserExpense& now, Duration period) {
  LoginUse use{.period = period, .rates = rates_between(before.total, now.total, period)};
  std::map<pid_t, Expense> seen = seen_before_reaping(before, now);
  for (const auto& [pid, process] : now.processes) {
    const ProcessKey key(pid, process.start_ticks);
    const ProcessExpense* known = same_process(before, pid, process);
    const Rates own = rates_between(known != nullptr ? known->own : Expense(), process.own, period);
    const Expense reaped = known != nullptr ? known->reaped_children : Expense();
    const Rates brief = rates_between({reaped.cpu + seen[pid].cpu, reaped.io + seen[pid].io},
                                      process.reaped_children, period);
    // Only what goes on for two periods, so that a shell does not answer for one command that it waited for.
    const auto earlier = brief_before_.find(key);
    const Rates lasting = earlier == brief_before_.end()
                              ? Rates()
                              : Rates{std::min(brief.cpus, earlier->second.cpus),
                                      std::min(brief.io_bytes, earlier->second.io_bytes)};
    if (brief.cpus > 0 || brief.io_bytes > 0) {
      brief_now_[key] = brief;
    }
    if (written_off_.contains(key)) {
      still_written_off_.insert(key);
      use.rates = {std::max(use.rates.cpus - own.cpus - brief.cpus, 0.0),
                   std::max(use.rates.io_bytes - own.io_bytes - brief.io_bytes, 0.0)};
      continue;
    }
    use.memory = use.memory + process.memory;
    use.processes.push_back(
        {pid, process.start_ticks, process.name, process.own.cpu, process.memory, own, lasting});
  }
  if (use.memory >
      std::min(settings_.memory.value_or(Bytes::max()), settings_.memory_max.value_or(Bytes::max()))) {
    share_out_memory(use);
  }
  return use;
}

LoginSubject LoginSurvey::describe_user(uid_t uid) {
  if (!accounts_.contains(uid)) {
    accounts_[uid] = account_of(uid);
  }
  LoginSubject subject{.identity = accounts_[uid]};
  const Identity& user = subject.identity;
  subject.exempt =
      std::ranges::any_of(settings_.exempt_users, [&](const auto& name) { return user.is_user(name); }) ||
      std::ranges::any_of(settings_.exempt_groups, [&](const auto& name) { return user.is_in_group(name); });
  const std::string slice = fmt::format("{}/user-{}.slice", slices_.value_or(""), uid);
  if (slices_ && access(slice.c_str(), F_OK) == 0) {
    subject.slice = slice;
    const std::string events =
        settings_.memory_max ? read_file(slice + "/memory.events.local").value_or("") : "";
    subject.slice_shortages = static_cast<int64_t>(keyed_number(events, "oom").value_or(0));
  }
  return subject;
}

Status LoginSurvey::follow_subordinate_uids() {
  std::string text = read_file(kSubordinateUids).value_or("");
  if (text == subordinate_uids_) {
    return {};
  }
  std::vector<SubordinateUids> ranges;
  for (const auto& [user, first, count] : parse_subordinate_uids(text)) {
    if (const auto owner = uid_named(user); owner && settings_.uids.holds(*owner)) {
      ranges.push_back({*owner, first, count});
    }
  }
  return watch_->set_subordinates(ranges).map([&] { subordinate_uids_ = std::move(text); });
}

Result<LoginSubjects> LoginSurvey::look(Sampler& sampler, const std::set<uid_t>& also) {
  if (!watch_) {
    watch_ = TRY(sampler.watch_users({settings_.uids.first, settings_.uids.last, !settings_.exempt_jobs}));
  }
  TRY(follow_subordinate_uids());
  TRY(watch_->exempt(settings_.exempt_programs));
  auto before = std::exchange(latest_, TRY(watch_->sweep()));
  const Instant now = instant_now();
  const auto earlier = std::exchange(looked_at_, now);
  if (now - accounts_since_ > kAccountLifetime) {
    accounts_.clear();
    accounts_since_ = now;
  }
  LoginSubjects subjects;
  for (const auto& [uid, expense] : latest_) {
    if (expense.processes.empty() && expense.total.cpu == before[uid].total.cpu) {
      continue;
    }
    LoginSubject& subject = subjects[uid] = describe_user(uid);
    if (earlier) {
      subject.use = use_between(before[uid], expense, now - *earlier);
      subject.outside_jobs = expense.outside_jobs - before[uid].outside_jobs;
    }
  }
  for (const uid_t uid : also) {
    if (!subjects.contains(uid)) {
      (subjects[uid] = describe_user(uid)).use.period = now - earlier.value_or(now);
    }
  }
  brief_before_ = std::exchange(brief_now_, {});
  written_off_ = std::exchange(still_written_off_, {});
  return subjects;
}

}  // namespace bridle::agent
