#pragma once

#include <cstdint>
#include <string_view>

#include "common/util/result.h"

// What the parsers of quantities share. Errors here are clauses about the text: "it is negative".
namespace bridle {

constexpr std::string_view kDigits = "0123456789";

// Consumes a text from its start.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] bool done() const { return rest_.empty(); }
  // In either case.
  bool take(std::string_view word);
  std::string_view take_while(std::string_view characters);
  std::string_view take_until(std::string_view characters);
  void skip_spaces();
  // A decimal number that is not negative, for `scale`.
  Result<std::string_view> take_number();

 private:
  std::string_view rest_;
};

// `number` times `unit`, rounded to the nearest, with no floating point. It saturates at the largest int64_t.
int64_t scale(std::string_view number, int64_t unit);

// "'TEXT' is not KIND: CAUSE; write it like EXAMPLES"
Failure not_a(std::string_view kind, std::string_view text, const Error& cause, std::string_view examples);

}  // namespace bridle
