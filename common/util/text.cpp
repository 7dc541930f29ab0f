#include "common/util/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <locale>
#include <numeric>
#include <optional>
#include <vector>

#include "common/util/files.h"

namespace bridle {
namespace {

struct Character {
  std::string_view bytes;
  std::optional<char32_t> code;  // absent for a byte that is not UTF-8
};

Character first_character(std::string_view text) {
  const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  const auto* begin = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* end = begin;
  std::mbstate_t state{};
  char32_t code = 0;
  char32_t* written = &code;
  utf8.in(state, begin, begin + text.size(), end, &code, &code + 1, written);
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (written == &code || surrogate) {
    return {.bytes = text.substr(0, 1)};
  }
  return {.bytes = text.substr(0, end - begin), .code = code};
}

// Control characters, line separators, the marks that reorder text, and spaces of no width.
bool is_hidden(char32_t code) {
  const auto within = [code](char32_t low, char32_t high) { return code >= low && code <= high; };
  return code < 0x20 || within(0x7f, 0x9f) || code == 0x61c || code == 0x200b || within(0x200e, 0x200f) ||
         within(0x2028, 0x202e) || within(0x2066, 0x2069) || code == 0xfeff;
}

// As a shell reads it inside $'…', in any locale.
std::string escape(char byte) {
  switch (byte) {
    case '\n':
      return "\\n";
    case '\r':
      return "\\r";
    case '\t':
      return "\\t";
    default:
      return fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  }
}

// With `before` put ahead of each of `characters`.
std::string prefixed(std::string_view text, std::string_view characters, std::string_view before) {
  std::string result;
  for (const char character : text) {
    if (characters.find(character) != std::string_view::npos) {
      result += before;
    }
    result += character;
  }
  return result;
}

std::string shell_word(const std::string& word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) {
    return word;
  }
  if (printable(word) == word) {
    return fmt::format("'{}'", prefixed(word, "'", "'\\'"));
  }
  return fmt::format("$'{}'", printable(prefixed(word, "'\\", "\\")));
}

char lower(char character) { return std::tolower(character, std::locale::classic()); }

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char character : from) {
    size_t diagonal = row.front()++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replace = diagonal + (lower(character) == lower(to[column - 1]) ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replace, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

bool is_plain_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char character) { return character >= ' ' && character <= '~'; });
}

std::string printable(std::string_view text) {
  if (is_plain_ascii(text)) {
    return std::string(text);
  }
  std::string result;
  while (!text.empty()) {
    const Character character = first_character(text);
    if (character.code && !is_hidden(*character.code)) {
      result += character.bytes;
    } else {
      for (const char byte : character.bytes) {
        result += escape(byte);
      }
    }
    text.remove_prefix(character.bytes.size());
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 80;
  size_t kept = 0;
  while (kept < std::min(text.size(), kLongest)) {
    kept += first_character(text.substr(kept)).bytes.size();
  }
  return fmt::format("'{}{}'", printable(text.substr(0, kept)), kept < text.size() ? "..." : "");
}

std::string shell_words(std::span<const std::string> words) {
  std::string line;
  for (const std::string& word : words) {
    line += line.empty() ? "" : " ";
    line += shell_word(word);
  }
  return line;
}

std::string csv_field(std::string_view text) {
  std::string field = trim(text).find_first_of("=+-@") == 0 ? "'" : "";
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    field += printable(text.substr(0, end)) + '\n';
    text.remove_prefix(end + 1);
  }
  field += printable(text);
  // Spreadsheets in many countries split at semicolons.
  if (field.find_first_of(",;\"\n") == std::string::npos) {
    return field;
  }
  return fmt::format("\"{}\"", prefixed(field, "\"", "\""));
}

bool same_word(std::string_view first, std::string_view second) {
  return std::ranges::equal(first, second, {}, lower, lower);
}

std::string_view nearest_word(std::string_view word, std::span<const std::string_view> candidates) {
  constexpr size_t kLongestCompared = 64;
  const auto nearest = std::ranges::min_element(candidates, {}, [word](std::string_view candidate) {
    return edit_distance(word.substr(0, kLongestCompared), candidate);
  });
  return nearest == candidates.end() ? std::string_view() : *nearest;
}

}  // namespace bridle
