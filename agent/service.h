#pragma once

#include "agent/api/server.h"
#include "agent/metrics.h"
#include "agent/notify/notifier.h"
#include "common/config/loaded.h"

namespace bridle::agent {

struct ServiceOptions {
  SettingsSource settings;
  std::string state_directory;
  std::string socket;
  bool embedded = false;  // started by `bridle`; it leaves when it has been idle for a while
};

// The agent as a daemon: its signals, its periodic work, and its orderly end.
class Service {
 public:
  Service(Api& api, ServiceOptions options)
      : api_(api), options_(std::move(options)), server_(api), notifier_(api.core) {}

  // Returns once it has been told to stop. `loaded` is what came of reading the site's settings files.
  Status run(const Loaded<Settings>& loaded);

 private:
  Status join_cluster();
  void reload();
  void take_settings(Settings settings);
  void report_settings(const Status& checked);
  void apply_settings();
  void expire_records();
  void leave_if_idle(bool was_idle);
  void on_stop_signal();
  void shut_down();
  void stop_when_wound_down(Instant deadline);
  void stop();
  void stop_when_quiet(Instant deadline);
  void clear_up();

  Api& api_;
  ServiceOptions options_;
  Server server_;
  Notifier notifier_;
  MetricsFile metrics_{api_.core.loop, api_.core.queries, api_.core.log,
                       [this](const auto& done) { collect_metrics(api_, done); }};
  std::vector<Watch> watches_;
  Watch expiry_timer_;
  Watch leave_timer_;
  bool reloading_ = false;
  bool reload_again_ = false;
};

}  // namespace bridle::agent
