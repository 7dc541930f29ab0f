#include "tools/bridle/views/columns.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/text/json.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {
namespace {

const Json& field_of(const Json& record, std::string_view column) {
  static const Json kNothing;
  const Json* field = &record;
  for (const std::string_view name : split(column, ".")) {
    const auto inner = field->find(name);
    field = inner != field->end() ? &*inner : &kNothing;
  }
  return *field;
}

std::string cell_of(const Json& value) {
  if (!value.is_array()) {
    return value.is_null()     ? "-"
           : value.is_string() ? value.get<std::string>()
                               : value.dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  std::vector<std::string> items;
  std::ranges::transform(value, std::back_inserter(items), cell_of);
  return items.empty() ? "-" : fmt::format("{}", fmt::join(items, ","));
}

void add_names(const Json& object, const std::string& prefix, std::vector<std::string>& names) {
  for (const auto& [name, value] : object.items()) {
    names.push_back(prefix + name);
    if (value.is_object()) {
      add_names(value, prefix + name + ".", names);
    }
  }
}

// Of a record that has every part that may be absent.
std::vector<std::string> all_names() {
  JobRecord full;
  full.sharing.saving.by = SavedBy::kCriu;
  full.queueing.emplace().priority.emplace();
  full.array.emplace();
  full.announced_stop.emplace();
  SampledUsage& sampled = full.usage.sampled;
  sampled.largest_process = sampled.busiest_process = sampled.oom_victim = ProcessUsage();
  std::vector<std::string> names;
  add_names(record_object(full), "", names);
  return names;
}

}  // namespace

Status check_columns(const std::vector<std::string>& columns) {
  const std::vector<std::string> names = all_names();
  for (const std::string& column : columns) {
    if (std::ranges::count(names, column) == 0) {
      return fail(
          "--columns: the record has no field {}; did you mean {}? `bridle show --json ID` shows them all",
          quote(column), nearest_word(column, std::vector<std::string_view>(names.begin(), names.end())));
    }
  }
  return columns.empty() ? fail("--columns needs some fields, as in --columns id,state,nodes") : Status();
}

std::vector<std::string> column_cells(const JobRecord& record, const std::vector<std::string>& columns) {
  const Json json = record_object(record);
  std::vector<std::string> cells;
  cells.reserve(columns.size());
  for (const std::string& column : columns) {
    cells.push_back(column == "command" ? command_text(record)
                                        : cell_of(field_of(json, column == "queue" ? "queue.name" : column)));
  }
  return cells;
}

std::string columns_json(const JobRecord& record, const std::vector<std::string>& columns) {
  const Json json = record_object(record);
  Json chosen;
  for (const std::string& column : columns) {
    chosen[column] = field_of(json, column);
  }
  return json_text(chosen);
}

}  // namespace bridle::cli
