// A real process with a userfaultfd, as CRIU leaves it, does things to memory that has yet to arrive.
#include "checkpoint/paging/address_space.h"

#include <gmock/gmock.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>

#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "tests/support/checked.h"

namespace bridle::test {
namespace {

using checkpoint::AddressSpace;

class MissingMemory : public testing::Test {
 protected:
  static constexpr size_t kPages = 256;
  static constexpr size_t kNeverUsed = 40;  // the image lacks this page

  MissingMemory() {
    for (size_t page = 0; page < kPages; ++page) {
      checked(write_all(image_.get(), std::string(bytes(1), saved(page))));
    }
  }
  ~MissingMemory() override {
    if (child_ > 0) {
      kill(child_, SIGKILL);
      waitpid(child_, nullptr, 0);
    }
    munmap(memory_, bytes(kPages));
  }

  static size_t bytes(size_t pages) { return pages * getpagesize(); }
  static char saved(size_t page) { return static_cast<char>(page == kNeverUsed ? 0 : 1 + page % 100); }
  [[nodiscard]] char* at(size_t page) const { return memory_ + bytes(page); }

  // The pages from `freed` up to `kept` must be zeros.
  [[nodiscard]] bool is_as_saved(size_t freed = 0, size_t kept = 0) const {
    for (size_t page = kPages; page-- > 0;) {
      if (at(page)[1] != (page >= freed && page < kept ? '\0' : saved(page))) {
        return false;
      }
    }
    return true;
  }

  // As realloc does.
  bool grow_elsewhere() {
    void* place = mmap(nullptr, bytes(2 * kPages), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memory_ = static_cast<char*>(
        mremap(memory_, bytes(kPages), bytes(2 * kPages), MREMAP_MAYMOVE | MREMAP_FIXED, place));
    return memory_ == place;
  }

  // The process exits with 0 if `program` is content. It is stopped until `serve_until_exit`.
  AddressSpace start(const std::function<bool()>& program) {
    constexpr int kItsFaults = 200;
    child_ = checked(fork(), "fork");
    if (child_ == 0) {
      const Fd faults(static_cast<int>(syscall(SYS_userfaultfd, O_NONBLOCK)));
      uffdio_api api{.api = UFFD_API,
                     .features = UFFD_FEATURE_EVENT_FORK | UFFD_FEATURE_EVENT_REMAP |
                                 UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_UNMAP};
      uffdio_register whole{.range = {address(0), bytes(kPages)}, .mode = UFFDIO_REGISTER_MODE_MISSING};
      const bool is_ready = ioctl(faults.get(), UFFDIO_API, &api) == 0 &&
                            ioctl(faults.get(), UFFDIO_REGISTER, &whole) == 0 &&
                            dup2(faults.get(), kItsFaults) > 0;
      _exit(is_ready && raise(SIGSTOP) == 0 && program() ? 0 : 1);
    }
    waitpid(child_, nullptr, WUNTRACED);
    checkpoint::Extents missing;
    missing.add({{address(0), address(kPages)}, image_.get(), 0});
    missing.remove({address(kNeverUsed), address(kNeverUsed + 1)});
    const auto faults = syscall(SYS_pidfd_getfd, checked(open_pidfd(child_)).get(), kItsFaults, 0);
    return {Fd(checked(static_cast<int>(faults), "pidfd_getfd")), missing};
  }

  // Returns its wait status.
  Result<int> serve_until_exit(AddressSpace& space, bool loads_ahead = false) {
    kill(child_, SIGCONT);
    int status = 0;
    for (std::vector<AddressSpace> none; waitpid(child_, &status, WNOHANG) == 0; poll(nullptr, 0, 1)) {
      TRY(space.serve(forks_));
      TRY(forks_.empty() ? Status() : forks_.front().serve(none));
      TRY(loads_ahead ? space.load_ahead(bytes(7)) : false);
    }
    child_ = 0;
    return status;
  }

  [[nodiscard]] uint64_t address(size_t page) const { return reinterpret_cast<uintptr_t>(at(page)); }

  Fd image_{memfd_create("image", MFD_CLOEXEC)};
  char* memory_ = static_cast<char*>(
      mmap(nullptr, bytes(kPages), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  pid_t child_ = 0;
  std::vector<AddressSpace> forks_;
};

TEST_F(MissingMemory, ComesWhenItIsTouched) {
  AddressSpace space = start([&] { return is_as_saved(); });
  EXPECT_EQ(checked(serve_until_exit(space)), 0);
  EXPECT_EQ(space.missing_bytes(), 0);
}

TEST_F(MissingMemory, IsLoadedAheadThoughItsMappingHasBeenSplit) {
  mprotect(at(3), bytes(2), PROT_READ);
  AddressSpace space = start([&] { return is_as_saved(); });
  while (space.missing_bytes() > 0) {
    ASSERT_TRUE(checked(space.load_ahead(bytes(64))));
  }
  EXPECT_EQ(checked(serve_until_exit(space)), 0);
}

TEST_F(MissingMemory, DoesNotComeBackOnceItHasBeenFreed) {
  AddressSpace space = start([&] {
    return madvise(at(100), bytes(50), MADV_DONTNEED) == 0 &&
           mmap(at(150), bytes(50), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == at(150) &&
           is_as_saved(100, 200);
  });
  EXPECT_EQ(checked(serve_until_exit(space, true)), 0);
  EXPECT_EQ(space.missing_bytes(), 0);
}

TEST_F(MissingMemory, ComesToAForkAsItWasAtTheFork) {
  AddressSpace space = start([&] {
    const pid_t forked = fork();
    if (forked == 0) {
      _exit(is_as_saved() ? 0 : 1);
    }
    int status = -1;
    return madvise(at(0), bytes(kPages), MADV_DONTNEED) == 0 && waitpid(forked, &status, 0) > 0 &&
           status == 0;
  });
  EXPECT_EQ(checked(serve_until_exit(space)), 0);
  EXPECT_EQ(forks_.size(), 1);
}

TEST_F(MissingMemory, IsForgottenWhenItsProcessHasGone) {
  AddressSpace space = start([] { return true; });
  EXPECT_EQ(checked(serve_until_exit(space)), 0);
  EXPECT_TRUE(checked(space.load_ahead(1)));
  EXPECT_EQ(space.missing_bytes(), 0);
}

TEST_F(MissingMemory, ComesToWhereItHasBeenMoved) {
  AddressSpace space = start([&] { return grow_elsewhere() && is_as_saved() && *at(kPages) == 0; });
  EXPECT_EQ(checked(serve_until_exit(space)), 0);
  EXPECT_EQ(space.missing_bytes(), 0);
}

TEST_F(MissingMemory, WhoseEventsMayBeOutOfOrderIsAnErrorAndNotZeros) {
  AddressSpace space = start([&] { return grow_elsewhere() && munmap(at(0), bytes(1)) == 0; });
  EXPECT_THROW(checked(serve_until_exit(space)), std::runtime_error);
}

TEST_F(MissingMemory, ThatTheImageHasLostIsAnErrorAndNotZeros) {
  AddressSpace space = start([&] { return is_as_saved(); });
  ASSERT_EQ(ftruncate(image_.get(), static_cast<off_t>(bytes(1))), 0);
  EXPECT_THROW(checked(serve_until_exit(space)), std::runtime_error);
}

}  // namespace
}  // namespace bridle::test
