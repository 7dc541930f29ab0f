#include "agent/notify/hook_runner.h"

namespace bridle::agent {
namespace {

constexpr size_t kMostRunning = 4;
constexpr size_t kMostWaiting = 1000;

}  // namespace

void HookRunner::post(Hook hook) {
  if (waiting_.size() == kMostWaiting) {
    core_.log.warn(fmt::format("a notice was dropped: {} wait for {}", kMostWaiting, hook.command.front()));
    return;
  }
  waiting_.push_back(std::move(hook));
  start_next();
}

void HookRunner::start_next() {
  if (waiting_.empty() || running_.size() == kMostRunning) {
    return;
  }
  const Hook hook = std::move(waiting_.front());
  waiting_.pop_front();
  const auto run = running_.emplace(running_.end());
  *run = ProgramRun::start(
      core_.loop, core_.queries,
      {.command = hook.command, .input = hook.input, .timeout = core_.settings.notify.timeout},
      [this, run, program = hook.command.front()](const Status& outcome) {
        if (!outcome) {
          core_.log.warn(
              fmt::format("a notice was not delivered by {}: {}", program, outcome.error().message));
        }
        running_.erase(run);
        start_next();
      });
}

}  // namespace bridle::agent
