#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace bridle {

// An enum is stored and shown as a word. This follows the enum, with the words in the order of its values.
#define BRIDLE_WORDS(Enum, ...)                                                                    \
  constexpr auto words_of(Enum /*tag*/) { return std::to_array<std::string_view>({__VA_ARGS__}); } \
  static_assert(true)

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

// An enum that newer versions may add to. A word that this version does not know is kept as it came.
template <typename Enum>
class Open {
 public:
  Open() = default;
  Open(Enum value) : word_(word_for(value)) {}  // NOLINT(google-explicit-constructor)
  explicit Open(std::string_view word) : word_(word) {}

  auto operator<=>(const Open&) const = default;
  friend const std::string& word_for(const Open& value) { return value.word_; }

 private:
  std::string word_;
};

// The value that has the same word as one of another enum.
template <typename Enum>
Open<Enum> spelt_like(auto other) {
  return Open<Enum>(word_for(other));
}

}  // namespace bridle
