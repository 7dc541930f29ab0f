#include "agent/jobs/strays.h"

#include <fmt/format.h>
#include <sys/epoll.h>

#include "agent/jobs/lifecycle.h"
#include "enforce/cgroup/members.h"

namespace bridle {
namespace {

struct Roundup {
  bool under_way = false;
  bool again = false;
};

using Groups = std::map<JobId, std::shared_ptr<const cgroup::Group>>;
using Returned = std::map<JobId, std::vector<pid_t>>;

Result<Returned> return_all(const Node& node, const Groups& groups) {
  const auto strays = TRY(node.sampler->find_strays());
  Returned returned;
  for (const auto& [id, group] : groups) {
    if (auto pids = return_strays(node, strays, *group); !pids.empty()) {
      returned[id] = std::move(pids);
    }
  }
  return returned;
}

// It is repeated until it finds none, since a stray may fork while it is being moved.
void round_up(Node& node, const std::shared_ptr<Roundup>& roundup) {
  roundup->again = std::exchange(roundup->under_way, true);
  if (roundup->again) {
    return;
  }
  Groups groups;
  for (const auto& job : node.jobs.all()) {
    if (job->group && job->is_active() && node.sampler->had_strays(job->group->id())) {
      groups[job->record.id] = job->group;
    }
  }
  node.workers.run([&node, groups] { return groups.empty() ? Returned() : return_all(node, groups); },
                   [&node, roundup](const Result<Returned>& returned) {
                     roundup->under_way = false;
                     if (!returned) {
                       node.log.warn(returned.error().message);
                       return;
                     }
                     for (const auto& [id, pids] : *returned) {
                       if (const JobPtr job = node.jobs.find(id)) {
                         note_strays(node, *job, pids);
                       }
                     }
                     if (roundup->again || !returned->empty()) {
                       round_up(node, roundup);
                     }
                   });
}

}  // namespace

Watch watch_for_strays(Node& node) {
  if (node.sampler->stray_alarm() < 0) {
    return {};
  }
  const auto roundup = std::make_shared<Roundup>();
  round_up(node, roundup);
  return node.loop.on_ready(node.sampler->stray_alarm(), EPOLLIN, [&node, roundup] {
    node.sampler->acknowledge_strays();
    round_up(node, roundup);
  });
}

std::vector<pid_t> return_strays(const Node& node, const std::vector<Stray>& strays,
                                 const cgroup::Group& group) {
  std::vector<pid_t> moved;
  for (const auto& stray : strays) {
    if (stray.group == group.id() && cgroup::move_process(node.layout, stray.pid, group.leaf())) {
      moved.push_back(stray.pid);
    }
  }
  return moved;
}

void note_strays(Node& node, const Job& job, const std::vector<pid_t>& pids) {
  const std::string message =
      pids.size() == 1 ? fmt::format("process {} left the job's cgroup, and was put back", pids.front())
                       : fmt::format("{} processes left the job's cgroup, and were put back", pids.size());
  carry_out(node,
            {.job = job.record.id,
             .rule = "escape",
             .message = message,
             .evidence = {fact("processes", std::ssize(pids)), fact("first_pid", int64_t{pids.front()})}});
}

}  // namespace bridle
