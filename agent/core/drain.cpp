#include "agent/core/drain.h"

#include <algorithm>

#include "common/text/unit_text.h"

namespace bridle::agent {
namespace {

constexpr std::string_view kDrainKind = "drain";

}  // namespace

bool is_drained(const Core& core, const std::optional<DesiredState>& desired) {
  return core.drain && !(desired && core.drain->kept_bank &&
                         std::ranges::count(desired->banks, *core.drain->kept_bank) > 0);
}

Status recover_drain(Core& core) {
  for (const auto& bytes : TRY(core.store.node_values(kDrainKind))) {
    core.drain = TRY(decode<Drain>(bytes));
    core.log.warn(drain_text(*core.drain) + ", and no job starts until `bridle undrain`");
  }
  return {};
}

std::string drain_text(const Drain& drain) {
  return fmt::format("the node is being drained by {}{}{}", drain.by,
                     drain.kept_bank ? " for bank " + *drain.kept_bank : "",
                     drain.time ? ", with a stop time of " + format_local_time(*drain.time) : "");
}

Status store_drain(Core& core, const std::optional<Drain>& drain) {
  TRY(drain ? core.store.put_node_value(kDrainKind, "", encode(*drain))
            : core.store.erase_node_value(kDrainKind, ""));
  core.drain = drain;
  core.node_changed.notify();
  return {};
}

}  // namespace bridle::agent
