#include <algorithm>

#include "common/util/text.h"
#include "tools/bridle/views/table.h"
#include "tools/bridle/views/views.h"

namespace bridle::cli {
namespace {

std::string_view verdict(const Check& check) {
  if (check.ok) {
    return "ok";
  }
  return check.essential ? "FAILED" : "missing";
}

}  // namespace

bool can_run_jobs(const Diagnosis& diagnosis) {
  return std::all_of(diagnosis.checks.begin(), diagnosis.checks.end(),
                     [](const Check& check) { return check.ok || !check.essential; });
}

std::string diagnosis_text(const Diagnosis& diagnosis) {
  std::string text;
  if (!diagnosis.version.empty()) {
    text = printable(fmt::format("bridled {} on Linux {}, with {} cgroups and the {} sampler",
                                 diagnosis.version, diagnosis.kernel, diagnosis.cgroups, diagnosis.sampler)) +
           "\n\n";
  }
  Table table;
  bool complete = true;
  for (const Check& check : diagnosis.checks) {
    table.add({std::string(verdict(check)), check.name, check.detail});
    if (!check.ok && check.remedy) {
      table.add({"", "", "remedy: " + *check.remedy});
    }
    complete = complete && check.ok;
  }
  const std::string_view conclusion = !can_run_jobs(diagnosis) ? "No job can run until what failed is mended."
                                      : complete               ? "Everything works."
                                                               : "Jobs can run, without what is missing.";
  return fmt::format("{}{}\n{}\n", text, table.text(), conclusion);
}

}  // namespace bridle::cli
