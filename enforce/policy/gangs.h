#pragma once

#include <set>
#include <span>
#include <vector>

#include "common/model/job_record.h"

// The gang matrix: gangs whose CPUs do not overlap form a party, and the parties take turns.
namespace bridle {

struct Gang {
  JobId id;
  Cpus slots;
  CoreList cores;                  // if it is pinned; otherwise any CPUs will do
  Instant waiting_since;           // the end of its last turn, or its arrival
  std::vector<uint32_t> nodes{0};  // as indexes into the capacities
};

using Party = std::set<JobId>;

// The CPUs that a gang takes while it runs.
Cpus width_of(Cpus slots, const CoreList& cores);

// Packs the gangs into few parties, and then adds each to every other party that has room for it. A gang that
// is wider than a node's capacity has that node to itself.
std::vector<Party> form_parties(std::span<const Gang> gangs, const std::vector<Cpus>& capacity);

// The party that the longest waits are in. Since the choice looks at gangs and not at parties, no gang
// starves however often they are repacked.
size_t next_party(std::span<const Party> parties, std::span<const Gang> gangs);

// After a repacking in mid-turn: the party that disturbs the fewest running gangs. Absent if none is running.
std::optional<size_t> continuing_party(std::span<const Party> parties, const Party& running);

}  // namespace bridle
