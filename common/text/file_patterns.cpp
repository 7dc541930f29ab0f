#include "common/text/file_patterns.h"

#include <algorithm>
#include <cctype>
#include <functional>

#include "common/util/text.h"

namespace bridle {
namespace {

// Replaces each %L or %3L with what `value_of` gives for that letter and width.
std::string replace_patterns(std::string_view path,
                             const std::function<std::optional<std::string>(char, size_t)>& value_of) {
  std::string text;
  for (size_t at = 0; at < path.size(); ++at) {
    const bool has_width =
        at + 2 < path.size() && std::isdigit(static_cast<unsigned char>(path[at + 1])) != 0;
    const size_t letter = at + (has_width ? 2 : 1);
    const auto value = path[at] != '%' || letter >= path.size() ? std::nullopt
                       : path[at + 1] == '%'                    ? "%"
                                             : value_of(path[letter], has_width ? path[at + 1] - '0' : 0);
    text += value.value_or(std::string(1, path[at]));
    at = value ? letter : at;
  }
  return text;
}

// It must not lead into another directory.
std::string as_file_name(std::string name) {
  std::ranges::replace(name, '/', '_');
  return name == ".." ? "__" : name;
}

}  // namespace

std::string expand_patterns(std::string_view path, const JobSpec& job, std::string_view node) {
  const JobId& id = job.public_id();
  const std::string program = job.command.empty() ? "" : job.command.front();
  return replace_patterns(path, [&](char letter, size_t width) -> std::optional<std::string> {
    switch (letter) {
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
  replace_patterns(path, [&](char letter, size_t /*width*/) {
    found |= letters.find(letter) != std::string_view::npos;
    return std::nullopt;
  });
  return found;
}

Status check_patterns(std::string_view path) {
  Status checked;
  replace_patterns(path, [&](char letter, size_t width) {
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
