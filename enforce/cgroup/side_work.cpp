#include "enforce/cgroup/side_work.h"

#include "common/util/cgroup_files.h"
#include "common/util/files.h"
#include "enforce/cgroup/write_limits.h"

namespace bridle::cgroup {

Status limit_side_work(const Layout& layout, const Position& side, const Limits& rates) {
  const auto group = TRY(Group::make_plain(layout, side));
  TRY(write_limits(*group, rates, Limits()));
  for (const auto controller : {Controller::kCpu, Controller::kCpuset, Controller::kIo}) {
    if (!layout.on_v1(controller)) {
      continue;
    }
    for (const pid_t pid : cgroup_processes(".", group->fd())) {
      TRY(write_control(group->directory(controller) + "/cgroup.procs", std::to_string(pid)));
    }
  }
  return {};
}

Status unlimit_side_work(const Layout& layout, const Position& side) {
  const auto group = TRY(Group::open(layout, side));
  // A previous agent may have set them, so each is taken to be set.
  const Limits any{.cpus = Cpus{1}, .slots = Cpus{1}, .cores = {0}, .io_rate = Bytes{1}};
  return write_limits(*group, Limits(), any);
}

}  // namespace bridle::cgroup
