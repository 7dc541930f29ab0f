#include "controller/schedule/fit_cache.h"

#include <array>

namespace bridle::placing {
namespace {

// Bounds on the work of one pass, which is soon followed by another.
constexpr int kMostFailedFits = 20'000;
constexpr int kMostShortagesCounted = 256;

constexpr size_t kMostSurveys = 4096;

void name_need(const JobRequest& request, std::string& key) {
  const std::array<int64_t, 5> need{
      request.nodes, request.demand.slots.milli, request.demand.memory.count, request.demand.gpus,
      8 * static_cast<int>(request.rank) + (request.node_choice.exclusive ? 4 : 0) + (request.gang ? 2 : 0) +
          (request.interactive ? 1 : 0)};
  key.assign(reinterpret_cast<const char*>(need.data()), sizeof(need));
}

}  // namespace

FitCache::FitCache(const Board& board)
    : board_(board), treats_users_alike_(!board.tally.has_limits() && !board.totals.has_any()) {
  for (ZoneIndex zone = 0; zone < board.map.zone_count(); ++zone) {
    treats_users_alike_ &=
        board.map.zone(zone).gate.users.empty() && board.map.zone(zone).gate.groups.empty();
  }
  for (const SiteMap::Group& group : board.map.groups()) {
    treats_users_alike_ &= !group.like->kept_bank;
  }
}

const Result<std::vector<Pool>>& FitCache::pools_of(const JobRequest& request) {
  if (!treats_users_alike_ || !request.features.empty() || request.names_hardware() ||
      request.names_nodes() || request.bound_for || !request.cpu_features.empty()) {
    return own_survey_ = pools_for(board_, request);
  }
  name_need(request, key_);
  key_ += request.queue;
  if (const auto known = surveys_.find(key_); known != surveys_.end()) {
    return known->second;
  }
  return (surveys_.size() < kMostSurveys ? surveys_[key_] : own_survey_) = pools_for(board_, request);
}

FitCache::Entry* FitCache::about(const JobRequest& request, const Pool& pool) {
  if (!pool.reach.only.empty() || !pool.allowance.empty()) {
    return nullptr;
  }
  name_need(request, key_);
  key_.append(reinterpret_cast<const char*>(pool.reach.groups.data()),
              pool.reach.groups.size() * sizeof(GroupIndex));
  key_ += board_.totals.has_any() ? std::to_string(request.owner.uid) : "";
  return &entries_[key_];
}

std::string FitCache::shortage_of(const JobRequest& request, const Pool& pool, Entry* cached) {
  if (cached != nullptr && cached->shortage) {
    return *cached->shortage;
  }
  if (pool.reach.only.empty() && ++shortages_counted_ > kMostShortagesCounted) {
    return "";
  }
  const std::string lack = shortage(board_, board_.later(), request, pool);
  if (cached != nullptr) {
    cached->shortage = lack;
  }
  return request.standing == Standing::kQueued || lack.empty() ? lack : "to resume on its own nodes " + lack;
}

bool FitCache::is_worth_trying(const JobRequest& request, const Entry* cached) const {
  return failures_ < kMostFailedFits && (cached == nullptr || !cached->fails_from ||
                                         gone_by(request, board_.situation.now) < cached->fails_from);
}

void FitCache::learn_of_failure(const JobRequest& request, Entry* cached) {
  ++failures_;
  if (cached != nullptr) {
    cached->fails_from = gone_by(request, board_.situation.now);
  }
}

}  // namespace bridle::placing
