#include "controller/service/term.h"

#include <csignal>
#include <random>

#include "common/rpc/broker.h"
#include "controller/rounds/reports.h"
#include "controller/rounds/resync.h"
#include "controller/service/metrics.h"
#include "controller/service/settings_keeper.h"
#include "controller/store/leadership.h"

namespace bridle::controller {
namespace {

void dispatch_messages(Api& api, SettingsKeeper& keeper, std::span<Broker::Message> messages) {
  Cluster& cluster = api.cluster;
  for (auto& [node, message] : messages) {
    if (auto* report = std::get_if<Report>(&message)) {
      on_report(cluster, node, std::move(*report));
    } else if (auto* rpc = std::get_if<RpcRequest>(&message)) {
      std::holds_alternative<DoctorRequest>(rpc->request) ? keeper.diagnose(node, rpc->number)
                                                          : on_request(api, node, *rpc);
    } else if (auto* response = std::get_if<RpcResponse>(&message)) {
      api.client.on_response(node, std::move(*response));
    } else if (const auto* replay = std::get_if<Replay>(&message)) {
      on_replay(cluster, node, *replay);
    } else if (const auto* hello = std::get_if<Hello>(&message)) {
      on_hello(cluster, node, *hello);
    } else {
      cluster.log.warn(node + " sent a message that is not meant for the controller");
    }
  }
}

class Term {
 public:
  Term(Service& service, ClusterStore& store)
      : service_(service),
        cluster_{service.log,
                 service.settings,
                 store,
                 service.loop,
                 [this](const std::string& node, std::shared_ptr<const ClusterMessage> message) {
                   broker_->publish(Broker::to_node(node), std::move(message));
                 },
                 fmt::format("{:08x}", std::random_device()())} {}

  Status run(std::optional<int64_t> epoch) {
    cluster_.leadership = {.name = service_.name, .can_fail_over = epoch.has_value()};
    TRY(recover(cluster_));
    const Broker::Listener listener{[this](std::span<Broker::Message> messages) {
                                      run_round(cluster_,
                                                [&] { dispatch_messages(api_, keeper_, messages); });
                                    },
                                    [this] { begin_resync(cluster_); }};
    broker_ = TRY(Broker::open(service_.loop, &service_.log, service_.settings.broker, Broker::from_node("*"),
                               listener, epoch));
    cluster_.broker_session = broker_->session();
    const Watch reload = service_.loop.on_signal(SIGHUP, [this] { keeper_.reload(); });
    keeper_.start(service_.loaded);
    tick_soon();
    service_.log.info(
        fmt::format("started{}, with {} live jobs", epoch ? " to lead" : "", cluster_.jobs.size()));
    sd_notify(0, "READY=1");
    TRY(service_.loop.run());
    return cluster_.store.status();
  }

 private:
  void tick_soon() {
    tick_ = service_.loop.after(std::chrono::seconds(1), [this] {
      run_round(cluster_, [this] {
        api_.client.repeat();
        api_.server.forget_old_requests();
        do_upkeep(cluster_);
        cluster_.store.require(cluster_.leadership.can_fail_over ? review_standbys() : Status());
        cluster_.store.require(cluster_.store.status().and_then([&] { return check_has_the_nodes(); }));
      });
      metrics_.configure(service_.settings.metrics.file, service_.settings.metrics.interval);
      tick_soon();
    });
  }

  Metrics collect_metrics() {
    Metrics metrics = role_metrics(service_.name, true, !broker_->trouble());
    run_round(cluster_, [&] { add_cluster_metrics(metrics, cluster_); });
    return metrics;
  }

  // A standby shows itself only while it has a broker.
  Status review_standbys() {
    constexpr int kMostTicksWithoutABroker = 2;
    const auto& standbys = cluster_.leadership.standbys = TRY(find_standbys(cluster_.store.database()));
    ticks_without_broker_ = broker_->trouble() && !standbys.empty() ? ticks_without_broker_ + 1 : 0;
    return ticks_without_broker_ < kMostTicksWithoutABroker
               ? Status()
               : Failure(Error{fmt::format("it has no broker, and {} has", standbys.front()), EIO});
  }

  // Two controllers with stores of their own would each run the other's jobs again. Nodes heed the later
  // term, so the established one begins another, and the newcomer stops.
  Status check_has_the_nodes() {
    constexpr Duration kJustNow = std::chrono::minutes(1);
    if (!is_displaced(cluster_)) {
      return {};
    }
    const auto last_time = std::exchange(service_.displaced_at, instant_now());
    const bool is_newcomer = cluster_.resync.was_behind && instant_now() - began_ < kJustNow;
    const std::string cause = "another controller is running, with a store of its own";
    return Failure(is_newcomer || (last_time && instant_now() - *last_time < kJustNow)
                       ? Error{cause + "; run only one, or give both the same postgres in [store]", EINVAL}
                       : Error{cause, EBUSY});
  }

  Service& service_;
  Instant began_ = instant_now();
  std::unique_ptr<Broker> broker_;
  Cluster cluster_;
  Api api_{cluster_};
  SettingsKeeper keeper_{api_, service_.settings, service_.settings_file, service_.state_directory};
  MetricsFile metrics_{service_.loop, api_.workers, service_.log,
                       [this](const auto& done) { done(collect_metrics()); }};
  int ticks_without_broker_ = 0;
  Watch tick_;
};

}  // namespace

Status serve_term(Service& service, ClusterStore& store, std::optional<int64_t> epoch) {
  return Term(service, store).run(epoch);
}

}  // namespace bridle::controller
