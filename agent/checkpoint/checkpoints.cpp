#include "agent/checkpoint/checkpoints.h"

#include "agent/checkpoint/images.h"
#include "agent/checkpoint/joint_saves.h"
#include "agent/checkpoint/restoring.h"
#include "agent/checkpoint/saving.h"
#include "agent/checkpoint/self_saving.h"

namespace bridle::agent {

void Checkpoints::restore_or_launch(const JobPtr& job, const Done& launch) {
  restore_if_saved(*this, job, launch);
}
void Checkpoints::resume_saves(const JobPtr& job) {
  watch_pager(lifecycle, job);
  take_up_saves(*this, job);
}
void Checkpoints::save(const JobPtr& job, const Verdict& verdict) { save_job(*this, job, verdict); }
void Checkpoints::follow_order(const JobPtr& job) { follow_joint_order(*this, job); }
void Checkpoints::judge_exit(const JobPtr& job, const Done& done) { judge_own_exit(*this, job, done); }
void Checkpoints::retire_images(const JobPtr& job, const Done& done) {
  remove_needless_images(*this, job, done);
}

}  // namespace bridle::agent
