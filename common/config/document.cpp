#include "common/config/document.h"

#include <toml++/toml.h>

#include <algorithm>
#include <array>

#include "common/util/files.h"
#include "common/util/scanner.h"
#include "common/util/text.h"

namespace bridle {
namespace {

// The file, [[limits]], one of them, a list in it, and an item of that.
constexpr int kDeepest = 5;

void convert_scalar(const toml::node& from, TomlValue& to) {
  const auto set = [&to](TomlValue::Kind kind, std::string text) {
    to.kind = kind;
    to.text = std::move(text);
  };
  if (const auto* text = from.as_string()) {
    set(TomlValue::Kind::kText, text->get());
  } else if (const auto* whole = from.as_integer()) {
    set(TomlValue::Kind::kNumber, std::to_string(whole->get()));
  } else if (const auto* fraction = from.as_floating_point()) {
    set(TomlValue::Kind::kNumber, fmt::format("{}", fraction->get()));
  } else if (const auto* boolean = from.as_boolean()) {
    set(TomlValue::Kind::kBoolean, boolean->get() ? "true" : "false");
  } else if (const auto* clock = from.as_time()) {
    // TOML takes an unquoted 01:30:00 for a time of day.
    const toml::time& time = clock->get();
    set(TomlValue::Kind::kText,
        fmt::format("{:02}:{:02}:{:02}.{:09}", time.hour, time.minute, time.second, time.nanosecond));
  }
}

TomlValue convert(const toml::node& from, std::string_view key, int levels) {
  TomlValue node{.key = std::string(key), .line = from.source().begin.line};
  if (levels > 1 && from.is_table()) {
    node.kind = TomlValue::Kind::kTable;
    for (const auto& [name, child] : *from.as_table()) {
      node.children.push_back(convert(child, name.str(), levels - 1));
    }
    std::ranges::stable_sort(node.children, {}, &TomlValue::line);
  } else if (levels > 1 && from.is_array()) {
    node.kind = TomlValue::Kind::kList;
    for (const toml::node& child : *from.as_array()) {
      node.children.push_back(convert(child, "", levels - 1));
    }
  } else {
    convert_scalar(from, node);
  }
  return node;
}

std::string_view line_of(std::string_view text, size_t number) {
  Scanner scanner(text);
  for (size_t line = 1; line < number && !scanner.done(); ++line) {
    scanner.take_until("\n");
    scanner.take("\n");
  }
  return scanner.take_until("\n");
}

// The parser says what it met, but seldom what the writer should do.
std::string remedy_for(std::string_view line, std::string_view description) {
  const auto mentions = [description](std::string_view word) {
    return description.find(word) != std::string_view::npos;
  };
  if (mentions("utf-8")) {
    return "save the file as UTF-8";
  }
  if (mentions("after '\\r'")) {
    return "save the file with LF or CRLF line ends";
  }
  line = trim(line.substr(0, line.find('#')));
  const auto has = [line](std::string_view part) { return line.find(part) != std::string_view::npos; };
  if (std::ranges::any_of(std::to_array({"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"}), has)) {
    return "the line has curly quotes; type straight ones (\") in their place";
  }
  if (has("\u00a0")) {
    return "the line has a no-break space; type a plain one in its place";
  }
  if (mentions("redefine")) {
    return "give each key and [table] once in a file, and begin a table that repeats with two brackets, like "
           "[[limits]]";
  }
  if (line.starts_with(';') || line.starts_with("//")) {
    return "begin a comment with #";
  }
  Scanner scanner(line);
  const std::string_view key = trim(scanner.take_until("="));
  const std::string_view value = scanner.take("=") ? trim(scanner.rest()) : "";
  if (value.starts_with('[')) {
    return "write a list like [\"one\", \"two\"]";
  }
  if (!value.empty() && value.find_first_of("\"'{") == std::string_view::npos && value.size() < 80) {
    return fmt::format("put the value in quotes: {} = \"{}\"", printable(key), printable(value));
  }
  if (std::ranges::count(value, '"') % 2 == 1) {
    return "close the quotes on the same line";
  }
  return "a line is [table] or key = \"value\"";
}

// The parser recurses for each part of a dotted key, with no limit of its own.
Status check_dots(const std::string& path, std::string_view text) {
  constexpr size_t kMostDots = 4096;
  size_t line = 1;
  size_t dots = 0;
  for (const char character : text) {
    if (character == '\n') {
      ++line;
      dots = 0;
    } else if (character == '.' && ++dots > kMostDots) {
      return fail("{}:{}: the line has over {} dots; split it up", printable(path), line, kMostDots);
    }
  }
  return {};
}

}  // namespace

Result<TomlValue> parse_document(const std::string& path, std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return fail("{}:1: the file has NUL bytes, as UTF-16 (\"Unicode\" in Notepad) does; save it as UTF-8",
                printable(path));
  }
  TRY(check_dots(path, text));
  try {
    return convert(toml::parse(text), "", kDeepest);
  } catch (const toml::parse_error& error) {
    const size_t line = error.source().begin.line;
    const std::string_view description = error.description();
    return fail("{}:{}: not valid TOML ({}); {}", printable(path), line, printable(description),
                remedy_for(line_of(text, line), description));
  }
}

}  // namespace bridle
