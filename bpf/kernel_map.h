#pragma once

#include <bpf/bpf.h>

#include <optional>
#include <vector>

#include "common/util/handles.h"

namespace bridle {

// A BPF map. `ReadFlags` is BPF_F_LOCK for a value that has a spin lock.
template <typename Key, typename Value, uint64_t ReadFlags = 0>
class KernelMap {
 public:
  KernelMap() = default;
  explicit KernelMap(Fd fd) : fd_(std::move(fd)) {}

  [[nodiscard]] int fd() const { return fd_.get(); }

  [[nodiscard]] std::optional<Value> find(Key key) const {
    Value value{};
    if (bpf_map_lookup_elem_flags(fd_.get(), &key, &value, ReadFlags) != 0) {
      return std::nullopt;
    }
    return value;
  }

  // These two set errno when they return false. `add` leaves a value that is there as it is.
  [[nodiscard]] bool set(Key key, const Value& value) const {
    return bpf_map_update_elem(fd_.get(), &key, &value, BPF_ANY) == 0;
  }
  [[nodiscard]] bool add(Key key, const Value& value) const {
    return bpf_map_update_elem(fd_.get(), &key, &value, BPF_NOEXIST) == 0 || errno == EEXIST;
  }

  void erase(Key key) const { bpf_map_delete_elem(fd_.get(), &key); }

  [[nodiscard]] std::vector<Key> keys() const {
    std::vector<Key> found;
    Key next{};
    while (bpf_map_get_next_key(fd_.get(), found.empty() ? nullptr : &found.back(), &next) == 0) {
      found.push_back(next);
    }
    return found;
  }

 private:
  Fd fd_;
};

}  // namespace bridle
