
#include "tools/compat/dialects/script.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::compat {
namespace {

constexpr int64_t kLargestScript = 1 << 20;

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
    return fail("{} is not a script of at most 1M; to submit a command, put it in one", title_of(path));
  }
  text.resize(size);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    return fail("{} is in UTF-16, which no shell reads; save it as UTF-8", title_of(path));
  }
  if (text.find('\0') != std::string::npos) {
    return fail("{} is not a script; to submit a command, put it in one", title_of(path));
  }
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

// What a word processor or a web page puts in place of the plain character, if `text` begins with one. A dash
// or a curly apostrophe within a word may be meant.
std::optional<std::string_view> pasted_character(std::string_view text, std::string_view word) {
  const auto is_among = [&](std::initializer_list<std::string_view> characters) {
    return std::ranges::any_of(characters, [&](std::string_view each) { return text.starts_with(each); });
  };
  if (is_among({"\u00a0", "\u202f"})) {
    return "a non-breaking space; type a plain one";
  }
  if (is_among({"\u200b", "\ufeff"})) {
    return "a character of no width; type the line afresh";
  }
  if ((word.empty() || word == "-") && is_among({"\u2010", "\u2011", "\u2013", "\u2014", "\u2212"})) {
    return "a typographic dash; type plain hyphens";
  }
  if ((word.empty() || word.ends_with('=')) && is_among({"\u2018", "\u201c"})) {
    return "curly quotes; type straight ones";
  }
  return std::nullopt;
}

// By the file's name, if that says that it is not for a shell.
std::optional<std::string_view> interpreter_for(std::string_view path) {
  using Kind = std::pair<std::string_view, std::string_view>;
  for (const auto& [suffix, program] : {Kind{".py", "python3"}, Kind{".R", "Rscript"}, Kind{".r", "Rscript"},
                                        Kind{".jl", "julia"}, Kind{".pl", "perl"}, Kind{".rb", "ruby"}}) {
    if (path.ends_with(suffix)) {
      return program;
    }
  }
  return std::nullopt;
}

// Takes it from `text`.
std::string_view next_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

}  // namespace

std::string Script::runnable_text(std::string_view shell) const {
  return text.starts_with("#!") ? text : fmt::format("#!{}\n{}", shell, text);
}

Result<Script> read_script(const std::string& path) {
  const std::string bytes = TRY(script_bytes(path));
  if (trim(bytes).empty()) {
    return fail("{} is empty", title_of(path));
  }
  if (bytes.find('\n') == std::string::npos && bytes.find('\r') < bytes.size() - 1) {
    return fail("the lines of {} end in CR alone; save it with Unix line ends", title_of(path));
  }
  if (const auto program = bytes.starts_with("#!") ? std::nullopt : interpreter_for(path)) {
    return fail("{} has no #! line, so a shell would run it; make its first line #!/usr/bin/env {}",
                title_of(path), *program);
  }
  Script script{path};
  for (std::string_view rest = bytes; !rest.empty();) {
    const std::string_view line = next_line(rest);
    script.text.append(line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0))).push_back('\n');
  }
  return script;
}

Result<std::vector<std::string>> split_words(std::string_view text, bool has_escapes) {
  std::vector<std::string> words;
  bool in_word = false;
  char open_quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (open_quote == 0 && (letter == ' ' || letter == '\t')) {
      in_word = false;
      continue;
    }
    if (letter == '#' && open_quote == 0 && (has_escapes || !in_word)) {
      break;
    }
    if (!std::exchange(in_word, true)) {
      words.emplace_back();
    }
    if (const auto pasted =
            open_quote == 0 ? pasted_character(text.substr(at), words.back()) : std::nullopt) {
      return fail("the line has {}", *pasted);
    }
    if (letter == '\\' && has_escapes) {
      words.back() += text.substr(++at, 1);
    } else if (letter == open_quote || (open_quote == 0 && (letter == '"' || letter == '\''))) {
      open_quote = open_quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  return open_quote == 0 ? Result<std::vector<std::string>>(words) : fail("a quote is not closed");
}

Result<Directives> directives_in(const Script& script, const DirectiveRules& rules) {
  Directives found;
  bool in_heading = true;
  size_t number = 0;
  for (std::string_view rest = script.text; !rest.empty();) {
    const std::string_view whole = next_line(rest);
    const std::string_view line = trim(whole);
    if (const auto pasted = pasted_character(line, "#");
        in_heading && pasted && line.find(rules.prefix) <= 3) {
      return fail("{}:{}: the line has {}", script.path, number + 1, *pasted);
    }
    // A colon is the old way to choose the Bourne shell.
    in_heading = (++number == 1 && line == ":") || (in_heading && (line.empty() || line.starts_with('#')));
    std::string text(line.substr(std::min(rules.prefix.size(), line.size())));
    if (!line.starts_with(rules.prefix) || text.empty() || text.front() == '_' ||
        std::isalnum(static_cast<unsigned char>(text.front())) != 0) {
      continue;
    }
    const std::string origin = fmt::format("{}:{}: ", script.path, number);
    if (!in_heading || !(rules.may_be_indented || whole.starts_with('#'))) {
      found.passed_over.push_back(origin + (in_heading
                                                ? "a directive is indented; begin the line with it"
                                                : "a directive comes after the first command; move it up"));
      continue;
    }
    for (; rules.may_continue && text.ends_with('\\'); ++number) {
      text.pop_back();
      text += next_line(rest);
    }
    auto words = split_words(text, rules.has_escapes);
    if (!words) {
      return fail("{}{}", origin, words.error().message);
    }
    found.read.push_back({origin, *std::move(words)});
  }
  return found;
}

}  // namespace bridle::compat
