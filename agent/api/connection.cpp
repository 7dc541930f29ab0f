#include "agent/api/connection.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "enforce/policy/requests.h"

namespace bridle::agent {

void send_refusal(int socket, const Refusal& refusal) {
  std::ignore = send_frame(socket, encode(Reply(refusal)));
}

Connection::Connection(Api& api, Fd socket, std::shared_ptr<Allowance> allowance, bool is_spare,
                       std::function<void(Connection&)> on_close)
    : api_(api),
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
  watch_ = api_.core.loop.on_ready(socket_.get(), EPOLLIN, [this] { shared_from_this()->on_ready(); });
}

void Connection::turn_away(const Error& error) {
  ++api_.refusals;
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
  const QuotaSettings& quota = api_.core.settings.quota;
  const Status paced = allowance_->admit_request(quota.requests_per_second, instant_now());
  auto decoded = decode<Request>(frame.bytes);
  const RequestRule rule = decoded ? rule_for(*decoded) : RequestRule();
  if (!paced && rule.cost != Cost::kEndsJobs) {
    answer(Refusal{.message = paced.error().message, .busy = true});
    return {};
  }
  Request request = TRY(std::move(decoded));
  if (is_spare_ && rule.cost != Cost::kEndsJobs && rule.cost != Cost::kFindsJobs) {
    answer(Refusal{.message = too_many_connections(quota.connections).message, .busy = true});
    on_close_(*this);
    return {};
  }
  std::shared_ptr<const void> place;
  if (rule.cost == Cost::kSlow) {
    const auto admitted = allowance_->admit_slow_request();
    if (!admitted) {
      answer(Refusal{.message = admitted.error().message, .retry = true});
      return {};
    }
    place = *admitted;
  }
  const Call call{.caller = caller_,
                  .connection = weak_from_this(),
                  .reply =
                      [weak = weak_from_this(), place](const Reply& reply) {
                        if (const auto connection = weak.lock()) {
                          connection->answer(reply);
                        }
                      },
                  .take_socket = [this] { return hand_over(); }};
  return route(api_, call, std::move(request), std::move(frame.descriptor));
}

void Connection::answer(const Reply& reply) {
  api_.refusals += std::holds_alternative<Refusal>(reply) ? 1 : 0;
  handling_ = false;
  request_bytes_ = 0;
  output_ = framed(encode(reply));
  if (const Status within = account(); !within) {
    turn_away(within.error());
  } else {
    flush();
  }
}

ClientSocket Connection::hand_over() {
  watch_ = {};
  const auto close = [weak = weak_from_this()](const void* /*nothing*/) {
    if (const auto connection = weak.lock()) {
      connection->on_close_(*connection);
    }
  };
  return {std::move(socket_), {nullptr, close}};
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

}  // namespace bridle::agent
