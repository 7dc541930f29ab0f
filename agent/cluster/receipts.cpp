#include "agent/cluster/receipts.h"

namespace bridle::agent {
namespace {

constexpr size_t kBytesInAReplay = 256 << 10;
constexpr size_t kMostUnwrittenReceipts = 10'000;

std::string receipt_name(const PartId& id, bool is_of_part) {
  return is_of_part ? fmt::format("{} {}", id.submission, id.attempt) : id.submission;
}

std::string receipt_name(const Receipt& receipt) {
  return receipt_name(receipt.id, receipt.desired.has_value());
}

Status write_receipt(Core& core, const Receipt& receipt) {
  // Only for what it sheds. The controller bounds what a user may have live.
  std::ignore = core.store.check_share(receipt.owner.uid, receipt.owner.user, {}, core.settings.quota.store);
  return core.store.database().run(
      "REPLACE INTO receipts (name, uid, time_usec, receipt) VALUES (?, ?, ?, ?)",
      {receipt_name(receipt), int64_t{receipt.owner.uid},
       receipt.outcome ? SqlValue(time_now().time_since_epoch().count()) : SqlValue(),
       Blob{encode(receipt)}});
}

}  // namespace

void Receipts::keep(Receipt receipt) {
  if (unwritten_.size() < kMostUnwrittenReceipts) {
    unwritten_.push_back(std::move(receipt));
  } else {
    core_.log.warn(
        fmt::format("the receipt for job {} was dropped: too many wait to be stored", receipt.id.job.text));
  }
  std::ignore = flush();  // each heartbeat tries again
}

void Receipts::close(const PartId& id, const std::optional<DesiredState>& desired, const JobRecord& outcome) {
  if (id.job.text.empty()) {
    core_.log.warn_if(core_.store.database().run("DELETE FROM receipts WHERE name = ?", {id.submission}));
    return;
  }
  auto found = find(receipt_name(id, desired.has_value()));
  if (!found) {
    core_.log.warn(found.error().message);
  }
  if (!found || !*found || (desired && (*found)->outcome)) {
    return;
  }
  Receipt receipt = std::move(**found);
  receipt.id.attempt = id.attempt;
  receipt.desired = desired;
  receipt.outcome = outcome;
  // Nothing will run it again, unless another of its parts fails.
  if (outcome.has_succeeded() && (!desired || receipt.work.nodes == 1)) {
    receipt.is_abridged = true;
    receipt.work.environment.clear();
    receipt.work.script.reset();
    shorten_command(receipt.work.command);
  }
  keep(std::move(receipt));
}

void Receipts::note(const CancelledTasks& tasks) {
  auto receipt = find(tasks.id.submission).value_or(std::nullopt);
  if (receipt && !receipt->is_abridged && receipt->id.attempt < tasks.id.attempt) {
    receipt->id.attempt = tasks.id.attempt;
    receipt->cancelled_tasks = tasks.indexes;
    receipt->outcome.reset();
    keep(*std::move(receipt));
  }
}

std::vector<std::string> Receipts::some_open() {
  constexpr Duration kReviewInterval = std::chrono::minutes(5);
  std::vector<std::string> submissions;
  if (last_open_ == 0 && instant_now() < next_review_) {
    return submissions;
  }
  next_review_ = instant_now() + kReviewInterval;
  core_.log.warn_if(core_.store.database().run(
      "SELECT number, name FROM receipts WHERE time_usec IS NULL AND number > ? AND instr(name, ' ') = 0"
      " ORDER BY number LIMIT ?",
      {std::exchange(last_open_, 0), int64_t{kMostPartsInAMessage}}, [&](const Row& row) {
        submissions.emplace_back(row.bytes(1));
        last_open_ = submissions.size() == kMostPartsInAMessage ? row.integer(0).value_or(0) : 0;
        return Status();
      }));
  return submissions;
}

Status Receipts::flush() {
  for (; !unwritten_.empty(); unwritten_.pop_front()) {
    last_written_.reset();
    TRY(write_receipt(core_, unwritten_.front()));
  }
  return {};
}

Result<std::optional<Receipt>> Receipts::find(const std::string& name) const {
  const auto waiting = std::find_if(unwritten_.rbegin(), unwritten_.rend(),
                                    [&](const Receipt& receipt) { return receipt_name(receipt) == name; });
  if (waiting != unwritten_.rend()) {
    return *waiting;
  }
  std::optional<Receipt> receipt;
  TRY(core_.store.database().run("SELECT receipt FROM receipts WHERE name = ?", {name},
                                 [&](const Row& row) -> Status {
                                   receipt = TRY(decode<Receipt>(row.bytes(0)));
                                   return {};
                                 }));
  return receipt;
}

int64_t Receipts::last_written() const {
  if (!last_written_) {
    last_written_ = core_.store.database()
                        .integer("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'receipts'")
                        .value_or(std::nullopt);
  }
  return last_written_.value_or(0);
}

int64_t Receipts::last_number() const { return last_written() + std::ssize(unwritten_); }

Result<Replay> Receipts::after(int64_t number) const {
  const int64_t written = last_written();
  Replay replay{.after = number, .until = number};
  for (size_t bytes = 0; replay.until < last_number() && bytes < kBytesInAReplay;) {
    if (replay.until >= written) {
      bytes += encode(replay.receipts.emplace_back(unwritten_.at(replay.until++ - written))).size();
      continue;
    }
    TRY(core_.store.database().run(
        "SELECT number, receipt FROM receipts WHERE number > ? ORDER BY number LIMIT 1",
        {std::exchange(replay.until, written)}, [&](const Row& row) -> Status {
          replay.until = row.integer(0).value_or(written);
          bytes += row.bytes(1).size();
          replay.receipts.push_back(TRY(decode<Receipt>(row.bytes(1))));
          return {};
        }));
  }
  replay.is_last = replay.until >= last_number();
  return replay;
}

}  // namespace bridle::agent
