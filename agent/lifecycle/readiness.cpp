#include "agent/lifecycle/readiness.h"

#include <algorithm>

#include "agent/launch/hooks.h"
#include "agent/lifecycle/starting.h"

namespace bridle::agent {
namespace {

using Step = std::function<void()>;

// Its owner's totals may have come or gone while it waited.
bool has_parent_cgroup(const Core& core, const Job& job) {
  return job.parent_cgroup && takes_jobs(*job.parent_cgroup) &&
         job.parent_cgroup->record.user == user_with_own_cgroup(core, job.runtime.origin.identity);
}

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
void refresh_groups(Lifecycle& lifecycle, const JobPtr& job, const Step& go_on) {
  const Origin& origin = job->runtime.origin;
  if (!job->runtime.was_queued || job->runtime.desired || origin.way != WayIn::kSpawn ||
      origin.owner.uid == 0) {
    go_on();
    return;
  }
  lifecycle.core.workers.run(
      [uid = origin.owner.uid, user = job->record.user, known = lifecycle.launcher.health.known_user()] {
        return account_of_owner(uid, user, known);
      },
      [&lifecycle, job, go_on](const tl::expected<std::optional<Credentials>, Fault>& account) {
        if (!account) {
          abandon_for_fault(lifecycle, job, account.error());
          return;
        }
        if (*account) {
          drop_groups_left(job->runtime.origin, **account);
        }
        go_on();
      });
}

// After a power cut, nothing else would say whether the command had run. A part has its controller for that.
void mark_as_begun(Core& core, const JobPtr& job, const Step& go_on) {
  if (!job->runtime.was_queued || job->runtime.desired) {
    go_on();
    return;
  }
  job->runtime.attempt.may_have_begun = true;
  save_eventually(core, *job);
  when_durable(core, go_on);
}

}  // namespace

void get_ready(Lifecycle& lifecycle, const JobPtr& job, const std::function<void()>& go_on) {
  if (job->record.parent || job->runtime.origin.way == WayIn::kAdopt) {
    go_on();
    return;
  }
  const auto unless_failed = [&lifecycle, job](Fault fault, const Step& next) {
    return [&lifecycle, job, fault, next](const Status& status) mutable {
      fault.message = status ? "" : status.error().message;
      if (!status) {
        abandon_for_fault(lifecycle, job, fault);
      } else if (!abandon_if_unwanted(lifecycle, job)) {
        next();
      }
    };
  };
  const Step after_prolog = [&lifecycle, job, go_on] { mark_as_begun(lifecycle.core, job, go_on); };
  const Step after_groups = [&lifecycle, job, unless_failed, after_prolog] {
    run_prolog(lifecycle.core, job,
               unless_failed({.check = HealthCheck::kProlog, .may_be_the_jobs = true}, after_prolog));
  };
  find_parent_cgroup(lifecycle.launcher, job, unless_failed({}, [&lifecycle, job, after_groups] {
                       refresh_groups(lifecycle, job, after_groups);
                     }));
}

void find_parent_cgroup(Launcher& launcher, const JobPtr& job, const std::function<void(Status)>& done) {
  if (!job->runtime.was_queued || job->runtime.origin.guest || has_parent_cgroup(launcher.core, *job)) {
    done({});
    return;
  }
  launcher.parent_cgroups.find(
      job->runtime.origin.cgroups.unified, job->runtime.origin.identity,
      [&launcher, job, done](const Result<std::shared_ptr<const ParentCgroup>>& parent_cgroup) {
        const bool is_waiting =
            job->phase() == Phase::kQueued || (job->phase() == Phase::kStarting && !job->group);
        if (parent_cgroup && is_waiting && !has_parent_cgroup(launcher.core, *job)) {
          launcher.core.jobs.move(job,
                                  (*parent_cgroup)->group->position().child("job-" + job->record.id.text));
          job->parent_cgroup = *parent_cgroup;
          job->runtime.parent_cgroup = (*parent_cgroup)->record.name;
          done(save(launcher.core, *job));
        } else {
          done(parent_cgroup.map([](const auto& /*parent_cgroup*/) {}));
        }
      });
}

}  // namespace bridle::agent
