#pragma once

#include <optional>
#include <string_view>

namespace bridle {

// An enum is stored and shown as a word. Declare `words_of(Enum)` beside it, returning the words in the
// order of its values.
template <typename Enum>
constexpr std::string_view word_for(Enum value) {
  return words_of(value).at(static_cast<size_t>(value));
}

template <typename Enum>
constexpr std::optional<Enum> from_word(std::string_view word) {
  constexpr auto kWords = words_of(Enum{});
  for (size_t index = 0; index < kWords.size(); ++index) {
    if (kWords.at(index) == word) {
      return static_cast<Enum>(index);
    }
  }
  return std::nullopt;
}

}  // namespace bridle
