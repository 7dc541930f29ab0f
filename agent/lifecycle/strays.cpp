#include "agent/lifecycle/strays.h"

#include <fmt/format.h>
#include <sys/epoll.h>

#include "enforce/cgroup/members.h"

namespace bridle::agent {
namespace {

struct Roundup {
  bool under_way = false;
  bool again = false;
};

using Groups = std::map<JobId, std::shared_ptr<const cgroup::Group>>;
using Returned = std::map<JobId, std::vector<pid_t>>;

Result<Returned> return_all(const Accounting& accounting, const Groups& groups) {
  const auto strays = TRY(accounting.sampler->find_strays());
  Returned returned;
  for (const auto& [id, group] : groups) {
    if (auto pids = return_strays(accounting.core, strays, *group); !pids.empty()) {
      returned[id] = std::move(pids);
    }
  }
  return returned;
}

// It is repeated until it finds none, since a stray may fork while it is being moved.
void round_up(Lifecycle& lifecycle, const std::shared_ptr<Roundup>& roundup) {
  roundup->again = std::exchange(roundup->under_way, true);
  if (roundup->again) {
    return;
  }
  Groups groups;
  for (const auto& job : lifecycle.core.jobs.unqueued()) {
    if (job->group && job->is_active() && lifecycle.accounting.sampler->had_strays(job->group->id())) {
      groups[job->record.id] = job->group;
    }
  }
  lifecycle.core.workers.run(
      [&lifecycle, groups] { return groups.empty() ? Returned() : return_all(lifecycle.accounting, groups); },
      [&lifecycle, roundup](const Result<Returned>& returned) {
        roundup->under_way = false;
        if (!returned) {
          lifecycle.core.log.warn(returned.error().message);
          return;
        }
        for (const auto& [id, pids] : *returned) {
          if (const JobPtr job = lifecycle.core.jobs.find(id)) {
            note_strays(lifecycle, *job, pids);
          }
        }
        if (roundup->again || !returned->empty()) {
          round_up(lifecycle, roundup);
        }
      });
}

}  // namespace

Watch watch_for_strays(Lifecycle& lifecycle) {
  if (lifecycle.accounting.sampler->stray_alarm() < 0) {
    return {};
  }
  const auto roundup = std::make_shared<Roundup>();
  round_up(lifecycle, roundup);
  return lifecycle.core.loop.on_ready(lifecycle.accounting.sampler->stray_alarm(), EPOLLIN,
                                      [&lifecycle, roundup] {
                                        lifecycle.accounting.sampler->acknowledge_strays();
                                        round_up(lifecycle, roundup);
                                      });
}

std::vector<pid_t> return_strays(const Core& core, const std::vector<Stray>& strays,
                                 const cgroup::Group& group) {
  std::vector<pid_t> moved;
  for (const auto& stray : strays) {
    if (stray.group == group.id() && cgroup::move_process(core.layout, stray.pid, group.leaf())) {
      moved.push_back(stray.pid);
    }
  }
  return moved;
}

void note_strays(Lifecycle& lifecycle, const Job& job, const std::vector<pid_t>& pids) {
  const std::string message =
      pids.size() == 1 ? fmt::format("process {} left the job's cgroup, and was put back", pids.front())
                       : fmt::format("{} processes left the job's cgroup, and were put back", pids.size());
  carry_out(lifecycle,
            {.job = job.record.id,
             .rule = Rule::kEscape,
             .message = message,
             .evidence = {fact("processes", std::ssize(pids)), fact("first_pid", int64_t{pids.front()})}});
}

}  // namespace bridle::agent
