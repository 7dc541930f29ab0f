#include "agent/launch/readiness.h"

#include "agent/health/hooks.h"
#include "agent/jobs/ledger.h"
#include "agent/launch/starting.h"
#include "agent/runtime/accounts.h"
#include "common/base/text.h"

namespace bridle {
namespace {

using Step = std::function<void()>;

bool has_home(const Job& job) { return job.home && takes_jobs(*job.home); }

// A group that came with the caller's session, and not from the database, is not the database's to take away.
void drop_groups_left(Origin& origin, const Credentials& account) {
  const auto is_left = [&](gid_t group) {
    return group != account.gid && std::ranges::count(account.groups, group) == 0 &&
           std::ranges::count(origin.session_groups, group) == 0;
  };
  std::erase_if(origin.owner.groups, is_left);
  origin.owner.gid = is_left(origin.owner.gid) ? account.gid : origin.owner.gid;
}

// A part's groups were looked up a moment ago, and a foreground job has its own.
void refresh_groups(Node& node, const JobPtr& job, const Step& go_on) {
  const Origin& origin = job->life.origin;
  if (!job->life.was_queued || job->life.terms || origin.way != WayIn::kSpawn || origin.owner.uid == 0) {
    go_on();
    return;
  }
  node.workers.run([uid = origin.owner.uid, user = job->record.user,
                    known = node.health.known_user()] { return account_of_owner(uid, user, known); },
                   [&node, job, go_on](const tl::expected<std::optional<Credentials>, Fault>& account) {
                     if (!account) {
                       abandon_for_fault(node, job, account.error());
                       return;
                     }
                     if (*account) {
                       drop_groups_left(job->life.origin, **account);
                     }
                     go_on();
                   });
}

// After a power cut, nothing else would say whether the command had run. A part has its controller for that.
void mark_as_begun(Node& node, const JobPtr& job, const Step& go_on) {
  if (!job->life.was_queued || job->life.terms) {
    go_on();
    return;
  }
  job->life.attempt.may_have_begun = true;
  save_eventually(node, *job);
  when_durable(node, go_on);
}

}  // namespace

void get_ready(Node& node, const JobPtr& job, const std::function<void()>& go_on) {
  if (job->record.parent || job->life.origin.way == WayIn::kAdopt) {
    go_on();
    return;
  }
  const auto unless_failed = [&node, job](Fault fault, const Step& next) {
    return [&node, job, fault, next](const Status& status) mutable {
      fault.message = status ? "" : status.error().message;
      if (!status) {
        abandon_for_fault(node, job, fault);
      } else if (!abandon_if_unwanted(node, job)) {
        next();
      }
    };
  };
  const Step after_prolog = [&node, job, go_on] { mark_as_begun(node, job, go_on); };
  const Step after_groups = [&node, job, unless_failed, after_prolog] {
    run_prolog(node, job,
               unless_failed({.check = HealthCheck::kProlog, .may_be_the_jobs = true}, after_prolog));
  };
  find_home(node, job,
            unless_failed({}, [&node, job, after_groups] { refresh_groups(node, job, after_groups); }));
}

void find_home(Node& node, const JobPtr& job, const std::function<void(Status)>& done) {
  if (!job->life.was_queued || job->life.origin.guest || has_home(*job)) {
    done({});
    return;
  }
  node.homes.find(job->life.origin.cgroups.unified,
                  [&node, job, done](const Result<std::shared_ptr<const Home>>& home) {
                    const bool is_waiting =
                        job->phase() == Phase::kQueued || (job->phase() == Phase::kStarting && !job->group);
                    if (home && is_waiting && !has_home(*job)) {
                      node.jobs.move(job, (*home)->group->position().child("job-" + job->record.id.text));
                      job->home = *home;
                      job->life.home = (*home)->record.name;
                      done(save(node, *job));
                    } else {
                      done(home.map([](const auto& /*home*/) {}));
                    }
                  });
}

tl::expected<std::optional<Credentials>, Fault> account_of_owner(uid_t uid, const std::string& user,
                                                                 std::optional<uid_t> known_user) {
  const auto account = find_account(uid);
  if (!account) {
    return tl::unexpected(
        Fault{.check = HealthCheck::kUsers, .message = account.error().message, .missing_user = uid});
  }
  if (*account || user == std::to_string(uid)) {
    return *account;
  }
  const bool knows_others = known_user && find_account(*known_user).value_or(std::nullopt);
  return tl::unexpected(Fault{HealthCheck::kUsers,
                              fmt::format("the user database does not know {} (uid {}){}", printable(user),
                                          uid, knows_others ? "" : ", and may be down"),
                              knows_others, uid});
}

}  // namespace bridle
