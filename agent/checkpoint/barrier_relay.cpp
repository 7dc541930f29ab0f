#include "agent/checkpoint/barrier_relay.h"

#include "checkpoint/formats/formats.h"
#include "common/util/files.h"

namespace bridle::agent {
namespace {

constexpr Duration kBarrierLookInterval = std::chrono::milliseconds(5);

JointStage ordered_stage(const Job& job) {
  const DesiredState& desired = *job.runtime.desired;
  const bool is_off = desired.joint->number != job.runtime.attempt.joint->number ||
                      desired.phase == DesiredPhase::kEnd || job.runtime.attempt.kill_at;
  return is_off ? JointStage::kAbort : desired.joint->stage;
}

}  // namespace

void BarrierRelay::look() {
  timer_ = core_.loop.after(kBarrierLookInterval, [this] { look(); });
  const std::string words = read_file(work_directory_ + std::string(checkpoint::kReachedFile)).value_or("");
  // Until then the operation may still clear its directory.
  if (split(words).empty()) {
    return;
  }
  auto& stage = job_->runtime.attempt.joint->stage;
  if (const auto reached = from_word<JointStage>(split(words).back()); reached > stage) {
    stage = reached;
    core_.job_changed.notify(*job_);
  }
  const std::string line = fmt::format("{:8}{:20}", word_for(ordered_stage(*job_)),
                                       core_.controller_heard.time_since_epoch().count());
  if (line != told_ &&
      open_file(work_directory_ + std::string(checkpoint::kOrderedFile), O_WRONLY | O_CREAT, 0600)
          .and_then([&](const Fd& file) { return write_all(file.get(), line); })) {
    told_ = line;
  }
}

}  // namespace bridle::agent
