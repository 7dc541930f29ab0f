#include "checkpoint/paging/address_space.h"

#include <sys/ioctl.h>

#include <string>

namespace bridle::checkpoint {
namespace {

// Programs mostly go on to the next pages.
constexpr uint64_t kBytesForFault = 64 << 10;
constexpr Duration kLongestRefusal = std::chrono::seconds(30);

uint64_t page_size() { return static_cast<uint64_t>(getpagesize()); }

Failure out_of_order() {
  return fail("it rearranged memory that had yet to arrive, too fast to be followed");
}

}  // namespace

// From a change of the process's mappings until its event has been read, the kernel refuses every page. So
// what is known here is up to date whenever a page goes in.
Status AddressSpace::serve(std::vector<AddressSpace>& forks) {
  std::vector<uint64_t> faults;
  for (uffd_msg message{}; read(faults_.get(), &message, sizeof(message)) > 0;) {
    if (message.event == UFFD_EVENT_PAGEFAULT) {
      faults.push_back(message.arg.pagefault.address / page_size() * page_size());
    } else {
      TRY(follow(message, forks));
    }
  }
  if (errno != EAGAIN) {
    return fail_errno("cannot follow its page faults");
  }
  for (const uint64_t address : faults) {
    TRY(serve_fault(address));
  }
  return {};
}

// Two threads' events can come in either order. That matters only where pages have moved, and is then an
// error.
Status AddressSpace::follow(const uffd_msg& message, std::vector<AddressSpace>& forks) {
  const auto& event = message.arg;
  if (message.event == UFFD_EVENT_FORK) {
    forks.emplace_back(Fd(static_cast<int>(event.fork.ufd)), missing_);
    has_just_forked_ = true;
    return just_moved_.bytes() == 0 ? Status() : out_of_order();
  }
  if (message.event == UFFD_EVENT_REMAP) {
    return follow_move({event.remap.from, event.remap.from + event.remap.len}, event.remap.to);
  }
  const AddressRange freed{event.remove.start, event.remove.end};
  missing_.remove(freed);
  return just_moved_.within(freed).empty() ? Status() : out_of_order();
}

Status AddressSpace::follow_move(AddressRange from, uint64_t to) {
  const std::vector<Extent> pieces = missing_.within(from);
  if (!missing_.within({to, to + from.size()}).empty() || !just_moved_.within(from).empty() ||
      (has_just_forked_ && !pieces.empty())) {
    return out_of_order();
  }
  missing_.remove(from);
  for (Extent piece : pieces) {
    piece.range = {piece.range.start - from.start + to, piece.range.end - from.start + to};
    missing_.add(piece);
    just_moved_.add(piece);
  }
  return {};
}

// If the page was refused, the thread faults again.
Status AddressSpace::serve_fault(uint64_t address) {
  uffdio_zeropage page{.range = {.start = address, .len = page_size()}};
  if (const auto extent = missing_.first_from(address); extent && extent->range.start == address) {
    TRY(load(*extent, kBytesForFault));
  } else {
    ioctl(faults_.get(), UFFDIO_ZEROPAGE, &page);
  }
  ioctl(faults_.get(), UFFDIO_WAKE, &page.range);
  return {};
}

Result<bool> AddressSpace::load_ahead(uint64_t most) {
  const auto extent = missing_.first_from(0);
  return extent ? load(*extent, most) : false;
}

Result<bool> AddressSpace::load(Extent extent, uint64_t most) {
  const uint64_t start = extent.range.start;
  std::string bytes(std::min(extent.range.size(), std::max(most, page_size())), '\0');
  const ssize_t count = pread(extent.file, bytes.data(), bytes.size(), static_cast<off_t>(extent.offset));
  if (count != std::ssize(bytes)) {
    return count < 0 ? fail_errno("cannot read its image") : fail("its image has been cut short");
  }
  uffdio_copy copy{.dst = start, .src = reinterpret_cast<uintptr_t>(bytes.data()), .len = bytes.size()};
  // One copy cannot span two mappings, and mprotect splits one without an event.
  while (ioctl(faults_.get(), UFFDIO_COPY, &copy) != 0 && errno == ENOENT && copy.len > page_size()) {
    copy.len = copy.len / page_size() / 2 * page_size();
  }
  const int error = errno;
  if (copy.copy > 0 || error == ESRCH) {
    missing_.remove(copy.copy > 0 ? AddressRange{start, start + copy.copy} : AddressRange{0, UINT64_MAX});
    refused_since_.reset();
    just_moved_ = {};
    has_just_forked_ = false;
    return true;
  }
  refused_since_ = refused_since_.value_or(instant_now());
  if ((error == EAGAIN || error == ENOENT) && instant_now() - *refused_since_ < kLongestRefusal) {
    return false;
  }
  return fail_with_code(error, "cannot give it its memory");
}

}  // namespace bridle::checkpoint
