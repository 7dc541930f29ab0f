// The parts of a report's page. It has no script, and refers to nothing outside itself.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <vector>

namespace bridle::cli {

// Markup. Any string that is made into it, or is formatted into it, is escaped, so users' text stays text.
class Html {
 public:
  Html() = default;
  Html(std::string_view text);                                     // NOLINT(google-explicit-constructor)
  Html(const std::string& text) : Html(std::string_view(text)) {}  // NOLINT(google-explicit-constructor)
  Html(const char* text) : Html(std::string_view(text)) {}         // NOLINT(google-explicit-constructor)

  // Only a literal can be the pattern.
  template <size_t Size, typename... Values>
  static Html format(const char (&pattern)[Size], const Values&... values) {  // NOLINT(*-avoid-c-arrays)
    Html html;
    html.markup_ = fmt::format(fmt::runtime(pattern), argument(values)...);
    return html;
  }

  template <size_t Size>
  static Html literal(const char (&markup)[Size]) {  // NOLINT(*-avoid-c-arrays)
    Html html;
    html.markup_ = markup;
    return html;
  }

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  friend Html operator+(Html first, const Html& second) { return first += second; }
  [[nodiscard]] const std::string& markup() const { return markup_; }

 private:
  static std::string argument(const Html& html) { return html.markup_; }
  template <typename Number>
  requires std::is_arithmetic_v<Number>
  static Number argument(Number number) { return number; }

  std::string markup_;
};

Html page(const Html& title, const Html& subtitle, const Html& body);
// Nothing if it has no body.
Html section(const Html& title, const Html& body, const Html& note = {});
// What is between backquotes is set as code.
Html prose(std::string_view text);
// As a sentence, with a capital and a full stop.
Html paragraph(std::string clause);

// A headline figure. `name` and `exact` are for programs that read the page.
struct Tile {
  std::string label;
  std::string value;
  std::string detail;
  std::optional<double> share;  // drawn as a bar
  std::string name;
  double exact = 0;
};
Html tiles(const std::vector<Tile>& figures);

Html meter(double share);
// The first row has the headings, and alone gives nothing. An 'r' in `alignment` aligns that column to the
// right.
Html table(std::string_view alignment, const std::vector<std::vector<Html>>& rows);

}  // namespace bridle::cli
