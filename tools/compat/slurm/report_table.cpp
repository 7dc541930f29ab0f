#include "tools/compat/slurm/report_table.h"

#include <algorithm>
#include <array>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::compat::slurm {
namespace {

std::string padded(const std::string& text, int width) {
  const auto size = static_cast<size_t>(std::abs(width));
  const std::string fitted =
      size > 0 && fmt::format("{:.{}}", text, size) != text ? fmt::format("{:.{}}+", text, size - 1) : text;
  return width < 0 ? fmt::format("{:<{}} ", fitted, size)
                   : fmt::format("{:>{}} ", fitted, std::max<size_t>(size, 1));
}

}  // namespace

Result<std::vector<ReportColumn>> parse_report_format(std::string_view format,
                                                      std::span<const ReportName> fields) {
  std::vector<ReportColumn> columns;
  for (const std::string_view item : split(format, ", ")) {
    const size_t percent = item.find('%');
    const std::string_view name = item.substr(0, percent);
    const size_t before = columns.size();
    auto found =
        std::ranges::find_if(fields, [&](const ReportName& field) { return same_word(field.name, name); });
    found = found != fields.end() ? found : std::ranges::find_if(fields, [&](const ReportName& field) {
      return same_word(field.name.substr(0, name.size()), name);
    });
    for (auto field = fields.begin(); field != fields.end(); ++field) {
      if (same_word(name, "all") || (field == found && !name.empty())) {
        const int width = percent == std::string_view::npos
                              ? field->width
                              : to_number<int16_t>(item.substr(percent + 1)).value_or(0);
        columns.push_back({{field->name, width, field->heading.empty() ? field->name : field->heading},
                           static_cast<size_t>(field - fields.begin())});
      }
    }
    if (columns.size() == before) {
      return fail("there is no field {}; --help lists them", quote(name));
    }
  }
  return columns;
}

std::span<const OptionRow> report_options() {
  static constexpr auto kRows = std::to_array<OptionRow>({
      {"-n --noheader", "", "No heading"},
      {"-p --parsable", "", "A bar after each field"},
      {"-P --parsable2", "", "A bar between fields"},
      {"--delimiter", "TEXT", "In place of the bar"},
  });
  return kRows;
}

std::string render_report(const Given& given, const std::vector<ReportColumn>& columns,
                          const std::vector<std::vector<std::string>>& rows) {
  const bool ends_with_bar = given.has("--parsable");
  const bool is_parsable = ends_with_bar || given.has("--parsable2");
  const std::string bar = given.value("--delimiter").value_or("|");
  std::string text;
  const auto add_line = [&](const auto& cell_at) {
    for (size_t index = 0; index < columns.size(); ++index) {
      const std::string cell = printable(cell_at(index));
      text += !is_parsable                                  ? padded(cell, columns[index].width)
              : ends_with_bar || index + 1 < columns.size() ? cell + bar
                                                            : cell;
    }
    text += '\n';
  };
  if (!given.has("--noheader")) {
    add_line([&](size_t index) {
      return columns[index].heading.substr(0, is_parsable || columns[index].width == 0
                                                  ? std::string_view::npos
                                                  : std::abs(columns[index].width));
    });
    if (!is_parsable) {
      add_line([&](size_t index) { return std::string(std::abs(columns[index].width), '-'); });
    }
  }
  for (const auto& row : rows) {
    add_line([&](size_t index) { return row[index]; });
  }
  return text;
}

}  // namespace bridle::compat::slurm
