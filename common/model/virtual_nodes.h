// A job that CRIU saves on several nodes sees virtual nodes in their place. Each has a name and an address in
// the job's private network, and keeps both on whichever real node runs it.
#pragma once

#include <string>
#include <vector>

#include "common/model/job_id.h"
#include "common/util/fields.h"
#include "common/util/words.h"

namespace bridle {

// "c12n0". A host's name may have no underscore, so that of a task is "c12t7n0".
std::string virtual_name(const JobId& job, size_t index);
std::vector<std::string> virtual_names(const JobId& job, size_t count);
// Whether the calling process is on one of that job's.
bool is_on_virtual_node(const JobId& job);

// In 198.18.0.0/16, which is set aside for benchmarks and so is no site's.
std::string virtual_address(size_t index);
inline bool is_virtual_address(std::string_view address) { return address.starts_with("198.18."); }

// Where the job finds its scratch directory, its host files and its agent, whatever a node's settings are.
constexpr std::string_view kVirtualDirectory = "/run/bridle-job";
// On each, a server of that name starts steps. No program of the job can bind its port.
constexpr const char* kStepServerName = "bridle-stepd";
constexpr uint16_t kStepServerPort = 1023;

// What carries the network during one attempt.
struct PrivateNetwork {
  int64_t first_vni = 0;               // each node has the next, so that several can share a host
  std::vector<std::string> addresses;  // of the real nodes
  BRIDLE_FIELDS(first_vni, addresses);
};

// The nodes go through a save or a restore together. The controller orders each stage once all have reached
// the one before. A restore has only kHold, for which a node rolls its files back, and then kCommit.
enum class JointStage {
  kReady,   // it has copied memory ahead, and still runs. A save that is short of time leaves this out
  kHold,    // its processes are frozen
  kDump,    // they have been dumped
  kSeal,    // its image is on disk
  kCommit,  // the generation counts
  kAbort,
};
BRIDLE_WORDS(JointStage, "ready", "hold", "dump", "seal", "commit", "abort");

}  // namespace bridle
