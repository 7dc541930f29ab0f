#pragma once

#include "agent/api/allowance.h"
#include "agent/api/api.h"
#include "common/proto/framing.h"

namespace bridle::agent {

// One client. It never blocks, and reads no request until it has sent the last answer.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Api& api, Fd socket, std::shared_ptr<Allowance> allowance, bool is_spare,
             std::function<void(Connection&)> on_close);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  void serve(std::shared_ptr<const Caller> caller);
  void turn_away(const Error& error);
  [[nodiscard]] bool has_unsent_answer() const { return !output_.empty(); }

 private:
  void on_ready();
  void read_request();
  Status dispatch(Frame frame);
  void answer(const Reply& reply);
  void flush();
  ClientSocket hand_over();
  Status account();

  Api& api_;
  Fd socket_;
  std::shared_ptr<Allowance> allowance_;
  bool is_spare_;
  std::function<void(Connection&)> on_close_;
  std::shared_ptr<const Caller> caller_;
  FrameReader reader_{kMaxRequestSize};
  std::string output_;
  size_t sent_ = 0;
  int64_t request_bytes_ = 0;  // of the request being handled
  int64_t accounted_bytes_ = 0;
  bool handling_ = false;
  Watch watch_;
};

// For a socket that is about to be closed. If the answer does not fit at once, it is lost.
void send_refusal(int socket, const Refusal& refusal);

}  // namespace bridle::agent
