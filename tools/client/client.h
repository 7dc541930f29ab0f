#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/proto/messages.h"
#include "common/util/handles.h"
#include "tools/client/waiting.h"

namespace bridle::cli {

constexpr Duration kPatience = std::chrono::seconds(30);

struct AskOptions {
  // How long an agent that has gone away is waited for. Absent: for ever.
  std::optional<Duration> patience = kPatience;
  // How long an agent that is there may take to answer. Absent: for ever.
  std::optional<Duration> timeout;
  // The descriptor that goes with the request, asked for anew at each attempt.
  std::function<Result<int>()> descriptor;
  bool outlasts_quotas = false;  // it slows down and asks again when the agent says that it is busy
};

// A connection to the agent, which outlasts the agent's restarts: a request that was not answered is sent
// again. Its errors give the cause and the remedy.
class Client {
 public:
  explicit Client(Waiter waiter = wait_readable);

  // For a reading that is not worth waiting for: one attempt, which starts no agent.
  Result<Reply> ask_once(const Request& request, Duration timeout);
  // Sends now what the next `ask` will be given, so that several connections can wait side by side.
  Status post(const Request& request);
  Result<Reply> ask(const Request& request, const AskOptions& options = {});

  // A Refusal becomes an error.
  template <typename Answer>
  Result<Answer> ask_for(const Request& request, const AskOptions& options = {}) {
    return answer_in<Answer>(TRY(ask(request, options)));
  }

  template <typename Answer>
  static Result<Answer> answer_in(Reply reply) {
    if (auto* answer = std::get_if<Answer>(&reply)) {
      return std::move(*answer);
    }
    return not_an_answer(reply);
  }

  // After an answer that has made the connection something else.
  Fd take_socket() { return std::move(socket_); }

  // Of the latest agent; 0 if there was none, or it is outside our PID namespace.
  [[nodiscard]] pid_t agent_pid() const { return agent_pid_; }

 private:
  static Failure not_an_answer(const Reply& reply);
  Status connect_once();
  Status connect_or_start();
  Status connect_first();
  [[nodiscard]] Failure unreachable(int code) const;
  Result<Reply> exchange(const Request& request, const AskOptions& options);

  Waiter waiter_;
  std::string path_;
  bool may_start_agent_ = false;
  std::string last_words_;  // of the agent that we started
  Fd socket_;
  pid_t agent_pid_ = 0;
  bool has_connected_ = false;
  bool posted_ = false;
  bool has_job_in_hand_ = false;
};

// For requests that only read, and so can be given up.
template <typename Answer>
Result<Answer> query(Client& client, const Request& request) {
  return client.ask_for<Answer>(request, {.timeout = 2 * kPatience});
}

Result<JobRecord> fetch_job(const std::string& id);

// Has the action carried out on all the jobs, and says why any was refused. The outcomes are in the order of
// the ids.
Result<std::vector<JobOutcome>> act_on_jobs(std::span<const std::string> ids, const JobAction& action);
// 1 if any was refused.
int status_of(const std::vector<JobOutcome>& outcomes);

}  // namespace bridle::cli
