#include "enforce/cgroup/reclaim.h"

#include <sys/sysinfo.h>

#include <algorithm>

#include "common/util/files.h"

namespace bridle::cgroup {
namespace {

std::optional<std::string> why_memory_stays(const Group& job) {
  struct sysinfo host {};
  if (sysinfo(&host) == 0 && host.totalswap == 0) {
    return "this host has no swap, so only page cache can be freed";
  }
  if (trim(job.read(Controller::kMemory, "memory.swap.max").value_or("")) == "0") {
    return "the job may not swap, so only page cache can be freed; `bridle set --swap` allows it";
  }
  return std::nullopt;
}

}  // namespace

Result<Reclaimed> reclaim(const Group& job) {
  const bool v1 = job.layout().on_v1(Controller::kMemory);
  const auto resident = [&]() -> Result<Bytes> {
    const std::string text =
        TRY(job.read(Controller::kMemory, v1 ? "memory.usage_in_bytes" : "memory.current"));
    return Bytes{to_number<int64_t>(trim(text)).value_or(0)};
  };
  const std::string control =
      job.directory(Controller::kMemory) + (v1 ? "/memory.force_empty" : "/memory.reclaim");
  if (access(control.c_str(), F_OK) != 0) {
    return fail(
        "this host cannot reclaim a job's memory: that needs the memory controller and, on cgroup v2, Linux "
        "5.19");
  }
  const Bytes before = TRY(resident());
  // EAGAIN only says that not all of it could go.
  if (const Status asked = write_control(control, std::to_string(before.count));
      !asked && asked.error().code != EAGAIN) {
    return Failure(asked.error());
  }
  const Bytes after = TRY(resident());
  return Reclaimed{
      .freed = std::max(before - after, Bytes{0}), .resident = after, .shortfall = why_memory_stays(job)};
}

}  // namespace bridle::cgroup
