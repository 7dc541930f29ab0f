#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/compat/dialects/options.h"

// The tables of sacct, sacctmgr and sshare, whose formats are like "JobID,JobName%30,State%-10".
namespace bridle::compat::slurm {

struct ReportName {
  std::string_view name;
  int width = 0;             // to the left if it is negative
  std::string_view heading;  // if that is not its name
};

template <typename Row>
struct ReportField : ReportName {
  std::string (*text)(const Row& row) = nullptr;
};

struct ReportColumn : ReportName {
  size_t field = 0;
};

// A name may be cut short, and then stands for the first that begins so.
Result<std::vector<ReportColumn>> parse_report_format(std::string_view format,
                                                      std::span<const ReportName> fields);

// As --noheader, --parsable, --parsable2 and --delimiter ask.
std::span<const OptionRow> report_options();
std::string render_report(const Given& given, const std::vector<ReportColumn>& columns,
                          const std::vector<std::vector<std::string>>& rows);

template <typename Row>
Result<std::string> report(const Given& given, std::string_view format,
                           std::span<const ReportField<Row>> fields, const std::vector<Row>& rows) {
  const auto columns =
      TRY(parse_report_format(format, std::vector<ReportName>(fields.begin(), fields.end())));
  std::vector<std::vector<std::string>> cells(rows.size());
  for (size_t index = 0; index < rows.size(); ++index) {
    for (const ReportColumn& column : columns) {
      cells[index].push_back(fields[column.field].text(rows[index]));
    }
  }
  return render_report(given, columns, cells);
}

template <typename Row>
std::string describe(std::span<const ReportField<Row>> fields) {
  std::string text;
  for (const ReportName& field : fields) {
    text.append(text.empty() ? "" : ", ").append(field.name);
  }
  return text;
}

}  // namespace bridle::compat::slurm
