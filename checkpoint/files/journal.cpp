#include "checkpoint/files/journal.h"

#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

constexpr size_t kNumbersInAnEntry = 4;

void take_entry(std::string_view text, Journal& journal) {
  const size_t slash = std::min(text.find('/'), text.size());
  const std::string path(text.substr(slash));
  const auto words = split(text.substr(1, slash - 1));
  if (words.size() != kNumbersInAnEntry) {
    return;
  }
  const auto number = [&](size_t index) { return to_number<int64_t>(words[index]).value_or(0); };
  const auto kind = static_cast<Entry>(text.front());
  if (kind == Entry::kWritten) {
    const FileState state{
        .inode = number(0), .modified_nsec = number(2), .size = number(3), .generation = number(1)};
    journal.written[path] = state;
    // It may have had several names. Inode 0 stands for one that was deleted at once.
    if (state.inode != 0 && state.modified_nsec >= journal.left[state.identity()].modified_nsec) {
      journal.left[state.identity()] = state;
    }
  } else if (kind == Entry::kWrittenByAnother) {
    journal.written_by_others.insert(path);
  } else if (kind == Entry::kNamed) {
    journal.names.insert(path);
  } else if (kind == Entry::kUnwatched) {
    journal.unwatched.insert(path);
  }
  journal.was_restored |= kind == Entry::kRestored;
  journal.has_gap |= kind == Entry::kGap;
  journal.is_closed = kind == Entry::kClosed;
  journal.closed_nsec = journal.is_closed ? number(2) : 0;
}

}  // namespace

std::string entry_text(Entry kind, const std::string& path, const FileState& state) {
  return fmt::format("{} {} {} {} {} {}{}", static_cast<char>(kind), state.inode, state.generation,
                     state.modified_nsec, state.size, path, '\0');
}

Journal read_journal(const ImageStore& image_store, int64_t first, int64_t end) {
  Journal journal;
  for (const int64_t segment : image_store.segments()) {
    if (segment >= first && segment < end) {
      journal.is_closed = false;
      const std::string text = image_store.read_segment(segment).value_or("");
      // A power cut may have left half of the last entry.
      for (const auto entry : split(std::string_view(text).substr(0, text.rfind('\0') + 1), {"\0", 1})) {
        take_entry(entry, journal);
      }
    }
  }
  return journal;
}

}  // namespace bridle::checkpoint
