#include "agent/guards/slice_bus.h"

#include <algorithm>

#include "agent/core/bus.h"
#include "enforce/cgroup/inherited.h"
#include "enforce/cgroup/write_limits.h"

namespace bridle::agent {
namespace {

using BusMessage = Handle<sd_bus_message, sd_bus_message_unref>;
using SliceValues = std::vector<SliceValue>;

bool is_per_device(const SliceChange& change) {
  return change.property == kReadRate || change.property == kWriteRate;
}

std::string unit_of(const SliceChange& change) { return fmt::format("user-{}.slice", change.uid); }

// Where systemd keeps what it is told at run time. That would hide the site's later changes until the next
// boot.
std::string drop_in_of(const SliceChange& change) {
  return fmt::format("/run/systemd/system.control/{}.d/50-{}.conf", unit_of(change),
                     change.property == kCpuQuota ? "CPUQuota" : change.property);
}

Status checked_for(const SliceChange& change, int result) {
  return bus_status(result,
                    fmt::format("systemd did not give or take {} of {}", change.property, unit_of(change)));
}

int64_t from_bus(uint64_t amount) {
  return static_cast<int64_t>(std::min<uint64_t>(amount, kUnlimitedCount));
}
uint64_t to_bus(int64_t amount) { return amount == kUnlimitedCount ? UINT64_MAX : amount; }

Result<SliceValues> get_values(sd_bus* bus, const SliceChange& change) {
  const std::string object = fmt::format("{}/unit/user_2d{}_2eslice", kSystemdObject, change.uid);
  sd_bus_message* reply = nullptr;
  TRY(checked_for(change, sd_bus_get_property(bus, kSystemdService, object.c_str(),
                                              "org.freedesktop.systemd1.Slice", change.property.c_str(),
                                              nullptr, &reply, is_per_device(change) ? "a(st)" : "t")));
  const BusMessage owned(reply);
  uint64_t amount = 0;
  if (!is_per_device(change)) {
    TRY(checked_for(change, sd_bus_message_read(reply, "t", &amount)));
    return SliceValues{{.amount = from_bus(amount)}};
  }
  SliceValues values;
  TRY(checked_for(change, sd_bus_message_enter_container(reply, 'a', "(st)")));
  for (const char* device = nullptr; sd_bus_message_read(reply, "(st)", &device, &amount) > 0;) {
    values.push_back({device, from_bus(amount)});
  }
  std::sort(values.begin(), values.end());
  return values;
}

// A list is added to, unless it is first given as empty.
Status set_values(sd_bus* bus, const SliceChange& change, const SliceValues& values) {
  const auto check = [&](int result) { return checked_for(change, result); };
  const char* name = change.property.c_str();
  sd_bus_message* call = nullptr;
  TRY(check(sd_bus_message_new_method_call(bus, &call, kSystemdService, kSystemdObject, kSystemdManager,
                                           "SetUnitProperties")));
  const BusMessage owned(call);
  TRY(check(sd_bus_message_append(call, "sb", unit_of(change).c_str(), 1)));
  TRY(check(sd_bus_message_open_container(call, 'a', "(sv)")));
  if (is_per_device(change)) {
    TRY(check(sd_bus_message_append(call, "(sv)", name, "a(st)", 0)));
  }
  for (const auto& [device, amount] : values) {
    TRY(check(is_per_device(change)
                  ? sd_bus_message_append(call, "(sv)", name, "a(st)", 1, device.c_str(), to_bus(amount))
                  : sd_bus_message_append(call, "(sv)", name, "t", to_bus(amount))));
  }
  TRY(check(sd_bus_message_close_container(call)));
  return check(sd_bus_call(bus, call, 0, nullptr, nullptr));
}

// systemd leaves a device's limit in the kernel when that device leaves the list.
SliceValues with_ours_lifted(const SliceChange& change) {
  SliceValues values;
  for (const SliceValue& ours : change.our_values) {
    values.push_back({ours.device, kUnlimitedCount});
  }
  return values;
}

std::optional<int64_t> in_kernel(const cgroup::Layout& layout, const SliceChange& change) {
  const std::string path = "/user.slice/" + unit_of(change);
  const Limits limits = cgroup::limits_at(layout, {path, std::vector(cgroup::kControllers.size(), path)});
  if (change.property == kCpuQuota) {
    return limits.cpus ? std::optional(limits.cpus->milli * 1000) : std::nullopt;
  }
  const auto size = change.property == kMemoryMax ? limits.memory : limits.io_rate;
  return size ? std::optional(size->count) : std::nullopt;
}

}  // namespace

Status prepare(SliceChange& change) {
  const Bus bus = TRY(open_system_bus());
  change.our_values = change.site_values = TRY(get_values(bus.get(), change));
  change.makes_drop_in = access(drop_in_of(change).c_str(), F_OK) != 0;
  int64_t least = change.cap;
  for (SliceValue& value : change.our_values) {
    value.amount = std::min(value.amount, change.cap);
    least = std::min(least, value.amount);
  }
  // The site may know a disk by another name, so no disk gets more than the site gives to any.
  for (const std::string& disk : is_per_device(change) ? cgroup::disks() : std::vector<std::string>()) {
    const std::string device = "/dev/block/" + disk;
    if (std::ranges::count(change.our_values, device, &SliceValue::device) == 0) {
      change.our_values.push_back({device, least});
    }
  }
  std::sort(change.our_values.begin(), change.our_values.end());
  return {};
}

Status impose(const cgroup::Layout& layout, const SliceChange& change) {
  const Bus bus = TRY(open_system_bus());
  TRY(set_values(bus.get(), change, change.our_values));
  // systemd has written to the kernel by the time that it answers another call.
  TRY(get_values(bus.get(), change));
  if (in_kernel(layout, change).value_or(kUnlimitedCount) > change.cap) {
    return fail("systemd took {} for {}, but the kernel does not show it", change.property, unit_of(change));
  }
  return {};
}

Status undo(const SliceChange& change) {
  const Bus bus = TRY(open_system_bus());
  const SliceValues present = TRY(get_values(bus.get(), change));
  if (present != change.our_values && !(is_per_device(change) && present == with_ours_lifted(change))) {
    return {};
  }
  if (is_per_device(change)) {
    TRY(set_values(bus.get(), change, with_ours_lifted(change)));
    TRY(get_values(bus.get(), change));
  }
  TRY(set_values(bus.get(), change, change.site_values));
  TRY(get_values(bus.get(), change));
  // systemd's own way to remove one would take the site's drop-ins too.
  if (const std::string path = drop_in_of(change); change.makes_drop_in) {
    unlink(path.c_str());
    rmdir(cgroup::parent_path(path).c_str());
  }
  return {};
}

Status forget_drop_ins(const cgroup::Layout& layout, std::span<const SliceChange> undone) {
  if (std::ranges::none_of(undone, [&](const SliceChange& change) {
        return change.makes_drop_in &&
               access(layout.directory({.unified = "/user.slice/" + unit_of(change)}).c_str(), F_OK) == 0;
      })) {
    return {};
  }
  const Bus bus = TRY(open_system_bus());
  return bus_status(sd_bus_call_method(bus.get(), kSystemdService, kSystemdObject, kSystemdManager, "Reload",
                                       nullptr, nullptr, ""),
                    "systemd did not reload");
}

}  // namespace bridle::agent
