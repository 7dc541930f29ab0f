#pragma once

#include "agent/lifecycle/recovery.h"
#include "agent/state/standing.h"

namespace bridle::agent {

using SliceProperty = std::pair<uid_t, std::string>;
using SliceCaps = std::map<SliceProperty, int64_t>;

// Brings users' slices to the caps that are wanted, and remembers the site's own values meanwhile.
class SliceKeeper {
 public:
  using Failures = std::map<uid_t, std::string>;

  explicit SliceKeeper(Core& core) : core_(core) {}

  Status recover();
  // One call at a time. What fails is tried again by the next.
  void reconcile(SliceCaps wanted, std::function<void(Failures)> done);
  [[nodiscard]] std::optional<int64_t> cap(uid_t uid, std::string_view property) const;
  [[nodiscard]] bool has_changes() const { return !changes_.empty(); }

 private:
  struct Outcome {
    SliceChange change;
    Status status;
  };
  using Outcomes = std::vector<Outcome>;

  void for_each(std::vector<SliceChange> changes, std::function<Status(SliceChange&)> work,
                std::function<Status(const SliceChange&)> on_success, std::function<void()> then);
  void after_undoing(std::vector<SliceChange> undone, const std::function<void()>& then);
  void impose_missing(const SliceCaps& wanted, const std::function<void(Failures)>& done);

  Core& core_;
  std::map<SliceProperty, SliceChange> changes_;
  std::set<SliceProperty> verified_;
  Failures failures_;
};

}  // namespace bridle::agent
