#include "common/util/scanner.h"

#include <algorithm>
#include <limits>

#include "common/util/text.h"

namespace bridle {

bool Scanner::take(std::string_view word) {
  if (!same_word(rest_.substr(0, word.size()), word)) {
    return false;
  }
  rest_.remove_prefix(word.size());
  return true;
}

std::string_view Scanner::take_while(std::string_view characters) {
  const std::string_view taken = rest_.substr(0, rest_.find_first_not_of(characters));
  rest_.remove_prefix(taken.size());
  return taken;
}

std::string_view Scanner::take_until(std::string_view characters) {
  const std::string_view taken = rest_.substr(0, rest_.find_first_of(characters));
  rest_.remove_prefix(taken.size());
  return taken;
}

void Scanner::skip_spaces() {
  // Typeset documents put a no-break space between a number and its unit, and people paste from them.
  while (take(" ") || take("\t") || take("\u00a0") || take("\u202f")) {
  }
}

Result<std::string_view> Scanner::take_number() {
  if (done()) {
    return fail("it is empty");
  }
  const bool negative = take("-") || take("\u2212");
  const std::string_view number = take_while("0123456789.,");
  if (number.find_first_of(kDigits) == std::string_view::npos) {
    return fail("it does not begin with a number");
  }
  if (negative) {
    return fail("it is negative");
  }
  if (number.find(',') != std::string_view::npos) {
    return fail(
        "a comma may mark decimals or thousands, so use a point for the one and nothing for the other");
  }
  if (std::ranges::count(number, '.') > 1) {
    return fail("it has more than one decimal point");
  }
  return number;
}

int64_t scale(std::string_view number, int64_t unit) {
  constexpr __int128 kLargest = std::numeric_limits<int64_t>::max();
  constexpr size_t kMostDecimals = 18;
  Scanner scanner(number);
  __int128 whole = 0;
  for (const char digit : scanner.take_while(kDigits)) {
    whole = std::min(whole * 10 + (digit - '0'), kLargest);
  }
  scanner.take(".");
  __int128 numerator = 0;
  __int128 denominator = 1;
  for (const char digit : scanner.take_while(kDigits).substr(0, kMostDecimals)) {
    numerator = numerator * 10 + (digit - '0');
    denominator *= 10;
  }
  const __int128 fraction = (numerator * unit + denominator / 2) / denominator;
  return static_cast<int64_t>(std::min(whole * unit + fraction, kLargest));
}

Failure not_a(std::string_view kind, std::string_view text, const Error& cause, std::string_view examples) {
  return fail("{} is not {}: {}; write it like {}", quote(text), kind, cause.message, examples);
}

}  // namespace bridle
