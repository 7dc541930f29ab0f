#include "common/base/sharing_options.h"

#include <fmt/format.h>

#include "common/base/files.h"
#include "common/base/text.h"

namespace bridle {
namespace {

constexpr size_t kMostWarnings = 16;

template <typename Enum>
Status apply_word(std::optional<Enum>& value, std::string_view text) {
  for (const std::string_view word : words_of(Enum{})) {
    if (same_word(trim(text), word)) {
      value = from_word<Enum>(word);
      return {};
    }
  }
  return fail("{} is not one of {}", quote(text), fmt::join(words_of(Enum{}), ", "));
}

}  // namespace

Status apply_class(JobOptions& options, std::string_view text) {
  return apply_word(options.sharing.job_class, text);
}

Status apply_on_preempt(JobOptions& options, std::string_view text) {
  return apply_word(options.sharing.on_preempt, text);
}

Status apply_on_node_failure(JobOptions& options, std::string_view text) {
  return apply_word(options.sharing.on_node_failure, text);
}

Status apply_gang(JobOptions& options, std::string_view text) {
  options.sharing.gang = text != "false";
  return {};
}

Status apply_warning(JobOptions& options, std::string_view text) {
  const Warning warning = TRY(parse_warning(text));
  std::erase(options.sharing.warnings, warning);
  options.sharing.warnings.push_back(warning);
  return {};
}

Status apply_saved_by(JobOptions& options, std::string_view text) {
  return apply_word(options.sharing.saving.by, text);
}

Status apply_on_limit(JobOptions& options, std::string_view text) {
  return apply_word(options.sharing.saving.on_limit, text);
}

Status apply_image_directory(JobOptions& options, std::string_view text) {
  options.sharing.saving.directory = text;
  return text.empty() ? fail("it is empty") : Status();
}

Status apply_save_interval(JobOptions& options, std::string_view text) {
  options.sharing.saving.every = TRY(parse_duration(text));
  return check_save_interval(options);
}

Status check_save_interval(const JobOptions& options) {
  const auto every = options.sharing.saving.every.value_or(Duration::max());
  if (every < std::chrono::milliseconds(100) || (every > kLongestDuration && every != Duration::max())) {
    return fail("it must be from 100ms to {}", format_duration(kLongestDuration));
  }
  return {};
}

Status apply_key(JobOptions& options, std::string_view text) {
  options.sharing.saving.key = text;
  return check_key(text);
}

Status check_warnings(const JobOptions& options) {
  const auto& warnings = options.sharing.warnings;
  if (warnings.size() > kMostWarnings) {
    return fail("it is given {} times, and the most is {}", warnings.size(), kMostWarnings);
  }
  for (const Warning& warning : warnings) {
    TRY(check_warning(warning));
  }
  return {};
}

}  // namespace bridle
