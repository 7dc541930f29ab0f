#include "agent/launch/homes.h"

#include "agent/launch/scope.h"
#include "agent/node.h"
#include "common/base/pidfd.h"

namespace bridle {
namespace {

constexpr std::string_view kHomeKind = "home";
constexpr auto kUnusedHomeLife = std::chrono::seconds(60);

// With its keeper gone a scope is empty, and systemd removes it.
Status remove_home(const cgroup::Layout& layout, const Home& home) {
  TRY(cgroup::remove(layout, home.record.position));
  if (home.keeper) {
    kill_and_reap(home.keeper.get());
  }
  return {};
}

}  // namespace

bool takes_jobs(const Home& home) {
  const auto& group = home.group;
  return group && (!home.keeper || !has_exited(home.keeper.get())) &&
         faccessat(group->fd(), "cgroup.procs", F_OK, 0) == 0;
}

struct Homes::Made {
  Home home;
  std::optional<HelperProcess> keeper;
};

Status Homes::recover() {
  for (const auto& bytes : TRY(node_.store.node_values(kHomeKind))) {
    auto home = std::make_shared<Home>();
    home->record = TRY(decode_home(bytes));
    const HomeRecord& record = home->record;
    if (record.boot_id == node_.instance.boot_id && record.keeper) {
      home->keeper = reopen(*record.keeper);
    }
    if (record.keeper ? static_cast<bool>(home->keeper) : record.position.parent() == node_.own_position) {
      // Made again, in case the last agent died halfway through.
      home->group = cgroup::Group::make_home(node_.layout, record.position).value_or(nullptr);
    }
    homes_[record.name] = home;
  }
  release_unused_soon();
  return {};
}

std::shared_ptr<const Home> Homes::named(const std::string& name) const {
  const auto found = homes_.find(name);
  return found == homes_.end() ? nullptr : found->second;
}

void Homes::find(std::string_view caller, Found found) {
  const auto slice = node_.under_systemd ? std::optional(slice_of(caller)) : std::nullopt;
  for (const auto& [name, home] : homes_) {
    if (home->record.slice == slice && takes_jobs(*home)) {
      found(home);
      return;
    }
  }
  auto& waiting = waiting_[slice.value_or("")];
  waiting.push_back(std::move(found));
  if (waiting.size() == 1) {
    const std::string name = fmt::format("bridle-{}-{}", node_.instance.id, random_name());
    make(slice.value_or(""), {.name = name,
                              .boot_id = node_.instance.boot_id,
                              .position = node_.own_position.child(name),
                              .slice = slice});
  }
}

Result<Homes::Made> Homes::make_scope(const Node& node, HomeRecord record) {
  HelperProcess keeper = TRY(node.helper.start());
  auto group = [&]() -> Result<std::shared_ptr<const cgroup::Group>> {
    record.keeper = TRY(facts_of(keeper.pid)).ref;
    TRY(start_scope(record.name + ".scope", *record.slice, keeper.pid));
    const auto scope = TRY(node.layout.position_of(keeper.pid));
    if (!scope.unified.ends_with(record.name + ".scope")) {
      return fail(
          "systemd does not manage the cgroup2 hierarchy; boot with systemd.unified_cgroup_hierarchy=1");
    }
    TRY(cgroup::take_over_scope(node.layout, scope, keeper.pid));
    record.position = scope.child(record.name);
    return cgroup::Group::make_home(node.layout, record.position);
  }();
  if (!group) {
    kill_and_reap(keeper.pidfd.get());
    return Failure(group.error());
  }
  return Made{.home = {.record = std::move(record), .group = *group}, .keeper = std::move(keeper)};
}

// A crash must not leave a home that the store does not know. A plain one is stored before it is made. A
// scope is stored afterwards, and until then its keeper would exit with us and take the scope along.
void Homes::make(const std::string& key, HomeRecord record) {
  const Status stored =
      record.slice ? Status() : node_.store.put_node_value(kHomeKind, record.name, encode(record));
  const HomeRecord attempted = record;
  node_.workers.run(
      [&node = node_, record = std::move(record), stored]() -> Result<Made> {
        TRY(stored);
        if (record.slice) {
          return make_scope(node, record);
        }
        auto group = cgroup::Group::make_home(node.layout, record.position);
        if (!group) {
          node.log.warn_if(cgroup::remove(node.layout, record.position));
        }
        return Made{.home = {.record = record, .group = TRY(std::move(group))}};
      },
      [this, key, attempted](Result<Made> made) {
        if (!made && !attempted.slice && !cgroup::Group::open(node_.layout, attempted.position)) {
          forget({.record = attempted}, {});
        }
        const auto home = keep(std::move(made));
        const auto waiting = waiting_.extract(key);
        for (const auto& found : waiting.mapped()) {
          found(home);
        }
        release_unused_soon();
      });
}

Result<std::shared_ptr<const Home>> Homes::keep(Result<Made> made) {
  if (!made) {
    return Failure(made.error());
  }
  const auto home = std::make_shared<Home>(std::move(made->home));
  homes_[home->record.name] = home;
  if (made->keeper) {
    const auto kept =
        node_.store.put_node_value(kHomeKind, home->record.name, encode(home->record)).and_then([&] {
          return made->keeper->send(KeepPlan{});
        });
    home->keeper = std::move(made->keeper->pidfd);
    if (!kept) {
      home->group = nullptr;
      return Failure(kept.error());
    }
  }
  return home;
}

std::vector<std::shared_ptr<Home>> Homes::take_unused() {
  std::vector<std::shared_ptr<Home>> unused;
  std::erase_if(homes_, [&](const auto& entry) {
    if (entry.second.use_count() > 1) {
      return false;
    }
    unused.push_back(entry.second);
    return true;
  });
  return unused;
}

// One that could not be removed stays in the store, for the next agent to try.
void Homes::forget(const Home& home, const Status& removed) {
  node_.log.warn_if(
      removed.and_then([&] { return node_.store.erase_node_value(kHomeKind, home.record.name); }));
}

void Homes::release_unused_soon() {
  if (release_timer_) {
    return;
  }
  release_timer_ = node_.loop.after(kUnusedHomeLife, [this] {
    release_timer_ = {};
    for (const auto& home : take_unused()) {
      node_.workers.run([&layout = node_.layout, home] { return remove_home(layout, *home); },
                        [this, home](const Status& removed) { forget(*home, removed); });
    }
  });
}

void Homes::release_unused_now() {
  for (const auto& home : take_unused()) {
    forget(*home, remove_home(node_.layout, *home));
  }
}

}  // namespace bridle
