#pragma once

#include <span>
#include <string>
#include <string_view>

// Keeps users' text as text wherever it is shown.
namespace bridle {

// Each byte then takes one column.
bool is_plain_ascii(std::string_view text);
// One line that a terminal shows as it is: control characters (C1 and bidirectional ones too) and bytes that
// are not UTF-8 become backslash escapes. Applying it twice changes nothing more.
std::string printable(std::string_view text);
// Printable, in single quotes, and cut short if it is long: for a message about the text.
std::string quote(std::string_view text);
// A printable command line that a shell would split into the same words.
std::string shell_words(std::span<const std::string> words);
// An RFC 4180 field that a spreadsheet will not take for a formula. Each of its lines is printable.
std::string csv_field(std::string_view text);
// Whether they are equal but for the case of ASCII letters.
bool same_word(std::string_view first, std::string_view second);
// The candidate that is the fewest edits away from `word`.
std::string_view nearest_word(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace bridle
