#include "controller/service/standby.h"

#include <systemd/sd-daemon.h>

#include <csignal>

#include "common/rpc/broker.h"
#include "controller/service/metrics.h"
#include "controller/store/leadership.h"

namespace bridle::controller {
namespace {

constexpr Duration kLockPollInterval = std::chrono::milliseconds(100);

class Standby {
 public:
  Standby(Service& service, const std::string& postgres) : service_(service), postgres_(postgres) {}

  Result<std::unique_ptr<Postgres>> run(Duration pause) {
    // No node has that name, so nothing comes.
    broker_ = TRY(Broker::open(service_.loop, nullptr, service_.settings.broker, Broker::from_node("~"),
                               {[](std::span<Broker::Message> /*messages*/) {}, [] {}}));
    const Watch reload =
        service_.loop.on_signal(SIGHUP, [this] { service_.log.warn_if(load_settings(service_)); });
    timer_ = service_.loop.after(std::max(pause, kLockPollInterval), [this] { poll(); });
    sd_notify(0, "READY=1");
    TRY(service_.loop.run());
    return service_.is_stopping ? nullptr : std::move(database_);
  }

 private:
  // Without a broker it would lead no one, so it does not even show itself.
  Result<bool> try_for_lock() {
    if (const auto trouble = broker_->trouble()) {
      return fail("no broker: {}", *trouble);
    }
    if (!database_) {
      database_ = TRY(connect_as_controller(postgres_, service_.name));
    }
    TRY(depose_silent_leader(*database_));
    return try_to_lead(*database_);
  }

  void poll() {
    const Result<bool> leads = try_for_lock();
    if (leads == true) {
      service_.loop.quit();
      return;
    }
    database_ = leads ? std::move(database_) : nullptr;
    metrics_.configure(service_.settings.metrics.file, service_.settings.metrics.interval);
    const std::string state =
        leads ? "standing by, since another controller leads" : "standing by, but " + leads.error().message;
    if (std::exchange(state_, state) != state) {
      leads ? service_.log.info(state) : service_.log.warn(state);
      sd_notifyf(0, "STATUS=%s", state.c_str());
    }
    timer_ = service_.loop.after(kLockPollInterval, [this] { poll(); });
  }

  Service& service_;
  const std::string& postgres_;
  std::unique_ptr<Broker> broker_;
  std::unique_ptr<Postgres> database_;
  std::string state_;
  Workers worker_{service_.loop, 1};
  MetricsFile metrics_{service_.loop, worker_, service_.log, [this](const auto& done) {
                         done(role_metrics(service_.name, false, !broker_->trouble()));
                       }};
  Watch timer_;
};

}  // namespace

Result<std::unique_ptr<Postgres>> stand_by(Service& service, const std::string& postgres, Duration pause) {
  return Standby(service, postgres).run(pause);
}

}  // namespace bridle::controller
