#pragma once

#include <fmt/format.h>

#include <algorithm>

#include "controller/schedule/empty_cluster.h"
#include "tests/unit/properties.h"
#include "tests/unit/refusals.h"

namespace bridle::schedule_test {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using Kind = Decision::Kind;
using Names = std::vector<std::string>;

// Nodes n1, n2… of 4 slots and 4G, and jobs 0, 1… in order of arrival.
struct Site {
  explicit Site(int64_t nodes) {
    const Resources size{Cpus::whole(4), mebibytes(4096)};
    for (int64_t node = 1; node <= nodes; ++node) {
      hosts.push_back({.name = fmt::format("n{}", node), .offer = size, .size = size, .up = true});
    }
  }

  Bank& bank(const std::string& name, int64_t shares, const std::string& parent = "root") {
    return accounts.banks[name] = {name, parent, shares};
  }
  // A queued job of a user who has one share of that bank.
  JobRequest& of(const std::string& bank, const std::string& user, int64_t nodes = 1, int64_t slots = 4) {
    if (member_of(accounts.banks.at(bank), user) == nullptr) {
      accounts.banks.at(bank).members.push_back({user});
    }
    JobRequest& request = queued(nodes, slots);
    request.bank = bank;
    request.owner.user = user;
    return request;
  }
  void used(const std::string& bank, const std::string& user, double usage) {
    accounts.balances[{bank, user}] = {bank, user, usage, now};
  }
  [[nodiscard]] Decision decision_on(size_t request) const {
    const std::vector<Decision> decisions = decide();
    return decisions.at(std::ranges::find(decisions, request, &Decision::request) - decisions.begin());
  }
  // Carries out the starts, and says whose they were.
  Names start_jobs() {
    Names started;
    for (const Decision& decision : decide()) {
      JobRequest& request = requests[decision.request];
      if (decision.kind == Kind::kStart) {
        request.standing = Standing::kRunning;
        request.placed = decision.nodes;
        started.push_back(request.id.text);
      }
      request.aging_since = decision.ages ? request.aging_since.value_or(now) : request.aging_since;
    }
    return started;
  }
  // Jobs end at their limits.
  void let_pass(Duration time) {
    now += time;
    for (JobRequest& request : requests) {
      request.duration -=
          request.standing == Standing::kRunning && request.duration != Duration::max() ? time : Duration(0);
    }
    std::erase_if(requests, [](const JobRequest& request) { return request.duration <= Duration(0); });
  }

  JobRequest& queued(int64_t nodes, int64_t slots, JobClass rank = JobClass::kNormal) {
    return requests.emplace_back(JobRequest{.id = {std::to_string(submitted++)},
                                            .owner = {1000, "ada", {"staff"}},
                                            .nodes = nodes,
                                            .demand = {Cpus::whole(slots)},
                                            .rank = rank});
  }
  JobRequest& running(const Names& nodes, int64_t slots, JobClass rank = JobClass::kNormal) {
    JobRequest& request = queued(std::ssize(nodes), slots, rank);
    request.standing = Standing::kRunning;
    request.placed = nodes;
    return request;
  }
  [[nodiscard]] Situation situation() const { return {settings, hosts, requests, accounts, now}; }
  [[nodiscard]] std::vector<Decision> decide() const { return schedule(situation()); }
  // "0 start n1 n2", "1 wait: …"
  [[nodiscard]] Names plan() const {
    constexpr auto kWords =
        std::to_array({"start", "resume", "preempt", "move", "wait: ", "announce", "hurry"});
    Names lines;
    for (const Decision& decision : decide()) {
      lines.push_back(fmt::format("{} {}{}{}{}", decision.request,
                                  kWords.at(static_cast<size_t>(decision.kind)),
                                  decision.nodes.empty() ? "" : " ", fmt::join(decision.nodes, " "),
                                  decision.kind == Kind::kWait ? decision.reason : ""));
    }
    return lines;
  }
  [[nodiscard]] std::string refusal_of(const JobRequest& request) const {
    return refusal(EmptyCluster(settings, hosts).check_could_run(request));
  }

  PlacementSettings settings;
  std::vector<Host> hosts;
  std::vector<JobRequest> requests;
  Accounts accounts;
  int64_t submitted = 0;
  Time now{1h};
};

}  // namespace bridle::schedule_test
