#pragma once

#include "agent/api/server.h"

namespace bridle {

struct ServiceOptions {
  std::string config;
  bool config_required = false;
  std::string state_directory;
  std::string socket;
  bool embedded = false;  // started by `bridle`; it leaves when it has been idle for a while
};

// The agent as a daemon: its signals, its periodic chores, and its orderly end.
class Service {
 public:
  Service(Node& node, ServiceOptions options) : node_(node), options_(std::move(options)), server_(node) {}

  // Returns once it has been told to stop.
  Status run();

 private:
  void reload();
  void apply_settings();
  void publish_metrics();
  void expire_records();
  void leave_if_idle(bool was_idle);
  void stop();
  void stop_when_quiet(Instant deadline);
  void clear_up();

  Node& node_;
  ServiceOptions options_;
  Server server_;
  std::vector<Watch> watches_;
  Watch metrics_timer_;
  Watch expiry_timer_;
  Watch leave_timer_;
  std::optional<std::string> metrics_file_;
  bool writing_metrics_ = false;
  bool metrics_failed_ = false;
};

}  // namespace bridle
