#include "agent/launch/parent_cgroups.h"

#include "agent/core/processes.h"
#include "agent/launch/scope.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "enforce/cgroup/inherited.h"
#include "enforce/cgroup/write_limits.h"
#include "enforce/policy/admission.h"
#include "enforce/policy/totals.h"

namespace bridle::agent {
namespace {

constexpr std::string_view kParentKind = "home";
constexpr auto kUnusedLifetime = std::chrono::seconds(60);

constexpr auto kTotalsRetry = std::chrono::seconds(2);

Limits kernel_totals(const Settings& settings, const Identity& user) {
  const Totals totals = totals_for(settings.ceilings, user);
  Limits limits;
  limits.cpus = totals.cpus != Cpus::max() ? std::optional(totals.cpus) : std::nullopt;
  if (totals.memory != Bytes::max()) {
    limits.memory = totals.memory;
    limits.swap = ceiling_for(settings.ceilings, user).swap ? std::nullopt : std::optional(Bytes{0});
  }
  return limits;
}

// Returns what it wrote. The kernel would meet a total that is less than the jobs hold by killing some, so
// theirs stays as it is until they hold less.
Result<Limits> apply_totals(const cgroup::Group& group, Limits limits) {
  const bool v1 = group.layout().on_v1(cgroup::Controller::kMemory);
  const std::string stat = group.read(cgroup::Controller::kMemory, "memory.stat").value_or("");
  const Bytes held{static_cast<int64_t>(keyed_number(stat, v1 ? "total_rss" : "anon").value_or(0) +
                                        keyed_number(stat, v1 ? "total_shmem" : "shmem").value_or(0))};
  const auto present = cgroup::limits_at(group.layout(), group.position()).memory;
  limits.memory = limits.memory && held > limits.memory ? present : limits.memory;
  Status written = cgroup::write_totals(group, limits);
  // That sum lags, and lacks the kernel's own memory. Cgroup v1 then refuses the total.
  if (!written && v1 && limits.memory && limits.memory != present) {
    limits.memory = present;
    written = cgroup::write_totals(group, limits);
  }
  if (!written) {
    return fail("the totals in [[limits]] cannot be held: {}", written.error().message);
  }
  return limits;
}

// With its keeper gone a scope is empty, and systemd removes it.
Status remove_parent_cgroup(const cgroup::Layout& layout, const ParentCgroup& parent_cgroup) {
  TRY(cgroup::remove(layout, parent_cgroup.record.position));
  if (parent_cgroup.keeper) {
    kill_and_reap(parent_cgroup.keeper.get());
  }
  return {};
}

}  // namespace

bool takes_jobs(const ParentCgroup& parent_cgroup) {
  const auto& group = parent_cgroup.group;
  return group && (!parent_cgroup.keeper || !has_exited(parent_cgroup.keeper.get())) &&
         faccessat(group->fd(), "cgroup.procs", F_OK, 0) == 0;
}

std::optional<uid_t> user_with_own_cgroup(const Core& core, const Identity& user) {
  return totals_for(core.settings.ceilings, user).needs_cgroup() ? std::optional(user.uid) : std::nullopt;
}

struct ParentCgroups::Made {
  ParentCgroup parent_cgroup;
  std::optional<HelperProcess> keeper;
};

Status ParentCgroups::recover() {
  for (const auto& bytes : TRY(core_.store.node_values(kParentKind))) {
    auto parent_cgroup = std::make_shared<ParentCgroup>();
    parent_cgroup->record = TRY(decode<ParentCgroupRecord>(bytes));
    const ParentCgroupRecord& record = parent_cgroup->record;
    if (record.boot_id == core_.instance.boot_id && record.keeper) {
      parent_cgroup->keeper = reopen(*record.keeper);
    }
    if (record.keeper ? static_cast<bool>(parent_cgroup->keeper)
                      : record.position.parent() == core_.own_position) {
      // Made again, in case the last agent died halfway through.
      parent_cgroup->group = cgroup::Group::make_parent(core_.layout, record.position).value_or(nullptr);
    }
    all_[record.name] = parent_cgroup;
  }
  release_unused_soon();
  return {};
}

std::shared_ptr<const ParentCgroup> ParentCgroups::named(const std::string& name) const {
  const auto found = all_.find(name);
  return found == all_.end() ? nullptr : found->second;
}

void ParentCgroups::find(std::string_view caller, const Identity& owner, Found found) {
  const auto user = user_with_own_cgroup(core_, owner);
  const std::string slice = user ? fmt::format("user-{}.slice", *user) : slice_of(caller);
  find(core_.under_systemd ? std::optional(slice) : std::nullopt, user,
       [this, owner,
        found = std::move(found)](const Result<std::shared_ptr<const ParentCgroup>>& parent_cgroup) {
         if (!parent_cgroup || !(*parent_cgroup)->record.user) {
           found(parent_cgroup);
           return;
         }
         hold_to_totals((*parent_cgroup)->record.name, owner, [found, parent_cgroup](const Status& held) {
           found(held.and_then([&] { return parent_cgroup; }));
         });
       });
}

void ParentCgroups::hold_to_totals(const std::string& name, const Identity& owner,
                                   std::function<void(Status)> done) {
  const std::shared_ptr<ParentCgroup> parent_cgroup = all_.at(name);
  const Limits wanted = kernel_totals(core_.settings, owner);
  if (parent_cgroup->totals == wanted) {
    done({});
    return;
  }
  core_.workers.run([group = parent_cgroup->group, wanted] { return apply_totals(*group, wanted); },
                    [this, parent_cgroup, wanted, done = std::move(done)](const Result<Limits>& written) {
                      parent_cgroup->totals = written ? std::optional(*written) : std::nullopt;
                      if (written && *written != wanted) {
                        totals_timer_ = core_.loop.after(kTotalsRetry, [this] { review_totals(); });
                      }
                      done(written.map([](const Limits& /*limits*/) {}));
                    });
}

void ParentCgroups::review_totals() {
  std::map<std::string, Identity> owners;
  for (const JobPtr& job : core_.jobs.all()) {
    if (const auto& parent = job->parent_cgroup; parent && parent->record.user && parent->group) {
      owners[parent->record.name] = job->runtime.origin.identity;
    }
  }
  for (const auto& [name, owner] : owners) {
    hold_to_totals(name, owner, [this](const Status& held) { core_.log.warn_if(held); });
  }
}

void ParentCgroups::find(const std::optional<std::string>& slice, std::optional<uid_t> user, Found found) {
  for (const auto& [name, parent_cgroup] : all_) {
    if (parent_cgroup->record.slice == slice && parent_cgroup->record.user == user &&
        takes_jobs(*parent_cgroup)) {
      found(parent_cgroup);
      return;
    }
  }
  const std::string key = slice.value_or("") + (user ? fmt::format("/{}", *user) : "");
  auto& waiting = waiting_[key];
  waiting.push_back(std::move(found));
  if (waiting.size() == 1) {
    const std::string name = fmt::format("bridle-{}-{}", core_.instance.id, random_name());
    make(key, {.name = name,
               .boot_id = core_.instance.boot_id,
               .position = core_.own_position.child(name),
               .slice = slice,
               .user = user});
  }
}

Result<ParentCgroups::Made> ParentCgroups::make_scope(ParentCgroupRecord record) const {
  HelperProcess keeper = TRY(helper_.start());
  auto group = [&]() -> Result<std::shared_ptr<const cgroup::Group>> {
    record.keeper = TRY(facts_of(keeper.pid)).ref;
    TRY(start_scope(record.name + ".scope", *record.slice, keeper.pid));
    const auto scope = TRY(core_.layout.position_of(keeper.pid));
    if (!scope.unified.ends_with(record.name + ".scope")) {
      return fail(
          "systemd does not manage the cgroup2 hierarchy; boot with systemd.unified_cgroup_hierarchy=1");
    }
    TRY(cgroup::take_over_scope(core_.layout, scope, keeper.pid));
    record.position = scope.child(record.name);
    return cgroup::Group::make_parent(core_.layout, record.position);
  }();
  if (!group) {
    kill_and_reap(keeper.pidfd.get());
    return Failure(group.error());
  }
  return Made{.parent_cgroup = {.record = std::move(record), .group = *group}, .keeper = std::move(keeper)};
}

// A crash must not leave a parent cgroup that the store does not know. A plain one is stored before it is
// made. A scope is stored afterwards, and until then its keeper would exit with us and take the scope along.
void ParentCgroups::make(const std::string& key, ParentCgroupRecord record) {
  const Status stored =
      record.slice ? Status() : core_.store.put_node_value(kParentKind, record.name, encode(record));
  const ParentCgroupRecord attempted = record;
  core_.workers.run(
      [this, record = std::move(record), stored]() -> Result<Made> {
        TRY(stored);
        if (record.slice) {
          return make_scope(record);
        }
        auto group = cgroup::Group::make_parent(core_.layout, record.position);
        if (!group) {
          core_.log.warn_if(cgroup::remove(core_.layout, record.position));
          return Failure(group.error());
        }
        return Made{.parent_cgroup = {.record = record, .group = *group}};
      },
      [this, key, attempted](Result<Made> made) {
        if (!made && !attempted.slice && !cgroup::Group::open(core_.layout, attempted.position)) {
          forget({.record = attempted}, {});
        }
        const auto parent_cgroup = keep(std::move(made));
        const auto waiting = waiting_.extract(key);
        for (const auto& found : waiting.mapped()) {
          found(parent_cgroup);
        }
        release_unused_soon();
      });
}

Result<std::shared_ptr<const ParentCgroup>> ParentCgroups::keep(Result<Made> made) {
  if (!made) {
    return Failure(made.error());
  }
  const auto parent_cgroup = std::make_shared<ParentCgroup>(std::move(made->parent_cgroup));
  all_[parent_cgroup->record.name] = parent_cgroup;
  if (made->keeper) {
    const auto kept =
        core_.store.put_node_value(kParentKind, parent_cgroup->record.name, encode(parent_cgroup->record))
            .and_then([&] { return made->keeper->send(KeepPlan{}); });
    parent_cgroup->keeper = std::move(made->keeper->pidfd);
    if (!kept) {
      parent_cgroup->group = nullptr;
      return Failure(kept.error());
    }
  }
  return parent_cgroup;
}

std::vector<std::shared_ptr<ParentCgroup>> ParentCgroups::take_unused() {
  std::vector<std::shared_ptr<ParentCgroup>> unused;
  std::erase_if(all_, [&](const auto& entry) {
    if (entry.second.use_count() > 1) {
      return false;
    }
    unused.push_back(entry.second);
    return true;
  });
  return unused;
}

// One that could not be removed stays in the store, for the next agent to try.
void ParentCgroups::forget(const ParentCgroup& parent_cgroup, const Status& removed) {
  core_.log.warn_if(
      removed.and_then([&] { return core_.store.erase_node_value(kParentKind, parent_cgroup.record.name); }));
}

void ParentCgroups::release_unused_soon() {
  if (release_timer_) {
    return;
  }
  release_timer_ = core_.loop.after(kUnusedLifetime, [this] {
    release_timer_ = {};
    for (const auto& parent_cgroup : take_unused()) {
      core_.workers.run(
          [&layout = core_.layout, parent_cgroup] { return remove_parent_cgroup(layout, *parent_cgroup); },
          [this, parent_cgroup](const Status& removed) { forget(*parent_cgroup, removed); });
    }
  });
}

void ParentCgroups::release_unused_now() {
  for (const auto& parent_cgroup : take_unused()) {
    forget(*parent_cgroup, remove_parent_cgroup(core_.layout, *parent_cgroup));
  }
}

}  // namespace bridle::agent
