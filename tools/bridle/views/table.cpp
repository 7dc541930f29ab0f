#include "tools/bridle/views/table.h"

#include <algorithm>
#include <clocale>
#include <cwchar>

#include "common/text/unit_text.h"
#include "common/util/handles.h"
#include "common/util/text.h"

namespace bridle::cli {
namespace {

constexpr std::string_view kGap = "  ";
constexpr std::string_view kEllipsis = "...";
constexpr size_t kNarrowestLastColumn = 16;

// Our output is UTF-8 whatever the caller's locale, so it is measured as that.
class Utf8Scope {
 public:
  Utf8Scope() = default;
  Utf8Scope(const Utf8Scope&) = delete;
  Utf8Scope& operator=(const Utf8Scope&) = delete;
  ~Utf8Scope() { uselocale(previous_); }

 private:
  Handle<std::remove_pointer_t<locale_t>, freelocale> utf8_{newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)};
  locale_t previous_ = uselocale(utf8_.get());
};

struct Extent {
  size_t bytes = 0;
  size_t columns = 0;
};

// The longest start of `text` that fits in `max_columns`.
Extent measure(std::string_view text, size_t max_columns = SIZE_MAX) {
  if (is_plain_ascii(text)) {
    return {std::min(text.size(), max_columns), std::min(text.size(), max_columns)};
  }
  Extent extent;
  while (extent.bytes < text.size()) {
    wchar_t character = L'?';
    std::mbstate_t state{};
    const size_t left = text.size() - extent.bytes;
    const size_t length = std::mbrtowc(&character, text.data() + extent.bytes, left, &state);
    const int width = wcwidth(character);
    const size_t columns = extent.columns + (width < 0 ? 1 : width);
    if (columns > max_columns) {
      break;
    }
    extent = {extent.bytes + (length == 0 || length > left ? 1 : length), columns};
  }
  return extent;
}

std::string clipped(const std::string& text, size_t columns) {
  if (measure(text, columns).bytes == text.size()) {
    return text;
  }
  return text.substr(0, measure(text, columns - kEllipsis.size()).bytes).append(kEllipsis);
}

}  // namespace

void Table::add(std::vector<std::string> cells) {
  for (std::string& text : cells) {
    if (!is_plain_ascii(text)) {
      text = printable(text);
    }
  }
  rows_.push_back(std::move(cells));
}

void Table::remove_column(std::string_view heading) {
  const auto column = std::ranges::find(rows_.front(), heading) - rows_.front().begin();
  alignment_.erase(column, 1);
  for (auto& row : rows_) {
    row.erase(row.begin() + column);
  }
}

std::string Table::text(std::string_view indent, std::optional<size_t> line_width) const {
  const Utf8Scope utf8;
  std::vector<size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], measure(row[column]).columns);
    }
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent);
    for (size_t column = 0; column < row.size(); ++column) {
      const size_t padding = widths[column] - measure(row[column]).columns;
      if (column < alignment_.size() && alignment_[column] == 'r') {
        line.append(padding, ' ').append(row[column]).append(kGap);
      } else if (column + 1 < row.size()) {
        line.append(row[column]).append(padding, ' ').append(kGap);
      } else if (line_width) {
        const size_t room = *line_width - std::min(*line_width, measure(line).columns);
        line += clipped(row[column], std::max(room, kNarrowestLastColumn));
      } else {
        line += row[column];
      }
    }
    text.append(line, 0, line.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string cell(const std::optional<Bytes>& size) { return size ? format_size(*size) : "-"; }

std::string cell(const std::optional<Duration>& duration) {
  return duration ? format_duration(*duration) : "-";
}

std::string cell(const std::optional<int64_t>& count) { return count ? std::to_string(*count) : "-"; }

}  // namespace bridle::cli
