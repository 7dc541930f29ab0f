// Steps, and the streams between a step and the command that started it. See docs/architecture.md.
#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "common/model/job_id.h"
#include "common/model/limits.h"
#include "common/util/fields.h"

namespace bridle {

// With neither, there is one for each slot.
struct RankCounts {
  std::optional<int64_t> tasks;
  std::optional<int64_t> tasks_per_node;

  std::vector<std::string> nodes;  // in place of those, from a caller that lays the ranks out itself

  BRIDLE_FIELDS(tasks, tasks_per_node, nodes);
};

// Starts bridle-step inside a job, once for each token. Answered by StepStarted.
struct ExecRequest {
  static constexpr const char* kName = "exec";
  JobId id;
  std::string node;   // empty: the job's first
  std::string token;  // random; it also names the stream
  std::vector<std::string> command;
  std::optional<RankCounts> ranks;  // for `launch`
  std::string peer;                 // the caller's node, by the controller's word
  Limits limits;                    // of the step, within the job's

  BRIDLE_FIELDS(id, node, token, command, ranks, peer, limits);
};

struct StepStarted {
  static constexpr const char* kName = "step_started";
  std::vector<std::string> nodes;
  std::vector<int64_t> ranks;  // on each of those, for `launch`

  BRIDLE_FIELDS(nodes, ranks);
};

// bridle-step passes the value of this signal on to its commands, as a signal.
inline int relaying_signal() { return SIGRTMIN; }

// What a step must know to reach its caller.
struct StreamAddress {
  std::string token;
  std::string peer;

  BRIDLE_FIELDS(token, peer);
};

// Makes the connection one end of a stream. It is answered by Done, and from then on each frame is a
// Datagram.
struct AttachRequest {
  static constexpr const char* kName = "attach";
  std::string token;
  bool is_step = false;
  std::vector<std::string> peers;  // the nodes of the other ends

  BRIDLE_FIELDS(token, is_step, peers);
};

constexpr size_t kLargestDatagram = 128 << 10;

// Agents pass it on without reading its payload, and may drop it.
struct Datagram {
  static constexpr const char* kName = "datagram";
  std::string node;  // that it is for, or from
  std::string payload;
  bool is_gone = false;        // the other end has closed for good
  bool has_new_route = false;  // the agent has reached the broker, so anything sent so far may be lost
  std::optional<std::string> trouble;  // why it has not
  // Only between agents, and by the sending agent's word.
  std::string token;
  uid_t uid = 0;
  bool is_for_step = false;

  BRIDLE_FIELDS(node, payload, is_gone, has_new_route, trouble, token, uid, is_for_step);
};

}  // namespace bridle
