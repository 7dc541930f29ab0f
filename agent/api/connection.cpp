#include "agent/api/connection.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "agent/cluster/link.h"

namespace bridle {
namespace {

// These read another process's memory, the whole store, or the host, on threads that all users share.
bool is_slow(const Request& request) {
  if (const auto* list = std::get_if<ListRequest>(&request)) {
    return list->all;
  }
  return std::holds_alternative<AdoptRequest>(request) || std::holds_alternative<UsageRequest>(request) ||
         std::holds_alternative<DoctorRequest>(request) || std::holds_alternative<EventsRequest>(request) ||
         std::holds_alternative<StandingRequest>(request) ||
         std::holds_alternative<OverviewRequest>(request) || std::holds_alternative<DiscardRequest>(request);
}

bool ends_jobs(const Request& request) {
  const auto* batch = std::get_if<BatchRequest>(&request);
  return std::holds_alternative<KillRequest>(request) ||
         (batch != nullptr && std::holds_alternative<KillRequest>(batch->action));
}

bool finds_jobs(const Request& request) {
  return std::holds_alternative<ListRequest>(request) || std::holds_alternative<ShowRequest>(request);
}

}  // namespace

void send_refusal(int socket, const Refusal& refusal) {
  std::ignore = send_frame(socket, encode(Reply(refusal)));
}

Connection::Connection(Node& node, Fd socket, std::shared_ptr<Allowance> allowance, bool is_spare,
                       std::function<void(Connection&)> on_close)
    : node_(node),
      socket_(std::move(socket)),
      allowance_(std::move(allowance)),
      is_spare_(is_spare),
      on_close_(std::move(on_close)) {
  ++allowance_->connections;
}

Connection::~Connection() {
  --allowance_->connections;
  std::ignore = allowance_->account_bytes(-accounted_bytes_);
}

void Connection::serve(std::shared_ptr<const Caller> caller) {
  caller_ = std::move(caller);
  watch_ = node_.loop.on_ready(socket_.get(), EPOLLIN, [this] { shared_from_this()->on_ready(); });
}

void Connection::turn_away(const Error& error) {
  ++node_.tallies.refusals;
  if (sent_ == 0) {
    send_refusal(socket_.get(), {.message = error.message});
  }
  on_close_(*this);
}

void Connection::on_ready() {
  if (has_unsent_answer()) {
    flush();
  } else if (handling_) {
    // Nothing is polled for meanwhile, so this is a hang-up.
    on_close_(*this);
  } else {
    read_request();
  }
}

Status Connection::account() {
  const auto held = static_cast<int64_t>(reader_.buffered() + output_.size()) + request_bytes_;
  return allowance_->account_bytes(held - std::exchange(accounted_bytes_, held));
}

void Connection::read_request() {
  auto frame = reader_.read(socket_.get());
  if (!frame && frame.error().code != EMSGSIZE) {
    on_close_(*this);
    return;
  }
  request_bytes_ = frame && *frame ? std::ssize((*frame)->bytes) : 0;
  if (const Status within = frame ? account() : Failure(frame.error()); !within) {
    turn_away(within.error());
  } else if (*frame) {
    handling_ = true;
    watch_.set_poll_events(0);
    if (const Status handled = dispatch(std::move(**frame)); !handled) {
      answer(Refusal{.message = handled.error().message, .code = handled.error().code});
    }
  }
}

Status Connection::dispatch(Frame frame) {
  const QuotaSettings& quota = node_.settings.quota;
  const Status paced = allowance_->admit_request(quota.requests_per_second, instant_now());
  auto decoded = decode_request(frame.bytes);
  // No quota keeps a user from ending their jobs.
  if (!paced && !(decoded && ends_jobs(*decoded))) {
    answer(Refusal{.message = paced.error().message, .busy = true});
    return {};
  }
  Request request = TRY(std::move(decoded));
  if (is_spare_ && !ends_jobs(request) && !finds_jobs(request)) {
    answer(Refusal{.message = too_many_connections(quota.connections).message, .busy = true});
    on_close_(*this);
    return {};
  }
  std::shared_ptr<const void> place;
  if (is_slow(request)) {
    const auto admitted = allowance_->admit_slow_request();
    if (!admitted) {
      answer(Refusal{.message = admitted.error().message, .retry = true});
      return {};
    }
    place = *admitted;
  }
  const Call call{.caller = caller_,
                  .connection = weak_from_this(),
                  .reply = [weak = weak_from_this(), place](const Reply& reply) {
                    if (const auto connection = weak.lock()) {
                      connection->answer(reply);
                    }
                  }};
  if (is_for_controller(node_, request)) {
    return ask_controller(node_, call, std::move(request));
  }
  return handle_here(node_, call, std::move(request), std::move(frame.descriptor));
}

Status handle_here(Node& node, const Call& call, Request request, Fd descriptor) {
  return std::visit(
      [&]<typename Kind>(Kind& chosen) -> Status {
        if constexpr (requires { handle(node, call, std::move(chosen), Fd()); }) {
          return handle(node, call, std::move(chosen), std::move(descriptor));
        } else if constexpr (requires { handle(node, call, chosen); }) {
          return handle(node, call, chosen);
        } else {
          return fail("that is for a cluster's jobs, whose ids begin with {}", kClusterPrefix);
        }
      },
      request);
}

void Connection::answer(const Reply& reply) {
  node_.tallies.refusals += std::holds_alternative<Refusal>(reply) ? 1 : 0;
  handling_ = false;
  request_bytes_ = 0;
  output_ = framed(encode(reply));
  if (const Status within = account(); !within) {
    turn_away(within.error());
  } else {
    flush();
  }
}

void Connection::flush() {
  const ssize_t count = send(socket_.get(), output_.data() + sent_, output_.size() - sent_, MSG_NOSIGNAL);
  if (count < 0 && errno != EAGAIN) {
    on_close_(*this);
    return;
  }
  sent_ += std::max<ssize_t>(count, 0);
  if (sent_ == output_.size()) {
    std::string().swap(output_);
    sent_ = 0;
    std::ignore = account();
  }
  watch_.set_poll_events(has_unsent_answer() ? EPOLLOUT : EPOLLIN);
}

}  // namespace bridle
