#include "agent/guards/slice_keeper.h"

#include "agent/guards/slice_bus.h"

namespace bridle::agent {
namespace {

constexpr std::string_view kSliceKind = "slice";

SliceProperty property_of(const SliceChange& change) { return {change.uid, change.property}; }

std::string stored_name(const SliceChange& change) {
  return fmt::format("{} {}", change.uid, change.property);
}

}  // namespace

Status SliceKeeper::recover() {
  for (const auto& bytes : TRY(core_.store.node_values(kSliceKind))) {
    const SliceChange change = TRY(decode<SliceChange>(bytes));
    if (change.boot_id == core_.instance.boot_id) {
      changes_[property_of(change)] = change;
    } else {
      TRY(core_.store.erase_node_value(kSliceKind, stored_name(change)));
    }
  }
  return {};
}

std::optional<int64_t> SliceKeeper::cap(uid_t uid, std::string_view property) const {
  const SliceProperty key(uid, property);
  return verified_.contains(key) ? std::optional(changes_.at(key).cap) : std::nullopt;
}

// `work` runs on a worker, and the rest on the loop.
void SliceKeeper::for_each(std::vector<SliceChange> changes, std::function<Status(SliceChange&)> work,
                           std::function<Status(const SliceChange&)> on_success, std::function<void()> then) {
  if (changes.empty()) {
    then();
    return;
  }
  core_.queries.run(
      [changes = std::move(changes), work = std::move(work)] {
        Outcomes outcomes;
        for (SliceChange change : changes) {
          Status status = work(change);
          outcomes.push_back({std::move(change), std::move(status)});
        }
        return outcomes;
      },
      [this, on_success = std::move(on_success), then = std::move(then)](const Outcomes& outcomes) {
        for (const auto& [change, status] : outcomes) {
          if (const Status done = status ? on_success(change) : status; !done) {
            failures_[change.uid] = done.error().message;
          }
        }
        then();
      });
}

// A change that is not known to hold, such as one by an agent that crashed, is undone and made anew.
void SliceKeeper::reconcile(SliceCaps wanted, std::function<void(Failures)> done) {
  std::vector<SliceChange> stale;
  for (const auto& [key, change] : changes_) {
    if (!verified_.contains(key) || !wanted.contains(key) || wanted.at(key) != change.cap) {
      stale.push_back(change);
    }
  }
  for_each(
      stale, undo,
      [this](const SliceChange& change) {
        verified_.erase(property_of(change));
        changes_.erase(property_of(change));
        return core_.store.erase_node_value(kSliceKind, stored_name(change));
      },
      [this, stale, wanted = std::move(wanted), done = std::move(done)] {
        after_undoing(stale, [this, wanted, done] { impose_missing(wanted, done); });
      });
}

void SliceKeeper::after_undoing(std::vector<SliceChange> undone, const std::function<void()>& then) {
  std::erase_if(undone, [this](const SliceChange& change) { return changes_.contains(property_of(change)); });
  if (undone.empty()) {
    then();
    return;
  }
  core_.queries.run(
      [&layout = core_.layout, undone = std::move(undone)] { return forget_drop_ins(layout, undone); },
      [this, then](const Status& reloaded) {
        core_.log.warn_if(reloaded);
        then();
      });
}

void SliceKeeper::impose_missing(const SliceCaps& wanted, const std::function<void(Failures)>& done) {
  std::vector<SliceChange> missing;
  for (const auto& [key, amount] : wanted) {
    if (!changes_.contains(key)) {
      missing.push_back({key.first, key.second, core_.instance.boot_id, amount});
    }
  }
  const auto stored = std::make_shared<std::vector<SliceChange>>();
  const auto store = [this, stored](const SliceChange& change) {
    return core_.store.put_node_value(kSliceKind, stored_name(change), encode(change)).map([&] {
      stored->push_back(changes_[property_of(change)] = change);
    });
  };
  for_each(std::move(missing), prepare, store, [this, stored, done] {
    for_each(
        *stored, [&layout = core_.layout](const SliceChange& change) { return impose(layout, change); },
        [this](const SliceChange& change) {
          verified_.insert(property_of(change));
          return Status();
        },
        [this, done] { done(std::exchange(failures_, {})); });
  });
}

}  // namespace bridle::agent
