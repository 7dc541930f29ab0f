#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/text/efficiency_text.h"

namespace bridle::cli {

// Columns that line up on a terminal, whatever bytes the cells hold.
class Table {
 public:
  // One letter for each column: 'r' aligns it to the right. The others align to the left.
  explicit Table(std::string_view alignment = "") : alignment_(alignment) {}

  void add(std::vector<std::string> cells);
  // By its cell in the first row. Every row must have it.
  void remove_column(std::string_view heading);
  // With `line_width`, the last column is cut short to fit.
  [[nodiscard]] std::string text(std::string_view indent = "",
                                 std::optional<size_t> line_width = std::nullopt) const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

// An unknown figure is "-".
std::string cell(const std::optional<Bytes>& size);
std::string cell(const std::optional<Duration>& duration);
std::string cell(const std::optional<int64_t>& count);

// "42%"
template <typename Figure>
std::string part_used(const std::optional<Figure>& used, const std::optional<Figure>& requested) {
  return format_percent(used && requested > Figure() ? std::optional(as_real(*used) / as_real(*requested))
                                                     : std::nullopt);
}

}  // namespace bridle::cli
