#include "common/runtime/workers.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "common/util/handles.h"

namespace bridle {
namespace {

constexpr auto kIdleLife = std::chrono::seconds(5);

}  // namespace

// Threads are never joined, since one may be stuck in the kernel. Each keeps this alive instead.
struct Workers::Shared {
  std::mutex mutex;
  std::condition_variable wake;
  std::deque<std::unique_ptr<Task>> waiting;
  std::deque<std::unique_ptr<Task>> finished;
  Fd finished_signal{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  int threads = 0;
  size_t idle = 0;
  bool closing = false;

  void serve() {
    std::unique_lock lock(mutex);
    while (wake.wait_for(lock, kIdleLife, [this] { return !waiting.empty() || closing; }) && !closing) {
      auto task = std::move(waiting.front());
      waiting.pop_front();
      --idle;
      lock.unlock();
      task->perform();
      lock.lock();
      ++idle;
      finished.push_back(std::move(task));
      eventfd_write(finished_signal.get(), 1);
    }
    --idle;
    --threads;
  }
};

Workers::Workers(EventLoop& loop, int most_threads)
    : shared_(std::make_shared<Shared>()),
      finished_watch_(
          loop.on_ready(shared_->finished_signal.get(), EPOLLIN, [this] { complete_finished(); })),
      most_threads_(most_threads) {}

Workers::~Workers() {
  const std::lock_guard lock(shared_->mutex);
  shared_->closing = true;
  shared_->wake.notify_all();
}

void Workers::submit(std::unique_ptr<Task> task) {
  ++outstanding_;
  std::unique_lock lock(shared_->mutex);
  shared_->waiting.push_back(std::move(task));
  if (shared_->waiting.size() > shared_->idle && shared_->threads < most_threads_) {
    ++shared_->threads;
    ++shared_->idle;
    std::thread([shared = shared_] { shared->serve(); }).detach();
  }
  lock.unlock();
  shared_->wake.notify_one();
}

// One at a time, so that a deadline never waits behind a batch.
void Workers::complete_finished() {
  std::unique_lock lock(shared_->mutex);
  const auto task = std::move(shared_->finished.front());
  shared_->finished.pop_front();
  if (shared_->finished.empty()) {
    eventfd_t count = 0;
    eventfd_read(shared_->finished_signal.get(), &count);
  }
  lock.unlock();
  --outstanding_;
  task->complete();
}

}  // namespace bridle
