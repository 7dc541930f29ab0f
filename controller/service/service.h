// The running controller: it stands by until it may lead, and leads until it is stopped or loses its store.
#pragma once

#include "common/runtime/event_loop.h"
#include "common/runtime/log.h"
#include "controller/settings/controller_settings.h"

namespace bridle::controller {

// What lasts from term to term.
struct Service {
  const Log& log;
  std::string name;
  std::string settings_file;
  std::string state_directory;
  Loaded<ControllerSettings> loaded;
  ControllerSettings settings;  // those, or the last that had no mistake
  EventLoop loop;
  bool is_stopping = false;
  std::optional<Instant> displaced_at;
};

// Reads the settings files. Fails if there are no settings to go on with.
Status load_settings(Service& service);
// An error with the code EINVAL is one that a restart would not mend.
Status serve_cluster(Service& service);

}  // namespace bridle::controller
