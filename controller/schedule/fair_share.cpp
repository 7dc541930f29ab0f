#include "controller/schedule/fair_share.h"

#include <cmath>
#include <unordered_map>

#include "controller/schedule/gates.h"

namespace bridle {
namespace {

double decayed(const FairShareSettings& settings, double usage, Duration age) {
  return age > Duration(0) ? usage * std::exp2(-to_seconds(age) / to_seconds(settings.half_life)) : usage;
}

// With a part of what it will cost if it uses all that it has asked for.
double running_cost(const FairShareSettings& settings, const JobRequest& request) {
  const Duration rest = request.duration == Duration::max() ? Duration(0) : request.duration;
  const Cpus slots = placing::total_slots(request);
  const double per_second =
      cost_of(settings,
              {.cpu = Duration(slots.milli * 1000),
               .wall = std::chrono::seconds(1),
               .sampled = {.memory_byte_seconds = static_cast<double>(request.demand.memory.count) *
                                                  static_cast<double>(request.nodes)}},
              slots, request.rank, request.choice);
  return decayed(settings, request.cost, request.ran_for / 2) +
         settings.anticipated_cost * per_second * to_seconds(rest);
}

// Finds the node of a user in a bank, and makes it if there is none.
class AccountIndex {
 public:
  AccountIndex(const Accounts& accounts, std::vector<ShareTree::Node>& nodes) : nodes_(nodes) {
    std::multimap<std::string_view, const Bank*> children;
    for (const auto& [name, bank] : accounts.banks) {
      children.emplace(bank.parent, &bank);
    }
    nodes.push_back({.bank = accounts.find(kRootBank)});
    for (ShareTree::Index at = 0; at < nodes.size(); ++at) {
      const Bank& bank = *nodes[at].bank;
      banks_[bank.name] = at;
      for (auto [child, end] = children.equal_range(bank.name); child != end; ++child) {
        nodes.push_back({.bank = child->second, .parent = at, .shares = child->second->shares});
      }
    }
    users_.resize(nodes.size());
    for (ShareTree::Index at = 0; at < users_.size(); ++at) {
      for (const Membership& member : nodes[at].bank->members) {
        users_[at][member.user] = static_cast<ShareTree::Index>(nodes.size());
        nodes.push_back({.bank = nodes[at].bank, .user = member.user, .parent = at, .shares = member.shares});
      }
    }
  }

  ShareTree::Index find(std::string_view bank, std::string_view user) {
    const auto known = banks_.find(bank);
    const ShareTree::Index parent = known == banks_.end() ? 0 : known->second;
    const auto [found, is_new] = users_[parent].try_emplace(user, nodes_.size());
    if (is_new) {
      nodes_.push_back({.bank = nodes_[parent].bank, .user = user, .parent = parent, .is_member = false});
    }
    return found->second;
  }

 private:
  using Names = std::unordered_map<std::string_view, ShareTree::Index>;
  std::vector<ShareTree::Node>& nodes_;
  Names banks_;
  std::vector<Names> users_;
};

}  // namespace

double cost_of(const FairShareSettings& settings, const Usage& used, Cpus slots, JobClass rank,
               double choice) {
  const double cpu_seconds = to_seconds(used.cpu.value_or(Duration(0)));
  const double slot_seconds = in_cpus(slots) * to_seconds(used.wall.value_or(Duration(0)));
  const double gibibyte_seconds =
      used.sampled.memory_byte_seconds.value_or(0) / static_cast<double>(mebibytes(1024).count);
  // A job with no cap may use more CPUs than it holds.
  const double amount =
      settings.charges_for_holding()
          ? std::max(slot_seconds + in_cpus(slots) * to_seconds(used.suspended_by_owner), cpu_seconds)
          : settings.cpu_weight.value_or(1) * cpu_seconds +
                settings.memory_weight.value_or(0) * gibibyte_seconds +
                settings.connect_weight.value_or(0) * slot_seconds;
  const std::array rates{settings.standby_rate, settings.normal_rate, settings.expedite_rate};
  return amount * rates.at(static_cast<size_t>(rank)) * (1 + choice - kUsualChoice);
}

void charge(const FairShareSettings& settings, Account& account, double cost, Duration over, Time now) {
  account.usage = decayed(settings, account.usage, now - account.as_of) + decayed(settings, cost, over / 2);
  account.as_of = now;
}

double fair_share_priority(const FairShareSettings& settings, double shares, double usage) {
  const double by_difference =
      shares * settings.share_weight + (shares - usage + 1) * settings.usage_weight / 2;
  const double by_ratio = usage > 0 ? 1 - std::exp2(-shares / usage) : shares > 0 ? 1 : 0;
  return by_difference * (1 - settings.exponential_weight) + by_ratio * settings.exponential_weight;
}

ShareTree::ShareTree(const Situation& situation) {
  const FairShareSettings& settings = situation.settings.fair_share;
  AccountIndex index(situation.accounts, nodes_);
  for (const auto& [key, account] : situation.accounts.balances) {
    const Index at = index.find(account.bank, account.user);
    nodes_[at].usage = decayed(settings, account.usage, situation.now - account.as_of);
    nodes_[at].gpu_time = account.gpu_time;
  }
  request_accounts_.reserve(situation.requests.size());
  for (const JobRequest& request : situation.requests) {
    Node& node = nodes_[request_accounts_.emplace_back(index.find(request.bank, request.owner.user))];
    if (request.standing == Standing::kQueued) {
      node.waiting += 1 + request.hidden_behind;
    } else {
      ++node.running;
      node.usage += running_cost(settings, request);
    }
  }
  for (size_t at = nodes_.size() - 1; at > 0; --at) {
    Node& parent = nodes_[nodes_[at].parent];
    parent.usage += nodes_[at].usage;
    parent.running += nodes_[at].running;
    parent.waiting += nodes_[at].waiting;
    parent.gpu_time += nodes_[at].gpu_time;
  }
  normalise(settings);
}

void ShareTree::normalise(const FairShareSettings& settings) {
  struct Sums {
    double shares = 0;
    double usage = 0;
  };
  std::vector<Sums> beneath(nodes_.size());
  for (const Node& node : std::span(nodes_).subspan(1)) {
    if (node.is_active()) {
      beneath[node.parent].shares += static_cast<double>(node.shares);
      beneath[node.parent].usage += node.usage;
    }
  }
  for (Node& node : nodes_) {
    if (!node.is_active()) {
      continue;
    }
    if (&node == nodes_.data()) {
      node.normalised_shares = node.normalised_usage = 1;
    } else {
      const Sums& all = beneath[node.parent];
      const double part = all.shares > 0 ? static_cast<double>(node.shares) / all.shares : 0;
      node.normalised_shares = part * nodes_[node.parent].normalised_shares;
      // What idle colleagues have used still weighs on those who are active.
      node.normalised_usage =
          (all.usage > 0 ? node.usage / all.usage : part) * nodes_[node.parent].normalised_usage;
    }
    node.priority = fair_share_priority(settings, node.normalised_shares, node.normalised_usage);
  }
}

}  // namespace bridle
