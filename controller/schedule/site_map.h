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

using GroupIndex = uint32_t;

// The nodes of one domain that suit a job. There are as many as it needs, or more.
struct Reach {
  ZoneIndex domain = kNoZone;
  std::vector<GroupIndex> groups;
  HostList only;  // if any, the job must have just these
};

class SiteMap {
 public:
  struct Address {
    ZoneIndex domain = kNoZone;
    ZoneIndex region = kNoZone;
    bool overflow = false;
  };

  // Nodes that differ only in what runs on them, so that all else is checked once for all of them.
  struct Group {
    Address address;
    const Host* like = nullptr;
    std::vector<const Reservation*> reservations;
    HostList hosts;
  };

  explicit SiteMap(const Situation& situation);
  SiteMap(const SiteMap&) = delete;
  SiteMap& operator=(const SiteMap&) = delete;

  [[nodiscard]] const HostNames& names() const { return names_; }
  [[nodiscard]] const Address& address(HostIndex host) const { return addresses_[host]; }
  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }
  [[nodiscard]] GroupIndex group_of(HostIndex host) const { return group_of_[host]; }
  [[nodiscard]] size_t host_count() const { return hosts_.size(); }
  [[nodiscard]] HostList hosts_in(const Reach& reach) const;
  [[nodiscard]] int64_t size_of(const Reach& reach) const;
  [[nodiscard]] size_t zone_count() const { return zones_.size(); }
  [[nodiscard]] const Zone& zone(ZoneIndex index) const { return *zones_[index]; }
  // "domain batch", "region gpu", or "the cluster"
  [[nodiscard]] std::string title(ZoneIndex index) const;

  // In the order of the settings. The error says, for each domain, what rules the job out.
  [[nodiscard]] Result<std::vector<Reach>> reach_of(const JobRequest& request) const;

 private:
  // The tests that a node must pass, in order.
  enum Test {
    kName,
    kRegionGate,
    kFeatures,
    kCores,
    kDevices,
    kSlots,
    kMemory,
    kGpus,
    kCpuFeatures,
    kTestCount
  };
  struct Sifting {
    std::vector<GroupIndex> ordinary;
    std::vector<GroupIndex> overflow;
    int64_t passed = 0;
    int64_t passed_overflow = 0;
    std::array<int64_t, kTestCount> failed{};
    std::vector<ZoneIndex> closed;
    const Host* with_other_cpu = nullptr;
    Resources largest;
  };

  void add_zones(const PlacementSettings& settings);
  void form_groups(const Situation& situation);
  [[nodiscard]] std::optional<Test> failed_test(const Group& group, const JobRequest& request,
                                                Sifting& sifting) const;
  [[nodiscard]] Result<Reach> suitable_in(ZoneIndex domain, std::optional<HostIndex> only,
                                          const JobRequest& request) const;
  [[nodiscard]] std::string too_few(ZoneIndex domain, const JobRequest& request,
                                    const Sifting& sifting) const;
  [[nodiscard]] std::string failure_of(Test test, const std::string& place, int64_t left,
                                       const JobRequest& request, const Sifting& sifting) const;

  const Situation& situation_;
  std::span<const Host> hosts_;
  HostNames names_;
  Zone no_rules_;
  std::vector<const Zone*> zones_;  // kNoZone, the domains, and then the regions
  ZoneIndex first_region_ = 0;
  std::vector<Address> addresses_;
  std::vector<Group> groups_;
  std::vector<GroupIndex> group_of_;
};

}  // namespace bridle::placing
