#include "common/broker/broker.h"

#include <nats/nats.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "common/base/handles.h"

namespace bridle {
namespace {

constexpr int64_t kReconnectMsec = 250;
constexpr int64_t kPingMsec = 2000;

constexpr size_t kMostLettersWaiting = 20'000;

Status nats_status(natsStatus status, std::string_view attempt) {
  const char* detail = nats_GetLastError(nullptr);
  return status == NATS_OK ? Status()
                           : fail("{}: {}", attempt,
                                  detail != nullptr && *detail != '\0' ? detail : natsStatus_GetText(status));
}

using NatsOptions = Handle<natsOptions, natsOptions_Destroy>;

Result<NatsOptions> nats_options(const BrokerSettings& settings) {
  natsOptions* made = nullptr;
  TRY(nats_status(natsOptions_Create(&made), "cannot prepare for the broker"));
  NatsOptions options(made);
  std::vector<const char*> servers;
  std::ranges::transform(settings.servers, std::back_inserter(servers), &std::string::c_str);
  TRY(nats_status(natsOptions_SetServers(made, servers.data(), static_cast<int>(servers.size())),
                  "cannot use those servers"));
  TRY(nats_status(natsOptions_SetSecure(made, true), "cannot use TLS"));
  TRY(nats_status(natsOptions_LoadCATrustedCertificates(made, settings.authority.c_str()),
                  "cannot load " + settings.authority));
  TRY(nats_status(natsOptions_LoadCertificatesChain(made, settings.certificate.c_str(), settings.key.c_str()),
                  "cannot load " + settings.certificate));
  // A message that waited for a new connection would be out of date, so we start afresh instead.
  natsOptions_SetAllowReconnect(made, false);
  natsOptions_SetSendAsap(made, true);
  natsOptions_SetPingInterval(made, kPingMsec);
  natsOptions_SetWriteDeadline(made, kPingMsec);
  return options;
}

}  // namespace

// One thread connects and listens, and shares this with the loop. It may outlive the Broker by a moment.
struct Broker::Shared {
  NatsOptions options;
  std::string subject;
  Fd wake{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};

  std::mutex mutex;
  std::shared_ptr<natsConnection> connection;
  std::optional<std::string> trouble = "it has not been reached yet";
  std::vector<Letter> letters;
  bool is_new = false;
  std::atomic<bool> closing = false;

  template <typename Change>
  bool tell_loop(Change change) {
    const std::scoped_lock lock(mutex);
    change();
    eventfd_write(wake.get(), 1);
    return !closing;
  }

  void take(natsMsg* received) {
    const Handle<natsMsg, natsMsg_Destroy> owned(received);
    const std::string_view from = natsMsg_GetSubject(received);
    auto message = decode_cluster_message(
        {natsMsg_GetData(received), static_cast<size_t>(natsMsg_GetDataLength(received))});
    tell_loop([&] {
      if (message && letters.size() < kMostLettersWaiting) {
        letters.push_back({std::string(from.substr(from.rfind('.') + 1)), std::move(*message)});
      }
    });
  }

  // Returns when the connection is lost, or the Broker has gone.
  Status listen() {
    natsConnection* made = nullptr;
    TRY(nats_status(natsConnection_Connect(&made, options.get()), "cannot connect"));
    const std::shared_ptr<natsConnection> current(made, natsConnection_Destroy);
    natsSubscription* subscribed = nullptr;
    TRY(nats_status(natsConnection_SubscribeSync(&subscribed, made, subject.c_str()), "cannot subscribe"));
    const Handle<natsSubscription, natsSubscription_Destroy> subscription(subscribed);
    TRY(nats_status(natsConnection_Flush(made), "cannot subscribe"));
    if (const char* refusal = nullptr; natsConnection_GetLastError(made, &refusal) != NATS_OK) {
      return fail("{}; is name the one in the certificate?", refusal);
    }
    tell_loop([&] {
      connection = current;
      trouble.reset();
      is_new = true;
    });
    for (natsMsg* received = nullptr; !closing;) {
      const natsStatus status = natsSubscription_NextMsg(&received, subscribed, INT32_MAX);
      if (status == NATS_OK) {
        take(received);
      } else if (status != NATS_TIMEOUT && status != NATS_SLOW_CONSUMER) {
        return fail("the connection was lost");
      }
    }
    return {};
  }

  void keep_listening() {
    for (Status heard = listen(); !heard; heard = listen()) {
      if (!tell_loop([&] {
            connection = nullptr;
            trouble = heard.error().message;
          })) {
        return;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(kReconnectMsec));
    }
  }
};

Result<std::unique_ptr<Broker>> Broker::open(EventLoop& loop, const Log* log, const BrokerSettings& settings,
                                             const std::string& subject, Listener listener) {
  std::unique_ptr<Broker> broker(new Broker());
  const auto shared = broker->shared_ = std::make_shared<Shared>();
  shared->options = TRY(nats_options(settings));
  shared->subject = subject;
  const auto logged = std::make_shared<std::optional<std::string>>(shared->trouble);
  broker->watch_ =
      loop.on_ready(shared->wake.get(), EPOLLIN, [log, shared, logged, listener = std::move(listener)] {
        std::unique_lock lock(shared->mutex);
        eventfd_t count = 0;
        eventfd_read(shared->wake.get(), &count);
        std::vector<Letter> letters = std::exchange(shared->letters, {});
        const bool is_new = std::exchange(shared->is_new, false);
        const auto trouble = shared->trouble;
        lock.unlock();
        if (std::exchange(*logged, trouble) != trouble && log != nullptr) {
          trouble ? log->warn("no broker: " + *trouble) : log->info("connected to the broker");
        }
        if (is_new) {
          listener.on_connect();
        }
        listener.on_letters(letters);
      });
  std::thread([shared] { shared->keep_listening(); }).detach();
  return broker;
}

Broker::~Broker() {
  std::shared_ptr<natsConnection> connection;
  shared_->tell_loop([&] {
    shared_->closing = true;
    connection = shared_->connection;
  });
  natsConnection_Close(connection.get());
}

Status Broker::publish(const std::string& subject, const ClusterMessage& message) {
  std::unique_lock lock(shared_->mutex);
  const auto connection = shared_->connection;
  lock.unlock();
  const std::string bytes = connection ? encode(message) : "";
  const natsStatus status = connection ? natsConnection_Publish(connection.get(), subject.c_str(),
                                                                bytes.data(), static_cast<int>(bytes.size()))
                                       : NATS_OK;
  return status == NATS_MAX_PAYLOAD
             ? fail("a message of {} bytes is more than the broker's max_payload", bytes.size())
             : Status();
}

std::optional<std::string> Broker::trouble() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->trouble;
}

}  // namespace bridle
