#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "common/config/document.h"
#include "common/text/option_table.h"
#include "common/text/unit_text.h"

// Reads the value of one key. An error does not name the key.
namespace bridle {

// A text, or a number as it would be typed.
Result<std::string> read_text(const TomlValue& node);
Result<bool> read_boolean(const TomlValue& node);
// Which of `words` it is.
Result<size_t> read_choice(const TomlValue& node, std::span<const std::string_view> words);
Result<std::string> read_path(const TomlValue& node);

// Where a list is wanted, one value stands for a list of one.
std::span<const TomlValue> items_of(const TomlValue& node);
Result<std::vector<std::string>> read_devices(const TomlValue& node);
Result<std::vector<std::string>> read_principals(const TomlValue& node);
Result<std::vector<std::string>> read_users(const TomlValue& node);
Result<std::vector<std::string>> read_groups(const TomlValue& node);

// Of oversubscription, from 1 to 64.
Result<double> read_factor(const TomlValue& node);
// "1000-59999"
Result<std::pair<uid_t, uid_t>> read_uid_bounds(const TomlValue& node);
template <typename Range>
Result<Range> read_uid_range(const TomlValue& node) {
  return read_uid_bounds(node).map([](auto bounds) { return Range{bounds.first, bounds.second}; });
}

Status read_option(const TomlValue& node, const JobOption& option, JobOptions& options);

// A reader of what `parse` accepts from `least` to `most`.
template <typename T>
auto quantity(Result<T> (*parse)(std::string_view), std::type_identity_t<T> least,
              std::type_identity_t<T> most) {
  return [=](const TomlValue& node) -> Result<T> {
    const T value = TRY(parse(TRY(read_text(node))));
    if (value < least || value > most) {
      return fail("{} is not from {} to {}", format_exactly(value), format_exactly(least),
                  format_exactly(most));
    }
    return value;
  };
}

}  // namespace bridle
