#include "common/rpc/broker.h"

#include <nats/nats.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "common/proto/framing.h"
#include "common/rpc/session_filter.h"
#include "common/util/handles.h"

namespace bridle {
namespace {

constexpr int64_t kReconnectMsec = 250;
constexpr int64_t kPingMsec = 2000;

constexpr size_t kMostMessagesWaiting = 20'000;
constexpr size_t kMostUnsent = 200'000;
// Well within the smallest max_payload that a broker has by default.
constexpr size_t kPieceBytes = 256 << 10;
constexpr auto kLastSendPatience = std::chrono::milliseconds(500);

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

// One thread connects and listens, and another sends. They share this with the loop, which never calls the
// NATS library, since any of its calls can wait for a broker that hangs. They may outlive the Broker by a
// moment.
struct Broker::Shared {
  NatsOptions options;
  std::string subject;
  Fd wake{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};

  std::mutex mutex;
  std::shared_ptr<natsConnection> connection;
  std::optional<std::string> trouble = "it has not been reached yet";
  std::vector<Message> messages;
  bool is_new = false;
  std::atomic<bool> closing = false;
  std::optional<std::string> loss;  // the latest message that was dropped, and why
  std::deque<std::pair<std::string, std::shared_ptr<const ClusterMessage>>> unsent;
  bool has_sent_all = false;
  std::condition_variable sending;

  int64_t session = 0;

  // By sender, and only for the listening thread.
  std::map<std::string, Envelope> unfinished;
  std::map<std::string, SessionFilter> sessions;

  template <typename Change>
  bool tell_loop(Change change) {
    std::unique_lock lock(mutex);
    // The loop takes all that wait at once, so it has been woken for those.
    const bool is_woken = !messages.empty();
    change();
    lock.unlock();
    if (!is_woken) {
      eventfd_write(wake.get(), 1);
    }
    return !closing;
  }

  void note_loss(std::string why) {
    tell_loop([&] { loss = std::move(why); });
  }

  // Nothing until the last piece. One that follows a lost piece is dropped, and its message will be repeated.
  Result<std::optional<ClusterMessage>> assemble(const std::string& sender, std::string_view bytes) {
    Envelope envelope = TRY(decode<Envelope>(bytes));
    if (envelope.protocol != kProtocol) {
      return Hello{envelope.protocol};
    }
    if (!sessions[sender].admits(envelope.session, instant_now())) {
      return fail("it is from a daemon that has been replaced");
    }
    if (auto before = unfinished.extract(sender); envelope.index > 0) {
      if (!before || before.mapped().index + 1 != envelope.index ||
          before.mapped().piece.size() > kMaxReplySize) {
        return fail("a piece of it is missing, or it is too long");
      }
      envelope.piece = std::move(before.mapped().piece) + envelope.piece;
    }
    if (envelope.index + 1 < envelope.count) {
      unfinished[sender] = std::move(envelope);
      return std::nullopt;
    }
    return TRY(decode<ClusterMessage>(envelope.piece));
  }

  void take(natsMsg* received) {
    const Handle<natsMsg, natsMsg_Destroy> owned(received);
    const std::string from = natsMsg_GetSubject(received);
    auto message =
        assemble(from, {natsMsg_GetData(received), static_cast<size_t>(natsMsg_GetDataLength(received))});
    tell_loop([&] {
      if (!message || messages.size() >= kMostMessagesWaiting) {
        loss = fmt::format("a message on {} was dropped: {}", from,
                           message ? "too many wait to be read" : message.error().message);
      } else if (*message) {
        messages.push_back({from.substr(from.rfind('.') + 1), std::move(**message)});
      }
    });
  }

  void send(natsConnection* current, const std::string& to, const ClusterMessage& message) {
    const std::string bytes = encode(message);
    Envelope envelope{.protocol = kProtocol,
                      .count = static_cast<int64_t>((bytes.size() + kPieceBytes - 1) / kPieceBytes),
                      .session = session};
    if (std::holds_alternative<Hello>(message)) {
      envelope.probe = encode(RpcRequest{.number = "hello", .request = DoctorRequest{}});
    }
    for (; envelope.index < envelope.count; ++envelope.index) {
      envelope.piece = bytes.substr(envelope.index * kPieceBytes, kPieceBytes);
      const std::string sealed = encode(envelope);
      const natsStatus status =
          natsConnection_Publish(current, to.c_str(), sealed.data(), static_cast<int>(sealed.size()));
      if (status == NATS_MAX_PAYLOAD) {
        note_loss(
            fmt::format("a message of {} bytes is more than the broker's max_payload; give it at least 1MB",
                        sealed.size()));
        return;
      }
      // A write that timed out may have stopped in mid-message, and nothing can follow that.
      if (status != NATS_OK) {
        natsConnection_Close(current);
        return;
      }
    }
  }

  void keep_sending() {
    std::unique_lock lock(mutex);
    for (; !closing || !unsent.empty(); sending.wait(lock, [&] { return closing || !unsent.empty(); })) {
      auto outgoing = std::exchange(unsent, {});
      auto current = connection;
      lock.unlock();
      for (; current && !outgoing.empty() && !natsConnection_IsClosed(current.get()); outgoing.pop_front()) {
        send(current.get(), outgoing.front().first, *outgoing.front().second);
      }
      outgoing.clear();
      current = nullptr;
      lock.lock();
    }
    const auto current = connection;
    lock.unlock();
    natsConnection_Close(current.get());
    lock.lock();
    has_sent_all = true;
    sending.notify_all();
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
      std::shared_ptr<natsConnection> lost;  // destroyed outside the lock
      if (!tell_loop([&] {
            lost = std::move(connection);
            unsent.clear();
            trouble = heard.error().message;
          })) {
        return;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(kReconnectMsec));
    }
  }
};

Result<std::unique_ptr<Broker>> Broker::open(EventLoop& loop, const Log* log, const BrokerSettings& settings,
                                             const std::string& subject, Listener listener,
                                             std::optional<int64_t> session) {
  std::unique_ptr<Broker> broker(new Broker());
  const auto shared = broker->shared_ = std::make_shared<Shared>();
  shared->options = TRY(nats_options(settings));
  shared->subject = subject;
  shared->session = session.value_or(time_now().time_since_epoch().count());
  const auto logged = std::make_shared<std::optional<std::string>>(shared->trouble);
  broker->watch_ =
      loop.on_ready(shared->wake.get(), EPOLLIN, [log, shared, logged, listener = std::move(listener)] {
        std::unique_lock lock(shared->mutex);
        eventfd_t count = 0;
        eventfd_read(shared->wake.get(), &count);
        std::vector<Message> messages = std::exchange(shared->messages, {});
        const bool is_new = std::exchange(shared->is_new, false);
        const auto loss = std::exchange(shared->loss, std::nullopt);
        const auto trouble = shared->trouble;
        lock.unlock();
        if (loss && log != nullptr) {
          log->warn(*loss);
        }
        if (std::exchange(*logged, trouble) != trouble && log != nullptr) {
          trouble ? log->warn("no broker: " + *trouble) : log->info("connected to the broker");
        }
        if (is_new) {
          listener.on_connect();
        }
        listener.on_messages(messages);
      });
  std::thread([shared] { shared->keep_listening(); }).detach();
  std::thread([shared] { shared->keep_sending(); }).detach();
  return broker;
}

int64_t Broker::session() const { return shared_->session; }

Broker::~Broker() {
  std::unique_lock lock(shared_->mutex);
  shared_->closing = true;
  shared_->sending.notify_all();
  shared_->sending.wait_for(lock, kLastSendPatience, [&] { return shared_->has_sent_all; });
}

void Broker::publish(std::string subject, std::shared_ptr<const ClusterMessage> message) {
  std::unique_lock lock(shared_->mutex);
  if (shared_->unsent.size() >= kMostUnsent) {
    lock.unlock();
    shared_->note_loss("a message was dropped: too many wait to be sent");
  } else if (shared_->connection) {
    shared_->unsent.emplace_back(std::move(subject), std::move(message));
    lock.unlock();
    shared_->sending.notify_all();
  }
}

std::optional<std::string> Broker::trouble() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->trouble;
}

}  // namespace bridle
