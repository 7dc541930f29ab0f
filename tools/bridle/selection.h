// The jobs that a command is about, by their ids or by --name, --user, --queue and --state.
#pragma once

#include <functional>

#include "common/proto/messages.h"
#include "tools/bridle/command.h"

namespace bridle::cli {

// `own`, and those four.
std::vector<Option> with_filters(std::vector<Option> own);

class Selection {
 public:
  static Result<Selection> of(const Invocation& invocation);

  [[nodiscard]] bool has_ended_jobs() const { return request_.all; }
  // Oldest first. With --tasks, an array is followed by those of its tasks that have started or been changed.
  Status visit(const std::function<Status(const JobRecord&)>& each) const;

  // For a command that acts on jobs: its operands or, with a filter, the live jobs that match. Those are the
  // caller's own unless --user says otherwise. It is an error to give neither.
  static Result<std::vector<std::string>> ids_for(const Invocation& invocation, std::string_view verb);

 private:
  [[nodiscard]] bool has(const JobRecord& record) const;
  Status visit_family(const JobRecord& record, const std::function<Status(const JobRecord&)>& each) const;

  ListRequest request_;
  std::vector<std::string> ids_;
  std::optional<std::string> name_;
  std::optional<std::string> queue_;
  std::optional<std::string> node_;
  std::vector<JobState> states_;
  bool failed_ = false;
  bool with_tasks_ = false;
};

}  // namespace bridle::cli
