#include "agent/launch/parent_cgroups.h"

#include "agent/core/processes.h"
#include "agent/launch/scope.h"
#include "common/util/pidfd.h"

namespace bridle::agent {
namespace {

constexpr std::string_view kParentKind = "home";
constexpr auto kUnusedLifetime = std::chrono::seconds(60);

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

void ParentCgroups::find(std::string_view caller, Found found) {
  const auto slice = core_.under_systemd ? std::optional(slice_of(caller)) : std::nullopt;
  for (const auto& [name, parent_cgroup] : all_) {
    if (parent_cgroup->record.slice == slice && takes_jobs(*parent_cgroup)) {
      found(parent_cgroup);
      return;
    }
  }
  auto& waiting = waiting_[slice.value_or("")];
  waiting.push_back(std::move(found));
  if (waiting.size() == 1) {
    const std::string name = fmt::format("bridle-{}-{}", core_.instance.id, random_name());
    make(slice.value_or(""), {.name = name,
                              .boot_id = core_.instance.boot_id,
                              .position = core_.own_position.child(name),
                              .slice = slice});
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
        }
        return Made{.parent_cgroup = {.record = record, .group = TRY(std::move(group))}};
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
