#include "common/store/database.h"

namespace bridle {

std::optional<int64_t> Row::integer(size_t column) const {
  const auto* number = std::get_if<int64_t>(&values.at(column));
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

std::optional<double> Row::real(size_t column) const {
  if (const auto* number = std::get_if<double>(&values.at(column))) {
    return *number;
  }
  const auto whole = integer(column);
  return whole ? std::optional(static_cast<double>(*whole)) : std::nullopt;
}

std::string_view Row::bytes(size_t column) const {
  if (const auto* blob = std::get_if<Blob>(&values.at(column))) {
    return blob->bytes;
  }
  const auto* text = std::get_if<std::string_view>(&values.at(column));
  return text != nullptr ? *text : std::string_view();
}

Result<std::optional<int64_t>> Database::integer(const char* sql, const std::vector<SqlValue>& parameters) {
  std::optional<int64_t> first;
  TRY(run(sql, parameters, [&](const Row& row) {
    first = first ? first : row.integer(0);
    return Status();
  }));
  return first;
}

}  // namespace bridle
