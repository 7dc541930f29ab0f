#include "agent/guards/couriers.h"

namespace bridle {
namespace {

constexpr size_t kMostRunning = 4;
constexpr size_t kMostWaiting = 1000;

}  // namespace

void Couriers::post(Errand errand) {
  if (waiting_.size() == kMostWaiting) {
    node_.log.warn(fmt::format("a notice was dropped: {} wait for {}", kMostWaiting, errand.command.front()));
    return;
  }
  waiting_.push_back(std::move(errand));
  start_next();
}

void Couriers::start_next() {
  if (waiting_.empty() || running_.size() == kMostRunning) {
    return;
  }
  const Errand errand = std::move(waiting_.front());
  waiting_.pop_front();
  const auto run = running_.emplace(running_.end());
  *run = ProgramRun::start(
      node_.loop, node_.errands,
      {.command = errand.command, .input = errand.input, .timeout = node_.settings.notify.timeout},
      [this, run, program = errand.command.front()](const Status& outcome) {
        if (!outcome) {
          node_.log.warn(
              fmt::format("a notice was not delivered by {}: {}", program, outcome.error().message));
        }
        running_.erase(run);
        start_next();
      });
}

}  // namespace bridle
