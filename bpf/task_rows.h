#pragma once

#include <bpf/bpf.h>

#include <algorithm>
#include <array>

#include "common/util/handles.h"
#include "common/util/result.h"

namespace bridle {

// Runs a task iterator, and calls `visit` with each row that it writes.
template <typename Row>
Status for_each_row(const Fd& link, auto&& visit) {
  const Fd iterator(bpf_iter_create(link.get()));
  if (!iterator) {
    return fail_errno("cannot start the BPF task iterator");
  }
  // The kernel makes whole rows and keeps what does not fit, so reading whole rows never splits one.
  constexpr size_t kBufferBytes = 32768;
  std::array<Row, kBufferBytes / sizeof(Row)> rows;
  while (true) {
    const ssize_t size = read(iterator.get(), rows.data(), sizeof(rows));
    if (size == 0) {
      return {};
    }
    if (size > 0) {
      std::for_each_n(rows.begin(), size / sizeof(Row), visit);
    } else if (errno != EAGAIN && errno != EINTR) {  // EAGAIN: a million tasks without a row
      return fail_errno("cannot read from the BPF task iterator");
    }
  }
}

}  // namespace bridle
