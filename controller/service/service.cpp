#include "controller/service/service.h"

#include <systemd/sd-daemon.h>

#include <csignal>

#include "common/config/cluster_values.h"
#include "common/util/text.h"
#include "controller/service/standby.h"
#include "controller/service/term.h"
#include "controller/store/backup.h"
#include "controller/store/leadership.h"
#include "controller/store/schema.h"

namespace bridle::controller {
namespace {

// The nodes would bring back the jobs, but not the banks, the usage or the older records.
Status check_nothing_is_left_behind(const StorePlace& place, Postgres& database) {
  if (TRY(format_of(database)) > 0 || access(place.file().c_str(), F_OK) != 0) {
    return {};
  }
  return Failure(Error{fmt::format("{0} is empty, and the cluster's store is in {1}; move it there with "
                                   "`bridle-controller restore {1}`, or delete that file to begin afresh",
                                   database.name(), printable(place.file())),
                       EINVAL});
}

Status lead_on_file(Service& service, const StorePlace& place) {
  while (true) {
    ClusterStore store = TRY(ClusterStore::open(place.file()));
    if (Status term = serve_term(service, store, std::nullopt);
        term || term.error().code != EBUSY || service.is_stopping) {
      return term;
    }
    service.log.warn("taking the nodes back, since another controller is running with a store of its own");
  }
}

Status lead_on_server(Service& service, const StorePlace& place, std::unique_ptr<Postgres> database) {
  TRY(check_nothing_is_left_behind(place, *database));
  ClusterStore store = TRY(ClusterStore::open(std::move(database)));
  // They may have changed while it stood by.
  service.log.warn_if(load_settings(service));
  return serve_term(service, store, TRY(take_epoch(store.database())));
}

}  // namespace

Status load_settings(Service& service) {
  auto loaded = load_controller_settings(service.settings_file);
  const auto last_good = loaded.status ? std::nullopt : read_last_good(service.state_directory);
  auto settings = last_good ? parse_controller_settings(*last_good).result() : loaded.result();
  if (!settings || !check_broker_files(settings->broker)) {
    return loaded.status.and_then([&] { return check_broker_files(settings->broker); });
  }
  service.loaded = std::move(loaded);
  service.settings = *std::move(settings);
  return {};
}

Status serve_cluster(Service& service) {
  block_signals({SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGXFSZ});
  service.loop = TRY(EventLoop::create());
  const auto stop = [&service] {
    service.is_stopping = true;
    service.loop.quit();
  };
  const std::array signals{service.loop.on_signal(SIGINT, stop), service.loop.on_signal(SIGTERM, stop)};
  const StorePlace place{service.state_directory, service.settings.store.postgres};
  if (!place.postgres) {
    return lead_on_file(service, place);
  }
  // So that one whose every term fails at once leaves the lock to another.
  constexpr Duration kPauseAfterATerm = std::chrono::milliseconds(500);
  for (Duration pause{}; !service.is_stopping; pause = kPauseAfterATerm) {
    auto database = TRY(stand_by(service, *place.postgres, pause));
    const Status term = database ? lead_on_server(service, place, std::move(database)) : Status();
    if (!term && term.error().code != EIO && term.error().code != ENOSPC && term.error().code != EBUSY) {
      return term;
    }
    if (!term) {
      service.log.warn("no longer the leader: " + term.error().message);
    }
  }
  return {};
}

}  // namespace bridle::controller
