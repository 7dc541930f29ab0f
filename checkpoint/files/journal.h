// What a job has written, as its follower notes it beside the images. Each save begins a new numbered
// segment, so the segments from an image's own number on say what a rollback to it must undo.
#pragma once

#include <map>
#include <set>

#include "checkpoint/images/file_state.h"
#include "checkpoint/images/image_store.h"

namespace bridle::checkpoint {

enum class Entry : char {
  kWritten = 'W',
  kWrittenByAnother = 'A',
  kNamed = 'N',      // the job has made, removed or renamed something of that path
  kUnwatched = 'U',  // that cannot be seen in this directory
  kRestored = 'R',   // the job has gone on from the image
  kGap = 'G',        // some writes were missed
  kClosed = 'C',     // nothing is missing from the end of the segment
};

std::string entry_text(Entry kind, const std::string& path = "", const FileState& state = {});

struct Journal {
  std::map<std::string, FileState> written;  // as the job was last seen to leave each, under its name then
  std::map<FileIdentity, FileState> left;    // likewise, with those whose names other files have taken since
  std::set<std::string> written_by_others;
  std::set<std::string> names;
  std::set<std::string> unwatched;
  bool was_restored = false;
  bool has_gap = false;
  bool is_closed = false;
  int64_t closed_nsec = 0;
};

// The segments from `first`, and before `end`.
Journal read_journal(const ImageStore& image_store, int64_t first, int64_t end = INT64_MAX);

}  // namespace bridle::checkpoint
