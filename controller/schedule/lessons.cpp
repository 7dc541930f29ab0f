#include "controller/schedule/lessons.h"

#include <array>

namespace bridle::placing {
namespace {

// Bounds on the work of one pass, which is soon followed by another.
constexpr int kMostFailedFits = 20'000;
constexpr int kMostShortagesCounted = 256;

constexpr size_t kMostSurveys = 4096;

void name_need(const Claim& claim, std::string& key) {
  const std::array<int64_t, 5> need{
      claim.nodes, claim.demand.slots.milli, claim.demand.memory.count, claim.demand.gpus,
      4 * static_cast<int>(claim.rank) + (claim.gang ? 2 : 0) + (claim.interactive ? 1 : 0)};
  key.assign(reinterpret_cast<const char*>(need.data()), sizeof(need));
}

}  // namespace

Lessons::Lessons(const Board& board) : board_(board), treats_users_alike_(!board.tally.has_limits()) {
  for (ZoneIndex zone = 0; zone < board.map.zone_count(); ++zone) {
    treats_users_alike_ &=
        board.map.zone(zone).gate.users.empty() && board.map.zone(zone).gate.groups.empty();
  }
  for (const SiteMap::Group& group : board.map.groups()) {
    treats_users_alike_ &= !group.like->kept_bank;
  }
}

const Result<std::vector<Pool>>& Lessons::pools_of(const Claim& claim) {
  if (!treats_users_alike_ || !claim.features.empty() || claim.names_hardware() || claim.bound_for ||
      !claim.cpu_features.empty()) {
    return own_survey_ = pools_for(board_, claim);
  }
  name_need(claim, key_);
  if (const auto known = surveys_.find(key_); known != surveys_.end()) {
    return known->second;
  }
  return (surveys_.size() < kMostSurveys ? surveys_[key_] : own_survey_) = pools_for(board_, claim);
}

Lessons::Lesson* Lessons::about(const Claim& claim, const Pool& pool) {
  if (!pool.reach.only.empty() || !pool.allowance.empty()) {
    return nullptr;
  }
  name_need(claim, key_);
  key_.append(reinterpret_cast<const char*>(pool.reach.groups.data()),
              pool.reach.groups.size() * sizeof(GroupIndex));
  return &lessons_[key_];
}

std::string Lessons::shortage_of(const Claim& claim, const Pool& pool, Lesson* lesson) {
  if (lesson != nullptr && lesson->shortage) {
    return *lesson->shortage;
  }
  if (pool.reach.only.empty() && ++shortages_counted_ > kMostShortagesCounted) {
    return "";
  }
  const std::string lack = shortage(board_, board_.later(), claim, pool);
  if (lesson != nullptr) {
    lesson->shortage = lack;
  }
  return claim.standing == Standing::kQueued || lack.empty() ? lack : "to resume on its own nodes " + lack;
}

bool Lessons::is_worth_trying(const Claim& claim, const Lesson* lesson) const {
  return failures_ < kMostFailedFits && (lesson == nullptr || !lesson->fails_from ||
                                         gone_by(claim, board_.situation.now) < lesson->fails_from);
}

void Lessons::learn_of_failure(const Claim& claim, Lesson* lesson) {
  ++failures_;
  if (lesson != nullptr) {
    lesson->fails_from = gone_by(claim, board_.situation.now);
  }
}

}  // namespace bridle::placing
