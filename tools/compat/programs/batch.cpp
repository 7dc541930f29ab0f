#include "tools/compat/programs/batch.h"

#include "tools/bridle/script_options.h"
#include "tools/client/output.h"
#include "tools/compat/dialects/dialects.h"
#include "tools/compat/programs/program.h"

namespace bridle::compat {

Result<Draft> draft_from(const Given& given, const Dialect& dialect, const std::optional<std::string>& text) {
  Draft draft = TRY(new_draft());
  cli::Invocation typed{.operands =
                            given.operands.empty() || text ? std::vector<std::string>{"-"} : given.operands};
  const std::string path = typed.operands.front() == "/dev/stdin" ? "-" : typed.operands.front();
  draft.script = text ? Script{"-", *text} : TRY(read_script(path));
  TRY(cli::read_into(draft, dialect, typed));
  TRY(apply_options(draft, given.uses));
  for (const Dialect* other :
       draft.given.has("--ignore-pbs") ? std::vector<const Dialect*>() : dialects_in(*draft.script)) {
    if (other != &dialect) {
      draft.notices.push_back(fmt::format("the script's {} lines are left unread", other->rules.prefix));
    }
  }
  return draft;
}

Result<JobId> submit_batch(Draft& draft, const Dialect& dialect,
                           const std::function<std::string(const JobId&)>& announcement) {
  std::vector<std::string> notices;
  const auto accepted =
      cli::submit_draft(draft, dialect, [&](std::string_view notice) { notices.emplace_back(notice); });
  const auto printed = accepted ? cli::print(announcement(accepted->id)) : Failure(accepted.error());
  std::ranges::for_each(notices, remark);
  return printed.map([&](int /*status*/) { return accepted->id; });
}

}  // namespace bridle::compat
