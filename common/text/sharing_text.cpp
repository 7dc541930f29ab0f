#include "common/text/sharing_text.h"

#include <csignal>

#include "common/text/unit_text.h"
#include "common/util/text.h"

namespace bridle {

Result<Warning> parse_warning(std::string_view text) {
  const size_t at = text.find('@');
  if (at == std::string_view::npos) {
    return fail("{} is not SIG@DUR; write it like USR1@5m", quote(text));
  }
  Warning warning;
  warning.signal = TRY(parse_signal(text.substr(0, at)));
  warning.lead = TRY(parse_duration(text.substr(at + 1)));
  TRY(check_warning(warning));
  return warning;
}

Status check_warning(const Warning& warning) {
  if (warning.signal < 1 || warning.signal > SIGRTMAX) {
    return fail("there is no signal {}", warning.signal);
  }
  if (warning.signal == SIGKILL || warning.signal == SIGSTOP) {
    return fail("{} cannot be caught, so it would be no warning; choose another, such as USR1",
                format_signal(warning.signal));
  }
  if (warning.lead < Duration(0) || warning.lead > kLongestDuration) {
    return fail("a warning comes from 0s to {} ahead", format_duration(kLongestDuration));
  }
  return {};
}

Status check_key(std::string_view key) {
  constexpr size_t kLongestKey = 128;
  const auto is_plain = [](unsigned char letter) { return letter >= ' ' && letter != '/' && letter != 0x7f; };
  if (key.empty() || key.size() > kLongestKey || !std::all_of(key.begin(), key.end(), is_plain)) {
    return fail("{} is not a key: that has 1 to {} bytes, with no slash or control character", quote(key),
                kLongestKey);
  }
  return {};
}

std::string format_warning(const Warning& warning) {
  return fmt::format("{}@{}", format_signal(warning.signal), format_duration(warning.lead));
}

}  // namespace bridle
