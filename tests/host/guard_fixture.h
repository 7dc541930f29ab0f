#pragma once

#include "tests/host/callers.h"
#include "tests/host/sharing_fixture.h"

namespace bridle::test {

// A span of settings, which emulation stretches.
inline std::string span_of(int milliseconds) {
  return fmt::format("'{}ms'", milliseconds * (in_vm() ? 4 : 1));
}

// The actions that a rule has recorded, in order.
inline Args actions_of(const Agent& agent, const std::string& rule) {
  Args actions;
  for (const Json& event : agent.json({"events", "--rule", rule})) {
    actions.push_back(event["action"]);
  }
  return actions;
}

// The rule's first event with that action.
inline Json await_event(const Agent& agent, const std::string& rule, const std::string& action) {
  Json found;
  const auto look = [&] {
    const Json events = agent.json({"events", "--rule", rule});
    const auto event = std::find_if(events.begin(), events.end(),
                                    [&](const Json& each) { return each["action"] == action; });
    found = event == events.end() ? Json() : *event;
    return !found.is_null();
  };
  if (!eventually(look)) {
    throw std::runtime_error(fmt::format("{} did not {}:\n{}", rule, action, agent.bridle({"events"}).out));
  }
  return found;
}

}  // namespace bridle::test
