// bridle-compat: Slurm's and PBS's commands, each under its own name, as translations of requests to Bridle.
#include <algorithm>
#include <array>
#include <cerrno>
#include <span>

#include "tools/client/output.h"
#include "tools/client/own_process.h"
#include "tools/compat/catalogue.h"
#include "tools/compat/slurm/slurm_text.h"

namespace bridle::compat {
namespace {

bool has_option(const Program& program, std::string_view name) {
  return std::ranges::any_of(program.options, [&](auto table) {
    return std::ranges::any_of(table, [&](const OptionRow& row) { return row.is(name); });
  });
}

Result<int> run(const Program& program, std::span<const std::string> words) {
  const std::array own{OptionRow{has_option(program, "-h") ? "--help --usage" : "-h --help --usage"},
                       OptionRow{has_option(program, "-V") ? "--version" : "-V --version"}};
  OptionTables tables = program.options;
  tables.emplace_back(own);
  Given given = TRY(parse_options(tables, program.syntax, words));
  if (given.has("--help")) {
    return cli::print(help_for(program));
  }
  if (given.has("--version")) {
    return cli::print(program.name.starts_with('q') ? "pbs_version = 22.05.11 (bridle " BRIDLE_VERSION ")\n"
                                                    : fmt::format("slurm {}\n", slurm::kVersionFollowed));
  }
  const std::vector<Use> usual = uses_in_environment(program.options, program.variables);
  given.uses.insert(given.uses.begin(), usual.begin(), usual.end());
  if (!program.applies_options) {
    std::ranges::for_each(TRY(notices_for(given.uses)), remark);
  }
  return program.action(given);
}

int obey(std::span<const std::string> words) {
  const std::vector<Program> programs = all_programs();
  const auto program = std::ranges::find(programs, program_invocation_short_name, &Program::name);
  if (program == programs.end()) {
    return cli::print(options_page()).value_or(1);
  }
  const auto status = run(*program, words);
  if (!status) {
    complain(status.error().message);
  }
  return status.value_or(status || status.error().code != EINVAL ? 1 : program->misuse_status);
}

}  // namespace
}  // namespace bridle::compat

int main(int argc, char** argv) try {
  bridle::cli::hold_closed_standard_streams();
  return bridle::compat::obey(std::vector<std::string>(argv + std::min(argc, 1), argv + argc));
} catch (const std::exception& error) {
  bridle::compat::complain(error.what());
  return 1;
}
