#include "common/util/process_stat.h"

#include <fmt/format.h>

#include <cerrno>
#include <string_view>

#include "common/util/files.h"

namespace bridle {

Result<ProcessStat> ProcessStat::of(pid_t pid) { return read(fmt::format("/proc/{}/stat", pid)); }

Result<ProcessStat> ProcessStat::read(const std::string& path, int directory) {
  constexpr size_t kStateField = 3;
  const std::string text = TRY(read_file(path, directory));
  // The name may hold anything, brackets and spaces too.
  const size_t name_start = text.find('(') + 1;
  const size_t name_end = text.rfind(')');
  const auto fields = split(std::string_view(text).substr(name_end + 1));
  if (fields.size() <= kExitCode - kStateField) {
    return fail_with_code(ESRCH, "cannot read " + path);
  }
  ProcessStat stat;
  stat.name = text.substr(name_start, name_end - name_start);
  stat.state = fields.front().front();
  for (size_t field = kParent; field <= kExitCode; ++field) {
    stat.numbers_.at(field) = to_number<int64_t>(fields[field - kStateField]).value_or(0);
  }
  return stat;
}

}  // namespace bridle
