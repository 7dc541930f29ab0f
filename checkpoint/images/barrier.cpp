#include "checkpoint/images/barrier.h"

#include <thread>

#include "common/util/files.h"

namespace bridle::checkpoint {

Status await_other_nodes(const Order& order, JointStage stage) {
  constexpr Duration kLongestSilence = std::chrono::seconds(10);
  constexpr Duration kLookInterval = std::chrono::milliseconds(2);
  const Fd reached =
      TRY(open_file(order.work_directory + std::string(kReachedFile), O_WRONLY | O_CREAT, 0600));
  TRY(write_all(reached.get(), fmt::format("{:8}", word_for(stage))));
  std::string last;
  for (Instant heard = instant_now(); order.task == Task::kRestore || instant_now() - heard < kLongestSilence;
       std::this_thread::sleep_for(kLookInterval)) {
    const std::string line = read_file(order.work_directory + std::string(kOrderedFile)).value_or("");
    heard = std::exchange(last, line) == line ? heard : instant_now();
    const auto ordered = from_word<JointStage>(line.substr(0, line.find(' ')));
    if (ordered == JointStage::kAbort) {
      return Failure(Error{"it was called off", ECANCELED});
    }
    if (ordered > stage) {
      return {};
    }
  }
  return Failure(Error{"the controller did not answer", EINTR});
}

}  // namespace bridle::checkpoint
