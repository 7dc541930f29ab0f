#include "tools/compat/slurm/format_string.h"

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::compat::slurm {
namespace {

constexpr size_t kWidestColumn = 10'000;

// Takes ".18" from the start of `text`.
void take_width(std::string_view& text, Column& column) {
  column.is_right = text.starts_with('.');
  text.remove_prefix(column.is_right ? 1 : 0);
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  column.width = std::min(to_number(text.substr(0, digits)).value_or(0), kWidestColumn);
  text.remove_prefix(digits);
}

Result<size_t> field_with_letter(std::string_view letter, std::span<const FieldName> fields) {
  const auto found =
      letter.size() == 1 ? std::ranges::find(fields, letter.front(), &FieldName::letter) : fields.end();
  return found != fields.end() ? Result<size_t>(found - fields.begin())
                               : fail("there is no field %{}; --help lists them", printable(letter));
}

Result<size_t> field_with_name(std::string_view name, std::span<const FieldName> fields) {
  const auto found = std::ranges::find_if(fields, [&](const FieldName& field) {
    return std::ranges::any_of(split(field.names),
                               [&](std::string_view each) { return same_word(each, name); });
  });
  return found != fields.end() ? Result<size_t>(found - fields.begin())
                               : fail("there is no field {}; --help lists them", quote(name));
}

}  // namespace

Result<Layout> parse_letters(std::string_view format, std::span<const FieldName> fields) {
  Layout layout(1);
  if (format == "%all") {
    for (size_t index = 0; index < fields.size() && fields[index].letter != 0; ++index) {
      layout.back().suffix = index > 0 ? "|" : "";
      layout.push_back({index});
    }
    return layout;
  }
  while (!format.empty()) {
    const bool is_field = format.front() == '%';
    layout.back().suffix += format.substr(0, is_field ? 0 : 1);
    format.remove_prefix(1);
    if (is_field && !format.empty() && format.front() != '%') {
      Column& column = layout.emplace_back();
      take_width(format, column);
      column.field = TRY(field_with_letter(format.substr(0, 1), fields));
      format.remove_prefix(1);
    }
  }
  return layout;
}

Result<Layout> parse_names(std::string_view format, std::span<const FieldName> fields) {
  constexpr size_t kUsualWidth = 20;
  Layout layout;
  for (const std::string_view item : split(format, ",")) {
    const size_t colon = item.find(':');
    Column& column =
        layout.emplace_back(Column{TRY(field_with_name(trim(item.substr(0, colon)), fields)), kUsualWidth});
    if (std::string_view rest = item.substr(colon + 1); colon != std::string_view::npos) {
      take_width(rest, column);
      column.suffix = rest;
    }
  }
  return layout;
}

std::string describe(std::span<const FieldName> fields) {
  std::string text;
  for (const FieldName& field : fields) {
    text +=
        fmt::format("{}{}{}", text.empty() ? "" : ", ",
                    field.letter != 0 ? fmt::format("%{} ", field.letter) : "", split(field.names).front());
  }
  return text;
}

void append_cell(std::string& line, const Column& column, std::string_view text, bool overflows) {
  const bool is_plain = std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
  if (!is_plain) {
    const std::string shown = printable(text);
    line += column.width == 0 ? shown
            : column.is_right ? fmt::format("{0:>{1}.{1}}", shown, column.width)
                              : fmt::format("{0:<{1}.{1}}", shown, column.width);
  } else {
    // A long queue has many cells, and fmt would take most of its time.
    text = text.substr(0, column.width == 0 || overflows ? text.size() : column.width);
    const size_t padding = std::max(column.width, text.size()) - text.size();
    line.append(column.is_right ? padding : 0, ' ').append(text).append(column.is_right ? 0 : padding, ' ');
  }
  line += column.suffix;
}

Result<std::vector<SortKey>> parse_sort(std::string_view list, std::span<const FieldName> fields) {
  std::vector<SortKey> keys;
  for (const std::string_view item : split(list, ",#")) {
    const std::string_view name = item.substr(item.starts_with('-') || item.starts_with('+') ? 1 : 0);
    keys.push_back({TRY(name.size() == 1 ? field_with_letter(name, fields) : field_with_name(name, fields)),
                    item.starts_with('-')});
  }
  return keys;
}

int compare_cells(const std::string& one, const std::string& other) {
  const auto is_clock = [](const std::string& text) {
    return text.find(':') != std::string::npos && text.find_first_not_of("0123456789:-") == std::string::npos;
  };
  if (is_clock(one) && is_clock(other)) {
    return one.size() != other.size() ? static_cast<int>(std::ssize(one) - std::ssize(other))
                                      : one.compare(other);
  }
  return strverscmp(one.c_str(), other.c_str());
}

}  // namespace bridle::compat::slurm
