#include "tools/compat/dialects/dialects.h"

#include "tools/compat/dialects/pbs.h"
#include "tools/compat/dialects/slurm.h"

namespace bridle::compat {

std::vector<const Dialect*> all_dialects() {
  return {&slurm::batch_dialect(), &pbs::dialect(), &lsf_dialect(), &lcrm_dialect()};
}

std::vector<const Dialect*> dialects_in(const Script& script) {
  std::vector<const Dialect*> found = all_dialects();
  std::erase_if(found, [&](const Dialect* dialect) {
    const auto directives = directives_in(script, dialect->rules);
    return directives && directives->read.empty();
  });
  return found;
}

}  // namespace bridle::compat
