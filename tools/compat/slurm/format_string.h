#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "common/util/result.h"

// The formats of squeue and sinfo: "%.18i %P" for -o, and "jobid:.18,partition" for -O.
namespace bridle::compat::slurm {

struct FieldName {
  char letter = 0;         // 0: only -O has it
  std::string_view names;  // for -O, with spaces between
  std::string_view heading;
};

template <typename Row>
struct Field : FieldName {
  std::string (*text)(const Row& row) = nullptr;
  bool overflows = false;  // its column, in place of being cut
};

struct Column {
  std::optional<size_t> field;  // absent: only its suffix
  size_t width = 0;             // 0: as much as it takes
  bool is_right = false;
  std::string suffix;
};

using Layout = std::vector<Column>;

Result<Layout> parse_letters(std::string_view format, std::span<const FieldName> fields);
Result<Layout> parse_names(std::string_view format, std::span<const FieldName> fields);

// "%i JobArrayID, %A JobID"
std::string describe(std::span<const FieldName> fields);

// The text is made printable, and padded to the column's width.
void append_cell(std::string& line, const Column& column, std::string_view text, bool overflows);

struct SortKey {
  size_t field = 0;
  bool is_descending = false;
};
// "P,-t"
Result<std::vector<SortKey>> parse_sort(std::string_view list, std::span<const FieldName> fields);
// Numbers and clocks by their values, and the rest as people would.
int compare_cells(const std::string& one, const std::string& other);

template <typename Row>
std::vector<FieldName> names_of(std::span<const Field<Row>> fields) {
  return {fields.begin(), fields.end()};
}

template <typename Row>
void sort_rows(std::vector<const Row*>& rows, std::span<const Field<Row>> fields, std::vector<SortKey> keys) {
  for (; !keys.empty(); keys.pop_back()) {
    std::vector<std::pair<std::string, const Row*>> keyed;
    keyed.reserve(rows.size());
    for (const Row* row : rows) {
      keyed.emplace_back(fields[keys.back().field].text(*row), row);
    }
    std::ranges::stable_sort(keyed, [&](const auto& one, const auto& other) {
      return compare_cells(one.first, other.first) * (keys.back().is_descending ? -1 : 1) < 0;
    });
    std::ranges::transform(keyed, rows.begin(), [](const auto& each) { return each.second; });
  }
}

template <typename Row>
std::string render(const Layout& layout, std::span<const Field<Row>> fields,
                   const std::vector<const Row*>& rows, bool has_heading) {
  std::string text;
  const auto add_line = [&](const Row* row) {
    for (const Column& column : layout) {
      append_cell(text, column,
                  !column.field    ? ""
                  : row != nullptr ? fields[*column.field].text(*row)
                                   : std::string(fields[*column.field].heading),
                  column.field && row != nullptr && fields[*column.field].overflows);
    }
    text += '\n';
  };
  if (has_heading) {
    add_line(nullptr);
  }
  std::ranges::for_each(rows, add_line);
  return text;
}

}  // namespace bridle::compat::slurm
