#pragma once

#include <functional>
#include <memory>

#include "common/proto/messages.h"
#include "enforce/policy/access.h"
#include "enforce/policy/verdict.h"

namespace bridle::controller {

// A request that has come through a node, and is yet to be answered.
struct Call {
  Identity caller;
  bool is_vouched_for = false;  // otherwise it may only look
  bool is_operator = false;
  std::string node;
  std::optional<JobId> inside;  // the job that the caller is in
  std::weak_ptr<const void> interest;
  std::function<void(Reply)> reply;
  std::string number;    // the same when it is repeated, even to another controller
  Act act = Act::kList;  // what the request does to the job that it names

  void refuse(const Error& error) const { reply(Refusal{.message = error.message, .code = error.code}); }
};

// An event that a request caused. `what` follows the caller's name.
inline Event event_by(const Call& call, Open<EventKind> action, std::string_view what,
                      Rule rule = Rule::kRequest) {
  return {.action = std::move(action),
          .rule = rule,
          .message = fmt::format("{} {}", call.caller.user, what),
          .evidence = {fact("by_user", call.caller.user)}};
}

}  // namespace bridle::controller
