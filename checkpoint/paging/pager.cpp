#include "checkpoint/paging/pager.h"

#include <linux/sched.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include "checkpoint/formats/paging_mark.h"
#include "checkpoint/images/layers.h"
#include "checkpoint/images/side_process.h"
#include "checkpoint/paging/page_server.h"
#include "common/util/cgroup_files.h"
#include "common/util/pidfd.h"

namespace bridle::checkpoint {
namespace {

// After a restore that has failed it is empty, and must stay fit for the next try.
void kill_what_runs(const Order& order) {
  if (cgroup_reports(order.cgroup, "populated")) {
    kill_job(order);
  }
}

Result<pid_t> start_watchdog(const Order& order, const Fd& pager) {
  clone_args arguments{.flags = CLONE_FILES, .exit_signal = SIGCHLD};
  const long pid = syscall(SYS_clone3, &arguments, sizeof(arguments));
  if (pid == 0) {
    pollfd gone{.fd = pager.get(), .events = POLLIN};
    while (poll(&gone, 1, -1) <= 0) {
    }
    kill_what_runs(order);
    _exit(0);
  }
  return pid > 0 ? Result<pid_t>(static_cast<pid_t>(pid)) : fail_errno("cannot start a process");
}

Status page_in(PageServer& server, const ImageStore::Image& image, const Fd& listener) {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, kStopFollowing);
  const Fd called_off(signalfd(-1, &stop, SFD_CLOEXEC));
  TRY(server.attend_restore(listener.get(), called_off.get()));
  TRY(server.load_all());
  return are_intact(image.pages, files_in_layers(image.manifest.files))
             ? Status()
             : fail("a file of its pages has been altered");
}

void run_pager(const Order& order, const ImageStore::Image& image, PageServer& server, const Fd& listener) {
  // It needs a descriptor for each of the job's processes.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  const auto self = open_pidfd(getpid());
  const auto watchdog = self.and_then([&](const Fd& pidfd) { return start_watchdog(order, pidfd); });
  const Status paged = watchdog.and_then([&](pid_t /*pid*/) { return page_in(server, image, listener); });
  if (!paged) {
    std::ignore = set_paging_mark(order.cgroup, paged.error().message);
    kill_what_runs(order);
  }
  if (watchdog) {
    kill(*watchdog, SIGKILL);
    waitpid(*watchdog, nullptr, 0);
  }
  if (paged) {
    clear_paging_mark(order.cgroup);
    server.restore_huge_pages();
  }
}

}  // namespace

std::optional<Pager> Pager::start(const Operation& operation, const ImageStore::Image& image) {
  const Order& order = operation.order;
  auto deferral = layers_in(image.manifest.files) > 0 ? defer_pages(image) : Deferral();
  const auto listener = PageServer::listen_in(order.work_directory);
  if (!deferral || deferral->size() == Bytes() || !listener ||
      !set_paging_mark(order.cgroup, "the process that was loading it was killed")) {
    return std::nullopt;
  }
  std::vector<int> kept{listener->get()};
  std::ranges::transform(deferral->files, std::back_inserter(kept), &Fd::get);
  for (const auto& [name, file] : image.pages) {
    kept.push_back(file.get());
  }
  Pager pager(order, deferral->size());
  PageServer server(*std::move(deferral));
  pager.pid_ = start_side_process(order, kPagerName, kept, [&] {
                 run_pager(order, image, server, *listener);
               }).value_or(0);
  if (pager.pid_ == 0) {
    clear_paging_mark(order.cgroup);
    return std::nullopt;
  }
  return pager;
}

Pager::~Pager() {
  if (pid_ > 0) {
    kill(pid_, kStopFollowing);
    waitpid(pid_, nullptr, 0);
    clear_paging_mark(order_.cgroup);
  }
}

Bytes Pager::leave() {
  pid_ = 0;
  return deferred_;
}

Status await_pager(const Order& order) {
  while (has_pager(order.follower_cgroup)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const auto fault = paging_mark(order.cgroup);
  return fault ? Failure(Error{"its memory did not arrive from its last node: " + *fault, EIO}) : Status();
}

}  // namespace bridle::checkpoint
