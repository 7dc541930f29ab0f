#pragma once

#include <array>
#include <unordered_map>

#include "controller/schedule/schedule.h"

// Which nodes could ever take a job, whatever runs on them now.
namespace bridle::placing {

using HostIndex = uint32_t;
using HostList = std::vector<HostIndex>;
// Domains and regions are numbered together. A node that is in none is in kNoZone, which has no rules.
using ZoneIndex = uint32_t;
constexpr ZoneIndex kNoZone = 0;

class HostNames {
 public:
  explicit HostNames(std::span<const Host> hosts);

  [[nodiscard]] std::optional<HostIndex> find(std::string_view name) const;
  // Leaves out those that are not known.
  [[nodiscard]] HostList find_all(const std::vector<std::string>& names) const;

 private:
  std::unordered_map<std::string_view, HostIndex> indexes_;
};

// The nodes of one domain that suit a job. There are as many as it needs, or more.
struct Reach {
  ZoneIndex domain = kNoZone;
  HostList hosts;
};

class SiteMap {
 public:
  struct Address {
    ZoneIndex domain = kNoZone;
    ZoneIndex region = kNoZone;
    bool overflow = false;
  };

  SiteMap(const PlacementSettings& settings, std::span<const Host> hosts);
  SiteMap(const SiteMap&) = delete;
  SiteMap& operator=(const SiteMap&) = delete;

  [[nodiscard]] const HostNames& names() const { return names_; }
  [[nodiscard]] const Address& address(HostIndex host) const { return addresses_[host]; }
  [[nodiscard]] size_t zone_count() const { return zones_.size(); }
  [[nodiscard]] const Zone& zone(ZoneIndex index) const { return *zones_[index]; }
  // "domain batch", "region gpu", or "the cluster"
  [[nodiscard]] std::string title(ZoneIndex index) const;

  // In the order of the settings. The error says, for each domain, what rules the job out.
  [[nodiscard]] Result<std::vector<Reach>> reach_of(const Claim& claim) const;

 private:
  // Nodes that gates and features cannot tell apart, so that those are checked once for all of them.
  struct Group {
    Address address;
    HostList hosts;
    Resources least;  // that each of them has
  };
  // The tests that a node must pass, in order.
  enum Test { kRegionGate, kFeatures, kSlots, kMemory, kGpus, kCpuFeatures, kTestCount };
  struct Sifting {
    HostList ordinary;
    HostList overflow;
    std::array<int64_t, kTestCount> failed{};
    std::vector<ZoneIndex> closed;
    HostIndex with_other_cpu = 0;
    Resources largest;
  };

  void add_zones(const PlacementSettings& settings);
  void sift(const Group& group, const Claim& claim, Sifting& sifting) const;
  void sift_by_cpu(const Claim& claim, HostList& hosts, Sifting& sifting) const;
  [[nodiscard]] Result<HostList> suitable_in(ZoneIndex domain, std::span<const Group> groups,
                                             const Claim& claim) const;
  [[nodiscard]] std::string too_few(ZoneIndex domain, const Claim& claim, const Sifting& sifting) const;
  [[nodiscard]] std::string failure_of(Test test, const std::string& place, int64_t left, const Claim& claim,
                                       const Sifting& sifting) const;

  std::span<const Host> hosts_;
  HostNames names_;
  Zone no_rules_;
  std::vector<const Zone*> zones_;  // kNoZone, the domains, and then the regions
  ZoneIndex first_region_ = 0;
  std::vector<Address> addresses_;
  std::vector<Resources> sizes_;
  std::vector<Group> groups_;
  // For each node, the first with the same CPU features. They are long lists, compared only if a job asks.
  mutable HostList cpu_models_;
};

}  // namespace bridle::placing
