// What a step and the command that started it say to each other.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/util/fields.h"
#include "common/util/job_files.h"

namespace bridle::stream {

// A piece of one channel. One with no data is the channel's end.
struct Segment {
  int64_t channel = 0;
  int64_t offset = 0;
  std::string data;

  BRIDLE_FIELDS(channel, offset, data);
};

struct Ack {
  int64_t received = 0;  // need not be sent again
  int64_t consumed = 0;  // the window begins here

  bool operator==(const Ack&) const = default;
  BRIDLE_FIELDS(received, consumed);
};

// The payload of a Datagram.
struct Packet {
  std::vector<Segment> segments;
  std::vector<Ack> acks;    // one for each channel
  bool asks_again = false;  // its sender has only just been reachable

  BRIDLE_FIELDS(segments, acks, asks_again);
};

struct WindowSize {
  static constexpr const char* kName = "resize";
  uint16_t rows = 0;
  uint16_t columns = 0;

  BRIDLE_FIELDS(rows, columns);
};

struct Terminal {
  WindowSize size;
  std::string modes;  // a struct termios, if the caller has a terminal of its own

  BRIDLE_FIELDS(size, modes);
};

// Ranks are numbered in blocks, node after node.
struct RankLayout {
  std::vector<std::string> nodes;
  std::vector<int64_t> ranks;  // on each
  int64_t own_node = 0;
  bool label = false;

  [[nodiscard]] int64_t first_on(int64_t node) const;
  [[nodiscard]] int64_t size() const { return first_on(std::ssize(nodes)); }
  BRIDLE_FIELDS(nodes, ranks, own_node, label);
};

// What sets one rank apart from the others.
struct RankPlan {
  std::vector<std::string> command;      // empty: the step's
  std::vector<std::string> environment;  // changes
  JobPaths paths;                        // in place of its streams
  // Which of those that the job has on the node are its own, counted from 0. Empty: it may use all.
  std::vector<int64_t> slots;
  std::vector<int64_t> gpus;

  BRIDLE_FIELDS(command, environment, paths, slots, gpus);
};

// The caller's first message. A step runs nothing until it has come.
struct StartStep {
  static constexpr const char* kName = "start";
  std::vector<std::string> environment;  // for ranks the whole of it, and otherwise what to add to the job's
  std::optional<std::string> directory;
  std::optional<Terminal> terminal;
  std::optional<RankLayout> layout;
  bool needs_caller = false;     // it is hung up on if that goes, or is silent for long
  bool is_for_launcher = false;  // it comes from `bridle rsh`

  std::vector<RankPlan> ranks;  // for each on this node, or for none
  bool shares_input = false;    // among all ranks; otherwise rank 0 has it
  // As under srun: a command may be in the working directory, and one that cannot be run exits with its
  // errno.
  bool is_like_srun = false;
  bool holds_allocation = false;  // it runs nothing, and ends as the caller's StepEnded says

  BRIDLE_FIELDS(environment, directory, terminal, layout, needs_caller, is_for_launcher, ranks, shares_input,
                is_like_srun, holds_allocation);
};

struct SendSignal {
  static constexpr const char* kName = "signal";
  int signal = 0;
  bool may_be_an_echo = false;  // of one that went to every process of the job

  BRIDLE_FIELDS(signal, may_be_an_echo);
};

// A rank has begun to use MPI, so the others will wait for one that leaves without it.
struct Joined {
  static constexpr const char* kName = "joined";

  BRIDLE_FIELDS();
};

// From a step, what its ranks have brought to a barrier. From the caller, that of all nodes together.
struct Fence {
  static constexpr const char* kName = "fence";
  std::string data;

  BRIDLE_FIELDS(data);
};

struct RankEnded {
  static constexpr const char* kName = "rank_ended";
  int64_t rank = 0;
  int wait_status = 0;
  bool has_finalized = false;
  bool has_aborted = false;  // by MPI_Abort, and it may not have exited yet

  BRIDLE_FIELDS(rank, wait_status, has_finalized, has_aborted);
};

struct StepEnded {
  static constexpr const char* kName = "step_ended";
  int wait_status = 0;
  bool was_ended_by_node = false;

  BRIDLE_FIELDS(wait_status, was_ended_by_node);
};

using Control = std::variant<StartStep, WindowSize, SendSignal, Joined, Fence, RankEnded, StepEnded>;

}  // namespace bridle::stream
