#include "tools/bridle/script.h"

#include <sys/stat.h>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::cli {
namespace {

constexpr int64_t kLargestScript = 1 << 20;
constexpr std::string_view kDirective = "#BRIDLE";

// As a shell would split it, with quotes and comments but no expansion.
Result<std::vector<std::string>> directive_words(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char open_quote = 0;
  for (const char letter : text) {
    if (open_quote == 0 && (letter == ' ' || letter == '\t')) {
      in_word = false;
      continue;
    }
    if (!in_word && letter == '#') {
      break;
    }
    if (!std::exchange(in_word, true)) {
      words.emplace_back();
    }
    if (letter == open_quote || (open_quote == 0 && (letter == '"' || letter == '\''))) {
      open_quote = open_quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  return open_quote == 0 ? Result<std::vector<std::string>>(words) : fail("a quote is not closed");
}

std::string title_of(const std::string& path) { return path == "-" ? "standard input" : quote(path); }

Result<std::string> script_bytes(const std::string& path) {
  const Fd file = path == "-" ? Fd(dup(STDIN_FILENO)) : TRY(open_file(path, O_RDONLY));
  // A pipe has no size to look at, and may have no end.
  std::string text(kLargestScript + 1, '\0');
  size_t size = 0;
  ssize_t count = 0;
  while ((count = read(file.get(), &text[size], text.size() - size)) > 0) {
    size += count;
  }
  if (count < 0 || size == text.size()) {
    return fail("{} is not a script of at most 1M; to submit a command, put -- before it", title_of(path));
  }
  text.resize(size);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return fail("{} is in UTF-16, which no shell reads; save it as UTF-8", title_of(path));
  }
  if (text.find('\0') != std::string::npos) {
    return fail("{} is not a script; to submit a command, put -- before it", title_of(path));
  }
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

}  // namespace

Result<Script> read_script(const std::string& path) {
  const std::string bytes = TRY(script_bytes(path));
  if (trim(bytes).empty()) {
    return fail("{} is empty", title_of(path));
  }
  Script script{.text = bytes.starts_with("#!") ? "" : "#!/bin/bash\n"};
  bool in_heading = true;
  for (size_t start = 0, number = 1; start < bytes.size(); ++number) {
    const size_t end = std::min(bytes.find('\n', start), bytes.size());
    std::string_view line = std::string_view(bytes).substr(start, end - start);
    start = end + 1;
    line.remove_suffix(line.ends_with('\r') ? 1 : 0);
    if (line.find('\r') != std::string_view::npos && bytes.find('\n') == std::string::npos) {
      return fail("the lines of {} end in CR alone; save it with Unix line ends", title_of(path));
    }
    script.text.append(line).push_back('\n');
    line = trim(line);
    in_heading = in_heading && (line.empty() || line.starts_with('#'));
    if (!line.starts_with(kDirective)) {
      continue;
    }
    const auto words = in_heading ? directive_words(line.substr(kDirective.size()))
                                  : fail("a directive comes after the first command; move it up");
    if (!words) {
      return fail("{}:{}: {}", path, number, words.error().message);
    }
    script.directives.push_back({number, *words});
  }
  return script;
}

}  // namespace bridle::cli
