#include "agent/launch/scope.h"

#include <systemd/sd-daemon.h>

#include <map>

#include "agent/core/bus.h"
#include "common/util/files.h"
#include "common/util/units.h"

namespace bridle::agent {
namespace {

constexpr auto kBusPatience = std::chrono::seconds(60);

using Results = std::map<std::string, std::string>;

int note_result(sd_bus_message* message, void* results, sd_bus_error* /*error*/) {
  uint32_t id = 0;
  const char* job = nullptr;
  const char* unit = nullptr;
  const char* result = nullptr;
  if (sd_bus_message_read(message, "uoss", &id, &job, &unit, &result) > 0) {
    (*static_cast<Results*>(results))[unit] = result;
  }
  return 0;
}

// Scopes would otherwise get TasksMax=15%. Before systemd 253 they have no OOMPolicy, and act as with
// "continue".
Status request_scope(sd_bus* bus, const std::string& unit, const std::string& slice, pid_t keeper,
                     bool oom_policy) {
  sd_bus_error error{};
  const Handle<sd_bus_error, sd_bus_error_free> owned_error(&error);
  const int result = sd_bus_call_method(
      bus, kSystemdService, kSystemdObject, kSystemdManager, "StartTransientUnit", &error, nullptr,
      "ssa(sv)a(sa(sv))", unit.c_str(), "fail", 7, "Description", "s", "Bridle jobs", "Slice", "s",
      slice.c_str(), "Delegate", "b", 1, "PIDs", "au", 1, static_cast<uint32_t>(keeper), "TasksMax", "t",
      UINT64_MAX, "CollectMode", "s", "inactive-or-failed", oom_policy ? "OOMPolicy" : "KillMode", "s",
      oom_policy ? "continue" : "control-group", 0);
  if (result >= 0) {
    return {};
  }
  if (oom_policy && sd_bus_error_has_name(&error, SD_BUS_ERROR_PROPERTY_READ_ONLY) != 0) {
    return request_scope(bus, unit, slice, keeper, false);
  }
  return fail("systemd did not start the scope {} in {}: {}", unit, slice,
              error.message != nullptr ? error.message : "");
}

}  // namespace

bool host_runs_systemd() { return sd_booted() > 0; }

bool host_is_shutting_down() {
  const auto bus = open_system_bus();
  char* state = nullptr;
  if (!bus || sd_bus_get_property_string(bus->get(), kSystemdService, kSystemdObject, kSystemdManager,
                                         "SystemState", nullptr, &state) < 0) {
    return false;
  }
  const std::unique_ptr<char, decltype(&std::free)> owned(state, std::free);
  return std::string_view(state) == "stopping";
}

std::string slice_of(std::string_view cgroup_path) {
  // Slices further down, such as app.slice, belong to a user's own manager.
  std::string_view slice = "bridle.slice";
  for (const auto name : split(cgroup_path, "/")) {
    if (!name.ends_with(".slice")) {
      break;
    }
    // systemd puts "_" before a name that could be taken for a controller's file.
    slice = name.substr(name.starts_with('_') ? 1 : 0);
  }
  return std::string(slice);
}

Status start_scope(const std::string& unit, const std::string& slice, pid_t keeper) {
  Results results;
  const Bus bus = TRY(open_system_bus());
  TRY(bus_status(sd_bus_match_signal(bus.get(), nullptr, kSystemdService, kSystemdObject, kSystemdManager,
                                     "JobRemoved", note_result, &results),
                 "cannot listen to systemd"));
  TRY(request_scope(bus.get(), unit, slice, keeper, true));
  for (const Instant deadline = instant_now() + kBusPatience; !results.contains(unit);) {
    if (instant_now() > deadline) {
      return fail("systemd did not start the scope {} within {} s", unit, kBusPatience.count());
    }
    const int processed = sd_bus_process(bus.get(), nullptr);
    TRY(bus_status(processed == 0 ? sd_bus_wait(bus.get(), 1'000'000) : processed,
                   "lost the connection to systemd"));
  }
  return results[unit] == "done" ? Status()
                                 : fail("systemd could not start the scope {}: {}", unit, results[unit]);
}

}  // namespace bridle::agent
