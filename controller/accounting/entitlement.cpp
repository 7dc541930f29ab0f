#include "controller/accounting/entitlement.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/util/text.h"
#include "controller/schedule/job_request.h"
#include "controller/schedule/limit_tracker.h"

namespace bridle::controller {
namespace {

Result<std::optional<std::string>> choose_bank(const Accounting& accounting, const std::string& user,
                                               const std::optional<std::string>& wanted) {
  const std::vector<const Bank*> own = banks_of(accounting.accounts, user);
  const bool takes_default = !wanted || (own.empty() && wanted == kRootBank);
  if (takes_default && own.empty() && accounting.settings.placement.fair_share.require_bank) {
    return fail(
        "{0} is in no bank, and this cluster's jobs need one; a coordinator can run `bridle bank grant BANK "
        "{0}`",
        user);
  }
  if (takes_default) {
    return own.empty() ? std::nullopt : std::optional(own.front()->name);
  }
  if (std::ranges::count(own, TRY(find_bank(accounting, *wanted))) == 0) {
    std::vector<std::string_view> names(own.size());
    std::ranges::transform(own, names.begin(), &Bank::name);
    return fail("{} is not in bank {}{}{}", user, *wanted, own.empty() ? ", nor in any other" : ", but in ",
                fmt::join(names, ", "));
  }
  return wanted;
}

Status check_permit(const Accounting& accounting, const Call& call, const ClusterJob& job,
                    Privilege privilege, std::optional<Cap> cap = std::nullopt) {
  if (permitted_until(accounting, call, job.bank(), privilege, cap)) {
    return {};
  }
  return Failure(Error{fmt::format("{} needs a grant to {}{}, and has none or one that has expired; an "
                                   "operator gives it with `bridle bank permit`",
                                   call.caller.user, privilege_text(privilege, cap),
                                   job.record.queueing->bank ? " in bank " + job.bank() : ""),
                       EPERM});
}

// A job that goes to another bank needs its privileges granted there.
Status check_privileges(const Accounting& accounting, const Call& call, const QueueWishes& wishes,
                        const ClusterJob& job) {
  const Queueing& queueing = *job.record.queueing;
  if (wishes.job_class == JobClass::kExpedite ||
      (wishes.bank && job.record.sharing.rank() == JobClass::kExpedite)) {
    TRY(check_permit(accounting, call, job, Privilege::kExpedite));
  }
  if (wishes.forced_priority || wishes.unforce || (wishes.bank && queueing.forced_priority)) {
    TRY(check_permit(accounting, call, job, Privilege::kForcePriority));
  }
  for (const Cap cap : wishes.bank ? queueing.exempt : wishes.exempt) {
    TRY(check_permit(accounting, call, job, Privilege::kExempt, cap));
  }
  return {};
}

// Who has authority over a job goes by its bank.
Status check_may_rebank(const Accounting& accounting, const Call& call, const JobRecord& record,
                        const std::string& to) {
  const auto& holders = record.queueing->held_by;
  const auto level = authority_over(accounting, call, record);
  if (!holders.empty() && holders.back() > level) {
    return fail("job {} stays in its bank until the {} has released it", record.id.text,
                word_for(holders.back()));
  }
  if (!call.is_operator && call.caller.uid != record.uid && !coordinates(accounting, call, to)) {
    return fail("a coordinator may move another's job only to a bank that they coordinate");
  }
  return {};
}

Status check_room_in_queue(const Accounting& accounting, const ClusterJob& job, const AppliedCap& cap) {
  int64_t waiting = 0;
  for (const auto& [account, count] : accounting.queued_jobs) {
    if ((cap.rule->user.empty() || account.second == job.record.user) &&
        accounting.accounts.is_within(account.first, cap.bank->name)) {
      waiting += count - (account == job.queued_in ? 1 : 0);
    }
  }
  return waiting < cap.rule->most ? Status() : fail("{}; submit it when one has started", cap_text(cap));
}

}  // namespace

bool coordinates(const Accounting& accounting, const Call& call, std::string_view bank) {
  return call.is_vouched_for &&
         std::ranges::any_of(accounting.accounts.lineage(bank), [&](const Bank* above) {
           const Membership* member = member_of(*above, call.caller.user);
           return member != nullptr && member->coordinates;
         });
}

std::optional<Authority> authority_over(const Accounting& accounting, const Call& call,
                                        const JobRecord& record) {
  if (call.is_operator) {
    return Authority::kOperator;
  }
  if (coordinates(accounting, call, record.queueing->bank.value_or(std::string(kRootBank)))) {
    return Authority::kCoordinator;
  }
  return call.is_vouched_for && call.caller.uid == record.uid ? std::optional(Authority::kOwner)
                                                              : std::nullopt;
}

std::optional<Time> permitted_until(const Accounting& accounting, const Call& call, std::string_view bank,
                                    Privilege privilege, std::optional<Cap> cap) {
  if (call.is_operator ||
      (privilege == Privilege::kExpedite && is_listed(accounting.settings.access.expedite, call.caller))) {
    return Time::max();
  }
  std::optional<Time> until;
  for (const Bank* above : accounting.accounts.lineage(bank)) {
    for (const Permit& permit : above->permits) {
      if (permit.user == call.caller.user && permit.privilege == privilege && permit.cap == cap &&
          permit.until > time_now()) {
        until = std::max(until, std::optional(permit.until));
      }
    }
  }
  return until;
}

Result<const Bank*> find_bank(const Accounting& accounting, const std::string& name) {
  if (const Bank* bank = accounting.accounts.find(name)) {
    return bank;
  }
  return fail("there is no bank {}; `bridle share` lists them", quote(name));
}

Result<std::vector<std::string>> grant_wishes(const Accounting& accounting, const Call& call,
                                              const QueueWishes& wishes, ClusterJob& job) {
  const auto is_up_to = [](std::optional<double> value, double most) {
    return !value || (*value >= 0 && *value <= most);
  };
  if (!is_up_to(wishes.choice, 1) || !is_up_to(wishes.forced_priority, kHighestPriority)) {
    return fail("--priority goes from 0 to 1, and --force-priority from 0 to {:.0f}", kHighestPriority);
  }
  if (job.is_placed() && (wishes.bank || wishes.choice || wishes.job_class)) {
    return fail("job {} has started, so its bank, class and --priority are settled", job.record.id.text);
  }
  const bool is_new = !job.record.queueing;
  TRY(!is_new && wishes.bank ? check_may_rebank(accounting, call, job.record, *wishes.bank) : Status());
  Queueing& queueing = is_new ? job.record.queueing.emplace() : *job.record.queueing;
  std::vector<std::string> actions;
  if (is_new || wishes.bank) {
    queueing.bank = TRY(choose_bank(accounting, job.record.user, wishes.bank));
  }
  if (!is_new && wishes.bank) {
    actions.push_back("moved it to bank " + *wishes.bank);
  }
  if (!is_new && wishes.choice) {
    actions.push_back(fmt::format("set its --priority to {:g}", *wishes.choice));
  }
  queueing.choice = wishes.choice ? wishes.choice : queueing.choice;
  if (wishes.job_class == JobClass::kExpedite || (wishes.job_class && !is_new)) {
    job.record.sharing.job_class = wishes.job_class;
    actions.push_back(wishes.job_class == JobClass::kExpedite
                          ? "expedited it"
                          : fmt::format("gave it the class {}", word_for(*wishes.job_class)));
  }
  if (wishes.forced_priority || wishes.unforce) {
    queueing.forced_priority = wishes.forced_priority;
    actions.push_back(wishes.forced_priority
                          ? fmt::format("forced its priority to {:g}", *wishes.forced_priority)
                          : "let its priority float again");
  }
  if (wishes.unexempt) {
    queueing.exempt.clear();
    actions.emplace_back("ended its exemptions");
  }
  for (const Cap cap : wishes.exempt) {
    if (std::ranges::count(queueing.exempt, cap) == 0) {
      queueing.exempt.push_back(cap);
      actions.push_back(fmt::format("exempted it from the limit '{}'", word_for(cap)));
    }
  }
  TRY(check_privileges(accounting, call, wishes, job));
  return actions;
}

Status fit_to_bank(const Accounting& accounting, ClusterJob& job) {
  std::vector<AppliedCap> caps = caps_for(accounting.accounts, job.bank(), job.record.user);
  std::erase_if(caps, [&](const AppliedCap& cap) {
    return std::ranges::count(job.record.queueing->exempt, cap.rule->cap) > 0;
  });
  std::optional<Duration>& wall_time = job.record.limits.wall_time;
  const bool asked_none = !wall_time && !job.is_placed();
  for (const AppliedCap& cap : caps) {
    if (asked_none && cap.rule->cap == Cap::kJobTime) {
      wall_time = std::min(wall_time.value_or(Duration::max()), Duration(cap.rule->most));
    }
  }
  JobRequest whole = request_of(job);
  whole.duration = wall_time.value_or(whole.duration);
  whole.standing = Standing::kQueued;
  for (const AppliedCap& cap : caps) {
    if (cap.rule->cap == Cap::kQueued && !job.is_placed() &&
        job.queued_in != AccountKey(job.bank(), job.record.user)) {
      TRY(check_room_in_queue(accounting, job, cap));
    } else if (placing::is_too_big_for(*cap.rule, whole)) {
      return fail("{}{}", cap_text(cap),
                  !is_in_time(cap.rule->cap)          ? ""
                  : !wall_time                        ? "; give the job a --wall-time"
                  : whole.grace > placing::kFreeGrace ? "; a --grace beyond 1m counts too"
                                                      : "");
    }
  }
  return whole.demand.gpus > 0 && !job.is_placed() ? check_gpu_allocation(accounting.accounts, job.bank())
                                                   : Status();
}

}  // namespace bridle::controller
