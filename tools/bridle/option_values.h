#pragma once

#include "common/proto/messages.h"
#include "tools/bridle/command.h"

// Reads the values of options that several verbs have. An error names the option.
namespace bridle::cli {

// Nothing if the option was not given.
template <typename Parse>
auto parsed(const Invocation& invocation, std::string_view option, Parse parse)
    -> Result<std::optional<typename decltype(parse(""))::value_type>> {
  const auto text = invocation.value(option);
  if (!text) {
    return std::nullopt;
  }
  auto value = parse(*text);
  if (!value) {
    return fail("--{}: {}", option, value.error().message);
  }
  return *std::move(value);
}

Result<std::optional<Time>> since_option(const Invocation& invocation);
// From every use of the option, each of which may be a list with commas.
std::vector<std::string> listed(const Invocation& invocation, std::string_view option);
// "all" stands for each of them.
Result<std::vector<Cap>> listed_caps(const Invocation& invocation, std::string_view option);
// As the controller knows the user: by name, or by uid if it has none.
std::string user_name(const std::string& typed);

// `own`, and those that `submit` and `set` have for a job's place in the queue.
std::vector<Option> with_queue_options(std::vector<Option> own);
Result<QueueWishes> queue_wishes(const Invocation& invocation);

}  // namespace bridle::cli
