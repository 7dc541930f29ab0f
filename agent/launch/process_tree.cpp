#include "agent/launch/process_tree.h"

#include <map>

#include "common/base/affinity.h"
#include "common/base/cgroup_files.h"
#include "common/base/files.h"
#include "enforce/cgroup/members.h"

namespace bridle {
namespace {

constexpr int kMostRounds = 100;

// Parents first. The agent and its children are left out, should the tree hold them.
Result<std::vector<ProcessRef>> tree_members(const cgroup::Layout& layout, const ProcessRef& root,
                                             const cgroup::Position& origin) {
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
    return !position || position->unified != origin.unified;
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

}  // namespace

Result<std::optional<uid_t>> owner_of_tree(const cgroup::Layout& layout, const ProcessRef& root,
                                           const cgroup::Position& origin) {
  const auto owner = TRY(owner_of(root.pid)).sole_uid;
  for (const auto& process : TRY(tree_members(layout, root, origin))) {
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

Result<int64_t> move_tree(const ProcessRef& root, const cgroup::Position& origin, const cgroup::Group& job,
                          bool keep_affinity) {
  int64_t moved = 0;
  for (int round = 0; round < kMostRounds; ++round) {
    const auto members = TRY(tree_members(job.layout(), root, origin));
    if (members.empty()) {
      TRY(check_arrived(root, job));
      return moved;
    }
    for (const auto& process : members) {
      const Status status = reopen(process) ? move_into_job(process.pid, job, keep_affinity) : Status();
      if (!status && status.error().code != ESRCH) {
        return Failure(status.error());
      }
      ++moved;
    }
  }
  return fail("the processes under {} fork faster than they can be moved; stop them with SIGSTOP first",
              root.pid);
}

}  // namespace bridle
