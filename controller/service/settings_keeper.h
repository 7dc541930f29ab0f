#pragma once

#include <systemd/sd-daemon.h>

#include "common/util/text.h"
#include "controller/api/api.h"
#include "controller/rounds/rounds.h"

namespace bridle::controller {

// Reloads and checks the settings files. It reads them on a worker, since it also asks the user database.
class SettingsKeeper {
 public:
  SettingsKeeper(Api& api, ControllerSettings& settings, std::string file, std::string state_directory)
      : cluster_(api.cluster),
        workers_(api.workers),
        settings_(settings),
        file_(std::move(file)),
        state_directory_(std::move(state_directory)) {}

  void start(const Loaded<ControllerSettings>& loaded) {
    is_stale_ = !loaded.status;
    report(loaded.status);
    if (loaded.status) {
      cluster_.log.warn_if(keep_last_good(loaded.files, state_directory_));
      workers_.run([references = loaded.references] { return check_references(references); },
                   [this](const Status& found) { found || is_stale_ ? void() : report(found); });
    }
  }

  void reload() {
    wants_reload_ = true;
    read_files();
  }

  // For a node's `bridle doctor`.
  void diagnose(const std::string& node, const std::string& rpc) {
    askers_.emplace(node, rpc);
    read_files();
  }

 private:
  using Askers = std::set<std::pair<std::string, std::string>>;

  // One reading at a time serves all that asked before it began.
  void read_files() {
    if ((!wants_reload_ && askers_.empty()) || std::exchange(is_reading_, true)) {
      return;
    }
    const bool reloads = std::exchange(wants_reload_, false);
    workers_.run(
        [file = file_, directory = state_directory_, log = cluster_.log, reloads] {
          const auto loaded = load_controller_settings(file);
          log.warn_if(reloads && loaded.status ? keep_last_good(loaded.files, directory) : Status());
          return std::pair(loaded.result(), loaded.check());
        },
        [this, reloads, askers = std::exchange(askers_, {})](const auto& outcome) {
          if (reloads) {
            take(outcome.first, outcome.second);
          }
          answer(askers, outcome.second);
          is_reading_ = false;
          read_files();
        });
  }

  void take(const Result<ControllerSettings>& settings, const Status& checked) {
    is_stale_ = !settings;
    report(checked);
    if (settings) {
      settings_ = *settings;
      take_new_settings(cluster_);
      cluster_.log.info("reloaded the settings");
    }
  }

  void answer(const Askers& askers, const Status& checked) {
    std::string faults = checked ? "" : checked.error().message + "\n";
    faults +=
        is_stale_ ? "older settings are in force; reload the controller once its files are correct" : "";
    const Diagnosis diagnosis{.checks = {{.name = "controller", .ok = faults.empty(), .detail = faults},
                                         check_of_leadership(cluster_.leadership)}};
    run_round(cluster_, [&] {
      for (const auto& [node, number] : askers) {
        send_after_commit(cluster_, node, RpcResponse{number, diagnosis});
      }
    });
  }

  static Check check_of_leadership(const Leadership& leadership) {
    const bool lacks_standby = leadership.can_fail_over && leadership.standbys.empty();
    return {.name = "leader",
            .ok = !lacks_standby,
            .detail = leadership_text(leadership),
            .remedy =
                lacks_standby ? std::optional("start another controller, or see its journal") : std::nullopt};
  }

  // In the log, and on the status line of `systemctl status`.
  void report(const Status& checked) const {
    const std::string faults = checked ? "" : checked.error().message;
    cluster_.log.warn(faults + (is_stale_ ? "\nthe old settings stay in force" : ""));
    sd_notifyf(0, "STATUS=%s%s", printable(faults.substr(0, faults.find('\n'))).c_str(),
               is_stale_ ? "; the old settings stay in force" : "");
  }

  Cluster& cluster_;
  Workers& workers_;
  ControllerSettings& settings_;
  std::string file_;
  std::string state_directory_;
  Askers askers_;
  bool wants_reload_ = false;
  bool is_reading_ = false;
  bool is_stale_ = false;  // the files had a mistake when they were last loaded
};

}  // namespace bridle::controller
