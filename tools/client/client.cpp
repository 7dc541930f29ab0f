#include "tools/client/client.h"

#include <sys/socket.h>

#include <cstdlib>
#include <system_error>
#include <thread>

#include "common/proto/framing.h"
#include "common/text/unit_text.h"
#include "common/util/locations.h"
#include "tools/client/embedded.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRefusingSocketPatience = 2s;
constexpr Duration kEmbeddedPatience = 5s;
// A connection that lasted this long was a recovery, so its loss begins a new outage.
constexpr Duration kSteadyConnection = 5s;
constexpr Duration kSilentOutage = 5s;

bool agent_is_away(int code) {
  return code == ENOENT || code == ECONNREFUSED || code == EAGAIN || code == EPIPE || code == ECONNRESET;
}

struct BatchOfIds {
  BatchRequest request;
  std::vector<size_t> places;  // among all the ids
  Client client;
};

// Of the jobs that are still to be asked for.
std::vector<BatchOfIds> open_batches(std::span<const std::string> ids, const JobAction& action,
                                     const std::vector<JobOutcome>& outcomes) {
  std::vector<BatchOfIds> batches;
  for (const bool cluster : {false, true}) {
    BatchOfIds batch{.request = {.action = action, .cluster = cluster}, .client = Client()};
    for (size_t index = 0; index < ids.size(); ++index) {
      if (outcomes[index].refusal && outcomes[index].refusal->retry &&
          ids[index].starts_with(kClusterPrefix) == cluster) {
        batch.request.ids.push_back({ids[index]});
        batch.places.push_back(index);
      }
    }
    if (!batch.places.empty()) {
      batches.push_back(std::move(batch));
    }
  }
  return batches;
}

// Why the same request should be sent again, if it should.
std::optional<std::string> reason_to_repeat(const Result<Reply>& reply, bool has_job_in_hand) {
  if (!reply) {
    return agent_is_away(reply.error().code) ? std::optional(reply.error().message) : std::nullopt;
  }
  const auto* refusal = std::get_if<Refusal>(&*reply);
  return refusal != nullptr && (refusal->retry || (refusal->busy && has_job_in_hand))
             ? std::optional(refusal->message)
             : std::nullopt;
}

}  // namespace

Client::Client(Waiter waiter) : waiter_(std::move(waiter)) {
  const char* chosen = std::getenv("BRIDLE_SOCKET");
  const bool is_chosen = chosen != nullptr && *chosen != '\0';
  path_ = is_chosen ? chosen : kDefaultSocket;
  may_start_agent_ = !is_chosen && geteuid() == 0;
}

Failure Client::not_an_answer(const Reply& reply) {
  if (const auto* refusal = std::get_if<Refusal>(&reply)) {
    return fail("{}", refusal->message);
  }
  return fail("the agent's answer does not fit the request; use a bridle of the agent's version");
}

Status Client::connect_once() {
  const sockaddr_un address = TRY(socket_address(path_));
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // Bounds connect() and send() on an agent that has stopped reading.
  const timeval stall{.tv_sec = 5};
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (!fd || setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &stall, sizeof(stall)) != 0 ||
      TEMP_FAILURE_RETRY(connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address))) !=
          0 ||
      getsockopt(fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return unreachable(errno);
  }
  socket_ = std::move(fd);
  agent_pid_ = peer.pid;
  has_connected_ = true;
  // A service that restarts must not find that we have put an agent of our own in its place.
  may_start_agent_ = may_start_agent_ && !is_service(agent_pid_);
  return {};
}

Status Client::connect_or_start() {
  Status connected = connect_once();
  if (connected || !may_start_agent_ ||
      (connected.error().code != ENOENT && connected.error().code != ECONNREFUSED)) {
    return connected;
  }
  last_words_ = TRY(start_embedded_agent(waiter_));
  return connect_once();
}

Status Client::connect_first() {
  Backoff backoff;
  while (true) {
    Status connected = connect_or_start();
    if (connected || !agent_is_away(connected.error().code) ||
        (connected.error().code == ENOENT && !may_start_agent_) ||
        backoff.elapsed() >= (may_start_agent_ ? kEmbeddedPatience : kRefusingSocketPatience)) {
      return connected;
    }
    TRY(waiter_(-1, backoff.next_pause()));
  }
}

Failure Client::unreachable(int code) const {
  std::string remedy = "check BRIDLE_SOCKET, and that an agent was started with that --socket";
  if (!last_words_.empty()) {
    remedy = "one was started, and said: " + last_words_;
  } else if (code == EACCES) {
    remedy = "ask an administrator for access to it";
  } else if (code == EAGAIN) {
    remedy = "the agent is not taking connections, so look at its log";
  } else if (path_ == kDefaultSocket) {
    remedy = geteuid() == 0 ? "start one with 'systemctl start bridled', or run 'bridled' to see why it fails"
                            : "ask an administrator to start the bridled service, or use sudo";
  }
  return Failure(Error{fmt::format("cannot reach an agent at {}: {}; {}", path_,
                                   std::generic_category().message(code), remedy),
                       code});
}

Result<Reply> Client::exchange(const Request& request, const AskOptions& options) {
  if (!socket_) {
    TRY(connect_or_start());
  }
  if (!std::exchange(posted_, false)) {
    const int descriptor = options.descriptor ? TRY(options.descriptor()) : -1;
    // An agent that closed the connection early may have left a refusal to read.
    if (const Status sent = send_frame(socket_.get(), encode(request), descriptor);
        !sent && sent.error().code != EPIPE && sent.error().code != ECONNRESET) {
      return Failure(sent.error());
    }
  }
  if (!TRY(waiter_(socket_.get(), options.timeout))) {
    return fail("the agent at {} gave no answer in {}; look at its log", path_,
                format_duration(options.timeout.value_or(Duration())));
  }
  return decode<Reply>(TRY(receive_frame(socket_.get(), kMaxReplySize)).bytes);
}

Result<Reply> Client::ask_once(const Request& request, Duration timeout) {
  TRY(connect_once());
  return exchange(request, {.timeout = timeout});
}

Status Client::post(const Request& request) {
  if (!has_connected_) {
    TRY(connect_first());
  }
  // If this fails, `ask` meets the same failure and deals with it.
  posted_ = send_frame(socket_.get(), encode(request)).has_value();
  return {};
}

Result<Reply> Client::ask(const Request& request, const AskOptions& options) {
  if (!has_connected_) {
    TRY(connect_first());
  }
  std::optional<Backoff> outage;
  bool announced = false;
  while (true) {
    const Instant began = instant_now();
    Result<Reply> reply = exchange(request, options);
    const auto setback = reason_to_repeat(reply, has_job_in_hand_ || options.outlasts_quotas);
    if (!reply || setback) {
      socket_.reset();
    }
    if (!setback) {
      has_job_in_hand_ = has_job_in_hand_ || (reply && std::holds_alternative<Accepted>(*reply));
      return reply;
    }
    if (!outage || (!reply && reply.error().code == EPIPE && instant_now() - began > kSteadyConnection)) {
      outage.emplace();
    }
    if (options.patience && outage->elapsed() >= *options.patience) {
      return fail("gave up after {}: {}", format_duration(*options.patience), *setback);
    }
    if (outage->elapsed() >= kSilentOutage && !std::exchange(announced, true)) {
      say(fmt::format("waiting for the agent at {} to come back", path_));
    }
    TRY(waiter_(-1, outage->next_pause()));
  }
}

Result<std::vector<JobOutcome>> act_on_jobs(std::span<const std::string> ids, const JobAction& action) {
  std::vector<JobOutcome> outcomes(ids.size(), {.refusal = Refusal{.retry = true}});
  for (Backoff backoff; backoff.elapsed() < kPatience; std::this_thread::sleep_for(backoff.next_pause())) {
    std::vector<BatchOfIds> batches = open_batches(ids, action, outcomes);
    if (batches.empty()) {
      break;
    }
    // The node's jobs and the cluster's side by side, so that neither starts while the others end.
    for (BatchOfIds& batch : batches) {
      TRY(batch.client.post(batch.request));
    }
    for (BatchOfIds& batch : batches) {
      const auto reply = TRY(batch.client.ask_for<BatchReply>(batch.request, {.outlasts_quotas = true}));
      for (size_t index = 0; index < reply.outcomes.size(); ++index) {
        outcomes.at(batch.places.at(index)) = reply.outcomes[index];
      }
    }
  }
  for (const JobOutcome& outcome : outcomes) {
    if (outcome.refusal) {
      say(outcome.refusal->message);
    }
  }
  return outcomes;
}

int status_of(const std::vector<JobOutcome>& outcomes) {
  return std::ranges::any_of(outcomes, [](const JobOutcome& outcome) { return outcome.refusal.has_value(); })
             ? 1
             : 0;
}

Result<JobRecord> fetch_job(const std::string& id) {
  Client client;
  return TRY(query<JobReply>(client, ShowRequest{{id}})).record;
}

}  // namespace bridle::cli
