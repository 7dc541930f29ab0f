#include "agent/launch/process_tree.h"

#include <algorithm>
#include <map>

#include "agent/core/processes.h"
#include "agent/launch/devices.h"
#include "common/util/affinity.h"
#include "common/util/cgroup_files.h"
#include "common/util/files.h"
#include "enforce/cgroup/members.h"

namespace bridle::agent {
namespace {

constexpr int kMostRounds = 100;

// A move takes the v1 hierarchies first, so a child that was forked during one may be partly at
// `destination`.
bool is_still_at(const cgroup::Position& position, const cgroup::Position& origin,
                 const cgroup::Position& destination) {
  return position.unified == origin.unified &&
         std::ranges::all_of(cgroup::kControllers, [&](auto controller) {
           return position.of(controller) == origin.of(controller) ||
                  position.of(controller) == destination.of(controller);
         });
}

// Parents first. The agent and its children are left out, should the tree hold them.
Result<std::vector<ProcessRef>> tree_members(const cgroup::Layout& layout, const ProcessRef& root,
                                             const cgroup::Position& origin,
                                             const cgroup::Position& destination) {
  std::multimap<pid_t, ProcessRef> children;
  for (const auto& name : TRY(list_directories("/proc"))) {
    const auto pid = to_number<pid_t>(name);
    const auto facts = pid && pid != getpid() ? facts_of(*pid) : fail("no process");
    if (facts && facts->state != 'Z') {
      children.emplace(facts->parent, facts->ref);
    }
  }
  std::vector<ProcessRef> tree = {root};
  for (size_t next = 0; next < tree.size(); ++next) {
    const pid_t parent = tree[next].pid;
    while (auto child = children.extract(parent)) {
      tree.push_back(child.mapped());
    }
  }
  std::erase_if(tree, [&](const ProcessRef& process) {
    const auto position = layout.position_of(process.pid);
    return !position || !is_still_at(*position, origin, destination);
  });
  return tree;
}

// Another request may have been quicker.
Status check_arrived(const ProcessRef& root, const cgroup::Group& job) {
  const auto position = job.layout().position_of(root.pid);
  if (position && !is_within(position->unified, job.position().unified)) {
    return fail("process {} has ended or moved to another cgroup meanwhile", root.pid);
  }
  return {};
}

Status check_member(pid_t pid, const Adoption& adoption) {
  if (const auto owner = owner_of(pid); adoption.caller != 0 && owner && owner->sole_uid != adoption.caller) {
    return fail("process {} is not yours any more: it has changed its user meanwhile", pid);
  }
  return check_holds_none(pid, adoption.denied_devices);
}

// It is checked again, since moving those before it took time.
Status move_member(const ProcessRef& process, const Adoption& adoption, const cgroup::Group& job) {
  TRY(check_member(process.pid, adoption));
  Status moved = reopen(process) ? move_into_job(process.pid, job, adoption.keep_affinity) : Status();
  return moved || moved.error().code == ESRCH ? Status() : moved;
}

}  // namespace

Result<std::optional<uid_t>> owner_of_tree(const cgroup::Layout& layout, const ProcessRef& root,
                                           const cgroup::Position& origin) {
  const auto owner = TRY(owner_of(root.pid)).sole_uid;
  for (const auto& process : TRY(tree_members(layout, root, origin, origin))) {
    if (const auto found = owner_of(process.pid); found && found->sole_uid != owner) {
      return std::nullopt;
    }
  }
  return owner;
}

Status move_into_job(pid_t pid, const cgroup::Group& job, bool keep_affinity) {
  const CoreList before = affinity_of(pid);
  TRY(cgroup::move_process(job.layout(), pid, job.leaf()));
  if (keep_affinity && affinity_of(pid) != before) {
    narrow_affinity(pid, before);
  }
  return {};
}

Result<int64_t> move_tree(const Adoption& adoption, const cgroup::Group& job) {
  int64_t moved = 0;
  for (int round = 0; round < kMostRounds; ++round) {
    const auto members = TRY(tree_members(job.layout(), adoption.root, adoption.origin, job.leaf()));
    if (members.empty()) {
      TRY(check_arrived(adoption.root, job));
      return moved;
    }
    // All before any, since no process leaves a running job again.
    for (const auto& process : members) {
      TRY(check_member(process.pid, adoption));
    }
    for (const auto& process : members) {
      TRY(move_member(process, adoption, job));
      ++moved;
    }
  }
  return fail("the processes under {} fork faster than they can be moved; stop them with SIGSTOP first",
              adoption.root.pid);
}

}  // namespace bridle::agent
