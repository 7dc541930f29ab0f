#pragma once

#include <systemd/sd-bus.h>

#include "common/util/handles.h"
#include "common/util/result.h"

namespace bridle::agent {

constexpr const char* kSystemdService = "org.freedesktop.systemd1";
constexpr const char* kSystemdObject = "/org/freedesktop/systemd1";
constexpr const char* kSystemdManager = "org.freedesktop.systemd1.Manager";

using Bus = Handle<sd_bus, sd_bus_flush_close_unref>;

inline Status bus_status(int result, std::string_view attempt) {
  return result < 0 ? fail_with_code(-result, attempt) : Status();
}

// A connection for one thread.
inline Result<Bus> open_system_bus() {
  sd_bus* connection = nullptr;
  TRY(bus_status(sd_bus_open_system(&connection),
                 "cannot reach systemd over the system bus (is dbus running?)"));
  return Bus(connection);
}

}  // namespace bridle::agent
