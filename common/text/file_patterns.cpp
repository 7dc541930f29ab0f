#include "common/text/file_patterns.h"

#include <algorithm>
#include <cctype>
#include <functional>

#include "common/text/node_ranges.h"
#include "common/util/environment.h"
#include "common/util/text.h"

namespace bridle {
namespace {

constexpr uint64_t kSerialsOfAnArray = 1'000'000'000;
constexpr size_t kLongestWord = 16;
// More than exec takes.
constexpr size_t kLongestExpansion = 120 << 10;

char letter_for(std::string_view name) {
  return name == "serial" ? 'j' : name == "number" ? 'A' : name.size() == 1 ? name.front() : '\0';
}

// It must not lead into another directory.
std::string as_file_name(std::string name) {
  std::ranges::replace(name, '/', '_');
  return name == ".." ? "__" : name;
}

}  // namespace

std::string replace_patterns(std::string_view text, const PatternValues& value_of) {
  std::string replaced;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool has_width =
        at + 2 < text.size() && std::isdigit(static_cast<unsigned char>(text[at + 1])) != 0;
    const size_t start = at + (has_width ? 2 : 1);
    if (text[at] != '%' || start >= text.size()) {
      replaced += text[at];
      continue;
    }
    const size_t close =
        text[start] == '{' ? text.substr(start, kLongestWord).find('}') : std::string_view::npos;
    const bool is_word = close != std::string_view::npos;
    const auto value = text[at + 1] == '%'
                           ? "%"
                           : value_of(is_word ? text.substr(start + 1, close - 1) : text.substr(start, 1),
                                      has_width ? text[at + 1] - '0' : 0);
    replaced += value.value_or("%");
    at = value ? start + (is_word ? close : 0) : at;
  }
  return replaced;
}

std::string number_of(const JobId& id) {
  return array_of(id).text.substr(id.text.starts_with(kClusterPrefix) ? kClusterPrefix.size() : 0);
}

std::string serial_of(const JobId& id) {
  const auto index = index_of(id);
  return index ? fmt::format("{}{:09}", number_of(id), *index) : number_of(id);
}

JobId job_with_serial(uint64_t serial) {
  const bool is_task = serial >= kSerialsOfAnArray;
  const JobId whole{fmt::format("{}{}", kClusterPrefix, is_task ? serial / kSerialsOfAnArray : serial)};
  return is_task ? task_id(whole, static_cast<int64_t>(serial % kSerialsOfAnArray)) : whole;
}

VariableValues values_of(const JobRecord& record) {
  const JobId& id = record.public_id();
  VariableValues values{
      {"number", number_of(id)},
      {"serial", serial_of(id)},
      {"nodes", format_node_ranges(record.nodes)},
      {"slots", std::to_string(std::max<int64_t>(slots_of(record.limits).milli / 1000, 1))}};
  const auto add = [&](const char* word, const auto& value) {
    if (value) {
      values[word] = fmt::to_string(*value);
    }
  };
  add("index", index_of(id));
  add("name", record.name);
  add("restarts", record.restarts > 0 ? std::optional(record.restarts) : std::nullopt);
  add("queue", record.queueing.value_or(Queueing()).queue);
  add("bank", record.queueing.value_or(Queueing()).bank);
  add("memory-mib", record.limits.memory && record.limits.memory != Bytes::max()
                        ? std::optional(record.limits.memory->count >> 20)
                        : std::nullopt);
  return values;
}

std::vector<std::string> expand_variables(std::span<const std::string> patterns,
                                          const VariableValues& values) {
  std::vector<std::string> variables;
  for (const std::string& pattern : patterns) {
    size_t size = pattern.size();
    std::string variable = replace_patterns(pattern, [&](std::string_view word, size_t /*width*/) {
      const auto found = values.find(word);
      size += found != values.end() ? found->second.size() : kLongestExpansion;
      return size < kLongestExpansion ? found->second : "";
    });
    if (size < kLongestExpansion) {
      variables.push_back(std::move(variable));
    }
  }
  return merge_environment({}, variables);
}

std::string expand_patterns(std::string_view path, const JobSpec& job, std::string_view node) {
  const JobId& id = job.public_id();
  const std::string program = job.command.empty() ? "" : job.command.front();
  return replace_patterns(path, [&](std::string_view name, size_t width) -> std::optional<std::string> {
    if (name == "serial" || name == "number") {
      return fmt::format("{:0>{}}", name == "serial" ? serial_of(id) : number_of(id),
                         std::max<size_t>(width, 1));
    }
    switch (letter_for(name)) {
      case 'j':
        return id.text;
      case 'A':
        return array_of(id).text;
      case 'a':
        return fmt::format("{:0{}}", index_of(id).value_or(0), std::max<size_t>(width, 1));
      case 'x':
        return as_file_name(job.name.value_or(program.substr(program.rfind('/') + 1)));
      case 'u':
        return as_file_name(job.user);
      case 'N':
        return std::string(node);
      default:
        return std::nullopt;
    }
  });
}

std::string escape_patterns(std::string_view path) {
  std::string escaped;
  for (const char letter : path) {
    escaped.append(letter == '%' ? 2 : 1, letter);
  }
  return escaped;
}

bool has_pattern(std::string_view path, std::string_view letters) {
  bool found = false;
  replace_patterns(path, [&](std::string_view name, size_t /*width*/) {
    found |= letters.find(letter_for(name)) != std::string_view::npos;
    return std::nullopt;
  });
  return found;
}

Status check_patterns(std::string_view path) {
  Status checked;
  replace_patterns(path, [&](std::string_view name, size_t width) {
    const char letter = letter_for(name);
    if (std::isalpha(static_cast<unsigned char>(letter)) != 0 && width == 0 &&
        !has_pattern(std::string{'%', letter})) {
      checked = fail("%{} in {} is no pattern; use %j, %A, %a, %x, %u or %N, or %% for a percent sign",
                     letter, quote(path));
    }
    return std::nullopt;
  });
  return checked;
}

std::string default_output_in(std::string_view directory) {
  return escape_patterns(directory == "/" ? "" : directory) + "/bridle-%j.out";
}

}  // namespace bridle
