#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/model/job_record.h"
#include "common/text/unit_text.h"

// How our values appear in public JSON. This header is slow to compile, so few files include it.
namespace bridle {

using Json = nlohmann::ordered_json;

// A whole number has no fraction, so that a count of bytes reads as an integer.
Json number_json(double number);

inline Json json_of(const std::string& text) { return text; }
template <typename Number>
requires std::is_arithmetic_v<Number> Json json_of(Number number) { return number; }
template <typename Enum>
requires std::is_enum_v<Enum> Json json_of(Enum value) { return word_for(value); }
inline Json json_of(Cpus cpus) { return number_json(in_cpus(cpus)); }
inline Json json_of(Bytes size) { return size.count; }
inline Json json_of(Duration duration) { return to_seconds(duration); }
inline Json json_of(Time time) { return format_rfc3339(time); }
template <typename T>
Json json_of(const std::optional<T>& value) {
  return value ? json_of(*value) : Json();
}

template <typename T, typename Convert>
Json json_array(const std::vector<T>& items, Convert convert) {
  Json array = Json::array();
  for (const T& item : items) {
    array.push_back(convert(item));
  }
  return array;
}

Json record_object(const JobRecord& record);
Json event_json(const Event& event);
Json queueing_json(const std::optional<Queueing>& queueing);
Json logged_event_json(const LoggedEvent& logged);

// Only printable ASCII, so it is safe on a terminal. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& value);

}  // namespace bridle
