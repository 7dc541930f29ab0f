#include "enforce/policy/gangs.h"

#include <algorithm>
#include <map>

namespace bridle {
namespace {

// A party, with what it takes of each node.
class Row {
 public:
  explicit Row(std::span<const Cpus> capacity) : capacity_(capacity) {}

  [[nodiscard]] bool has_room(const Gang& gang) const {
    return !members.contains(gang.id) && std::ranges::all_of(gang.nodes, [&](uint32_t node) {
      const auto taken = widths_.find(node);
      return taken == widths_.end() || (taken->second + width_of(gang.slots, gang.cores) <= capacity_[node] &&
                                        std::ranges::none_of(gang.cores, [&](int core) {
                                          return cores_.contains({node, core});
                                        }));
    });
  }

  void add(const Gang& gang) {
    members.insert(gang.id);
    for (const uint32_t node : gang.nodes) {
      widths_[node] = widths_[node] + width_of(gang.slots, gang.cores);
      for (const int core : gang.cores) {
        cores_.emplace(node, core);
      }
    }
  }

  Party members;

 private:
  std::span<const Cpus> capacity_;
  std::map<uint32_t, Cpus> widths_;
  std::set<std::pair<uint32_t, int>> cores_;
};

bool add_to_first_with_room(std::vector<Row>& rows, const Gang& gang) {
  const auto row = std::ranges::find_if(rows, [&](const Row& each) { return each.has_room(gang); });
  if (row != rows.end()) {
    row->add(gang);
  }
  return row != rows.end();
}

// Longest first, and then "never", so that of two parties that agree so far the fuller one comes first.
std::vector<Instant> waits_in(const Party& party, std::span<const Gang> gangs) {
  std::vector<Instant> waits = {Instant::max()};
  for (const Gang& gang : gangs) {
    if (party.contains(gang.id)) {
      waits.push_back(gang.waiting_since);
    }
  }
  std::sort(waits.begin(), waits.end());
  return waits;
}

}  // namespace

Cpus width_of(Cpus slots, const CoreList& cores) { return std::max(slots, Cpus::whole(std::ssize(cores))); }

std::vector<Party> form_parties(std::span<const Gang> gangs, const std::vector<Cpus>& capacity) {
  std::vector<Gang> widest_first(gangs.begin(), gangs.end());
  std::stable_sort(widest_first.begin(), widest_first.end(), [](const Gang& left, const Gang& right) {
    return width_of(left.slots, left.cores) > width_of(right.slots, right.cores);
  });
  std::vector<Row> rows;
  for (const Gang& gang : widest_first) {
    if (!add_to_first_with_room(rows, gang)) {
      rows.emplace_back(capacity).add(gang);
    }
  }
  // One more party for each in a round, so that the spare room is shared out evenly.
  for (bool promoted = true; promoted;) {
    promoted = false;
    for (const Gang& gang : widest_first) {
      promoted |= add_to_first_with_room(rows, gang);
    }
  }
  std::vector<Party> parties;
  parties.reserve(rows.size());
  for (Row& row : rows) {
    parties.push_back(std::move(row.members));
  }
  return parties;
}

size_t next_party(std::span<const Party> parties, std::span<const Gang> gangs) {
  std::vector<std::vector<Instant>> waits;
  waits.reserve(parties.size());
  for (const Party& party : parties) {
    waits.push_back(waits_in(party, gangs));
  }
  return std::min_element(waits.begin(), waits.end()) - waits.begin();
}

std::optional<size_t> continuing_party(std::span<const Party> parties, const Party& running) {
  std::optional<size_t> best;
  ptrdiff_t most_kept = 0;
  for (size_t index = 0; index < parties.size(); ++index) {
    const auto kept = std::count_if(running.begin(), running.end(),
                                    [&](const JobId& id) { return parties[index].contains(id); });
    if (kept > most_kept) {
      best = index;
      most_kept = kept;
    }
  }
  return best;
}

}  // namespace bridle
