#include "tools/compat/catalogue.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "common/util/files.h"
#include "tools/compat/dialects/dialects.h"
#include "tools/compat/dialects/pbs.h"
#include "tools/compat/dialects/slurm.h"
#include "tools/compat/pbs/programs.h"
#include "tools/compat/slurm/programs.h"
#include "tools/compat/slurm/report_table.h"

namespace bridle::compat {
namespace {

std::string synopsis_of(const OptionRow& row) {
  return fmt::format("{}{}{}", fmt::join(split(row.names), ", "), row.arity() == Arity::kRequired ? " " : "",
                     row.value_name);
}

std::string meaning_of(const OptionRow& row) {
  return fmt::format("{}{}",
                     row.treatment == Treatment::kAccepted  ? "No effect: "
                     : row.treatment == Treatment::kRefused ? "Refused: "
                                                            : "",
                     row.note);
}

std::string table_of(std::string_view title, std::span<const OptionRow> rows) {
  std::string text =
      fmt::format("\n## {}\n\n| Option | Is | Meaning, or the reason |\n|---|---|---|\n", title);
  for (const OptionRow& row : rows) {
    text += fmt::format("| `{}` | {} | {} |\n", fmt::join(split(synopsis_of(row), "|"), "\\|"),
                        row.treatment == Treatment::kTranslated ? "translated"
                        : row.treatment == Treatment::kAccepted ? "accepted"
                                                                : "refused",
                        fmt::join(split(row.note, "|"), "\\|"));
  }
  return text;
}

}  // namespace

std::vector<Program> all_programs() {
  using namespace slurm;
  using namespace pbs;
  return {sbatch_program(),   salloc_program(),  srun_program(),  squeue_program(),
          sacct_program(),    scancel_program(), sinfo_program(), scontrol_program(),
          sacctmgr_program(), sshare_program(),  qsub_program(),  qstat_program(),
          qselect_program(),  qdel_program(),    qhold_program(), qrls_program()};
}

std::string help_for(const Program& program) {
  std::string text = fmt::format(
      "Usage: {} [OPTIONS] {}\n{}, on a Bridle cluster. An option in backquotes is that of `bridle "
      "submit`.\n\n",
      program.name, program.operands, program.summary);
  OptionTables tables = program.options;
  tables.insert(tables.end(), program.name == "qsub" ? 1 : 0, pbs::resources());
  for (const auto table : tables) {
    for (const OptionRow& row : table) {
      text += fmt::format("  {:<34} {}\n", synopsis_of(row), meaning_of(row));
    }
  }
  return text + (program.fields != nullptr ? fmt::format("\nFields: {}\n", program.fields()) : "");
}

std::string options_page() {
  const std::vector<std::pair<std::string_view, std::span<const OptionRow>>> shared{
      {"sbatch, salloc and srun: a job's or a step's size", slurm::size_options()},
      {"sbatch, salloc and srun: a new job", slurm::allocation_options()},
      {"sacct, sacctmgr and sshare", slurm::report_options()},
      {"squeue, sacct, scancel, sinfo, scontrol and sshare", slurm::cluster_options()}};
  std::string text;
  std::vector<const OptionRow*> listed;
  for (const Program& program : all_programs()) {
    for (const auto table : program.options) {
      const auto common =
          std::ranges::find(shared, table.data(), [](const auto& each) { return each.second.data(); });
      if (common == shared.end() || std::ranges::count(listed, table.data()) == 0) {
        text += table_of(common == shared.end() ? program.name : common->first, table);
        listed.push_back(table.data());
      }
      if (common == shared.end() && program.fields != nullptr) {
        text += fmt::format("\nFields: {}.\n", program.fields());
      }
      if (common == shared.end() && !program.variables.empty()) {
        text += fmt::format("\nVariables that stand for options: `{}`.\n",
                            fmt::join(split(program.variables), "`, `"));
      }
    }
    text += program.name == "qsub" ? table_of("qsub -l", pbs::resources()) : "";
  }
  return text + table_of("#BSUB", lsf_dialect().options.front()) +
         table_of("#PSUB", lcrm_dialect().options.front());
}

}  // namespace bridle::compat
