// The tables that say whose turn it is.

#include "controller/settings/controller_schema.h"

namespace bridle {
namespace {

Result<bool> read_backfill(const TomlValue& node) {
  constexpr auto kOrders = std::to_array<std::string_view>({"shortest", "priority"});
  return TRY(read_choice(node, kOrders)) == 0;
}

auto number_up_to(double most) {
  return [most](const TomlValue& node) -> Result<double> { return parse_number(TRY(read_text(node)), most); };
}

}  // namespace

std::vector<ControllerTable> fair_share_tables() {
  using namespace std::chrono_literals;
  using Share = FairShareSettings;
  constexpr auto kAll = &ControllerSettings::placement;
  constexpr auto kShare = &PlacementSettings::fair_share;
  constexpr auto kPriority = &PlacementSettings::priority;
  constexpr auto kReservations = &PlacementSettings::reservations;
  const auto weight = number_up_to(1e6);
  const auto fraction = number_up_to(1);
  const auto span = quantity(parse_duration, 1s, kLongestDuration);
  return {{"fair_share",
           {key<kAll, kShare>("half_life", &Share::half_life, span),
            key<kAll, kShare>("cpu_weight", &Share::cpu_weight, weight),
            key<kAll, kShare>("memory_weight", &Share::memory_weight, weight),
            key<kAll, kShare>("connect_weight", &Share::connect_weight, weight),
            key<kAll, kShare>("standby_rate", &Share::standby_rate, weight),
            key<kAll, kShare>("normal_rate", &Share::normal_rate, weight),
            key<kAll, kShare>("expedite_rate", &Share::expedite_rate, weight),
            key<kAll, kShare>("anticipated_cost", &Share::anticipated_cost, fraction),
            key<kAll, kShare>("usage_weight", &Share::usage_weight, fraction),
            key<kAll, kShare>("share_weight", &Share::share_weight, fraction),
            key<kAll, kShare>("exponential_weight", &Share::exponential_weight, fraction),
            key<kAll, kShare>("stakeholders", &Share::stakeholders, read_boolean),
            key<kAll, kShare>("require_bank", &Share::require_bank, read_boolean)}},
          {"priority",
           {key<kAll, kPriority>("fair_share", &PrioritySettings::fair_share, weight),
            key<kAll, kPriority>("aging", &PrioritySettings::aging, weight),
            key<kAll, kPriority>("size", &PrioritySettings::size, weight),
            key<kAll, kPriority>("choice", &PrioritySettings::choice, weight),
            key<kAll, kPriority>("backfill", &PrioritySettings::backfills_shortest_first, read_backfill),
            key<kAll, kPriority>("aging_time", &PrioritySettings::aging_time, span),
            key<kAll, kPriority>("aging_jobs", &PrioritySettings::aging_jobs,
                                 quantity(parse_count, 1, kUnlimitedCount))}},
          {"reservations",
           {key<kAll, kReservations>("lead", &ReservationSettings::lead, quantity(parse_duration, 2s, 24h)),
            key<kAll, kReservations>("checkpoint_rate", &ReservationSettings::checkpoint_rate,
                                     quantity(parse_size, mebibytes(1), kLargestSize))}}};
}

}  // namespace bridle
