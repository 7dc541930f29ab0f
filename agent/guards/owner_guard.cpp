#include "agent/core/event_log.h"
#include "agent/guards/guard.h"
#include "agent/guards/owner_watch.h"

namespace bridle::agent {
namespace {

constexpr Duration kOwnerLookInterval = std::chrono::milliseconds(250);

class OwnerGuard final : public Guard {
 public:
  explicit OwnerGuard(Lifecycle& lifecycle) : lifecycle_(lifecycle), core_(lifecycle.core) {}

  // An agent that stops leaves jobs frozen, since the owner may still be there.
  void configure() override {
    const OwnerSettings wanted = core_.stopping ? OwnerSettings() : core_.settings.owner;
    if (std::exchange(settings_, wanted) != wanted) {
      timer_ = {};
      load_status_ = {};
      watching_since_ = instant_now();
      watch_ = wanted.on ? std::make_shared<OwnerWatch>(*lifecycle_.accounting.sampler,
                                                        core_.settings.cluster.uids, wanted.load)
                         : nullptr;
      look();
    }
    if (!wanted.on && !core_.stopping && !core_.settings_fault) {
      set_presence(false, "");
      for (const JobPtr& job : jobs_suspended_for(core_, SuspendReason::kHostOwner)) {
        carry_out(lifecycle_, lifted_with_its_rule(core_, *job, Action::kResume, SuspendReason::kHostOwner));
      }
    }
  }

  [[nodiscard]] std::vector<std::pair<std::string, Status>> health() const override {
    return settings_.on ? decltype(health()){{"owner-load", load_status_}} : decltype(health())();
  }

 private:
  [[nodiscard]] std::vector<JobPtr> lent_jobs() const {
    std::vector<JobPtr> jobs = top_level_jobs(core_);
    std::erase_if(jobs, [](const JobPtr& job) { return !job->runtime.desired; });
    return jobs;
  }

  void look() {
    if (!watch_) {
      return;
    }
    OwnerWatch::Groups groups;
    for (const JobPtr& job : core_.jobs.unqueued()) {
      if (job->runtime.desired && job->group) {
        groups.push_back(job->group);
      }
    }
    core_.workers.run([watch = watch_, groups = std::move(groups)] { return watch->look(groups); },
                      [this, watch = watch_](const OwnerSign& sign) {
                        if (watch == watch_) {
                          load_status_ = watch->load_status();
                          judge(sign);
                          timer_ = core_.loop.after(kOwnerLookInterval, [this] { look(); });
                        }
                      });
  }

  void judge(const OwnerSign& sign) {
    const std::map<JobId, Instant> tried = std::exchange(moves_tried_, {});
    // Little is known of the time before that: terminals' times are coarse, and the load has no past.
    const bool has_watched_long_enough =
        instant_now() - watching_since_ >= std::min(settings_.resume, settings_.idle);
    for (const JobPtr& job : lent_jobs()) {
      const JobId& id = job->record.id;
      if (job->phase() != Phase::kRunning || job->runtime.vacated) {
        continue;
      }
      LentJob facts{id, job->record.sharing.preempt_mode(StopCause::kPreemption)};
      if (is_suspended_for(*job, SuspendReason::kHostOwner)) {
        const Instant now = instant_now();
        moves_tried_[id] = tried.contains(id) ? tried.at(id) : now;
        facts.suspended_for = now - moves_tried_[id];
      }
      if (const auto verdict = is_vacating(*job) ? std::nullopt : judge_for_owner(settings_, sign, facts);
          verdict && (verdict->action != Action::kResume || has_watched_long_enough)) {
        // A save that has failed is not tried again at once.
        moves_tried_[id] =
            instant_now() + (verdict->action == Action::kVacate ? std::chrono::minutes(1) : Duration(0));
        carry_out(lifecycle_, *verdict);
      }
    }
    set_presence(sign.age < settings_.idle, sign.text);
  }

  void set_presence(bool has_owner, const std::string& cause) {
    if (std::exchange(core_.has_owner, has_owner) == has_owner) {
      return;
    }
    record_event(core_,
                 {.event = {.action = EventKind::kNotice,
                            .rule = Rule::kHostOwner,
                            .message = has_owner ? "the node takes no more of the cluster's jobs: " + cause
                                                 : "the node is free for the cluster's jobs"}});
    core_.node_changed.notify();
  }

  Lifecycle& lifecycle_;
  Core& core_;
  OwnerSettings settings_;
  std::shared_ptr<OwnerWatch> watch_;
  Instant watching_since_;
  Status load_status_;
  std::map<JobId, Instant> moves_tried_;  // or else when the job was suspended
  Watch timer_;
};

}  // namespace

std::unique_ptr<Guard> make_owner_guard(Lifecycle& lifecycle) {
  return std::make_unique<OwnerGuard>(lifecycle);
}

}  // namespace bridle::agent
