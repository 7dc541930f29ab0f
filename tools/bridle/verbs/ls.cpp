#include <algorithm>

#include "common/text/record_text.h"
#include "common/util/text.h"
#include "tools/bridle/option_values.h"
#include "tools/bridle/selection.h"
#include "tools/bridle/views/columns.h"
#include "tools/bridle/views/jobs_table.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

// In pieces, so that a long list is never held whole.
Result<int> print_each(const Selection& selection, std::string text,
                       const std::function<std::string(const JobRecord&)>& text_of, std::string_view ending) {
  constexpr size_t kPieceBytes = size_t{1} << 20;
  TRY(selection.visit([&](const JobRecord& record) -> Status {
    text += text_of(record);
    if (text.size() >= kPieceBytes) {
      TRY(print(std::exchange(text, "")));
    }
    return {};
  }));
  return print(text.append(ending));
}

Result<int> print_columns(const Selection& selection, const std::vector<std::string>& columns) {
  Table table;
  std::vector<std::string> headings = columns;
  for (std::string& heading : headings) {
    std::ranges::transform(heading, heading.begin(),
                           [](unsigned char letter) { return std::toupper(letter); });
  }
  table.add(headings);
  TRY(selection.visit([&](const JobRecord& record) {
    table.add(column_cells(record, columns));
    return Status();
  }));
  return print(table.text());
}

Result<int> list(const Invocation& invocation) {
  if (invocation.has("quiet") && (invocation.has("json") || invocation.has("columns"))) {
    return misuse(fmt::format("--{} and --quiet ask for different forms; give one of them",
                              invocation.has("json") ? "json" : "columns"));
  }
  const std::vector<std::string> columns = listed(invocation, "columns");
  const auto selection = (invocation.has("columns") ? check_columns(columns) : Status()).and_then([&] {
    return Selection::of(invocation);
  });
  if (!selection) {
    return misuse(selection.error().message);
  }
  if (invocation.has("json")) {
    const char* separator = "";
    const auto item = [&](const JobRecord& job) {
      return std::exchange(separator, ", ") +
             (columns.empty() ? record_json(job) : columns_json(job, columns));
    };
    return print_each(*selection, "[", item, "]\n");
  }
  if (invocation.has("quiet")) {
    const auto line = [](const JobRecord& job) { return printable(job.id.text) + "\n"; };
    return print_each(*selection, "", line, "");
  }
  if (!columns.empty()) {
    return print_columns(*selection, columns);
  }
  JobsTable table(selection->has_ended_jobs());
  TRY(selection->visit([&](const JobRecord& record) {
    table.add(record);
    return Status();
  }));
  return print(std::move(table).text(terminal_width()));
}

}  // namespace

Command ls_command() {
  return {.name = "ls",
          .operands = "[ID...]",
          .summary = "List live jobs, oldest first",
          .max_operands = kAnyNumber,
          .options = with_filters(
              {{"all", "", "Include jobs that have ended", "a"},
               {"since", "TIME", "Include those that have ended since then: -1d, 09:00 or ISO 8601"},
               {"tasks", "", "After each array, list its tasks that have started or been changed"},
               {"node", "NODE", "Only those on this node"},
               {"columns", "A,B", "Print these fields of the record, such as id,state,limits.memory_bytes"},
               {"quiet", "", "Print only the ids", "q"},
               kJsonOption}),
          .action = list};
}

}  // namespace bridle::cli
