#pragma once

#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "common/base/job_record.h"
#include "common/base/result.h"
#include "common/proto/reflection.h"

// Turns our own types into protobuf-c messages and back, by their `fields`. A variant is a oneof, whose
// alternatives give their field in `kName`. A field that a message lacks keeps its default.
namespace bridle::codec {

template <typename T, template <typename...> typename Template>
constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Args>
constexpr bool kIs<Template<Args...>, Template> = true;

inline int64_t as_integer(Bytes value) { return value.count; }
inline int64_t as_integer(Cpus value) { return value.milli; }
inline int64_t as_integer(Duration value) { return value.count(); }
inline int64_t as_integer(Time value) { return value.time_since_epoch().count(); }
inline int64_t as_integer(Instant value) { return value.time_since_epoch().count(); }

template <typename T>
concept Quantity = requires(T value) {
  as_integer(value);
};

template <typename T>
void write_fields(ProtobufCMessage& message, const T& value);
template <typename T>
bool read_fields(const ProtobufCMessage& message, T& value);

template <typename T>
void write(ProtobufCMessage& message, const char* name, const T& value) {
  if constexpr (kIs<T, std::optional>) {
    if (value) {
      write(message, name, *value);
    }
  } else if constexpr (kIs<T, std::vector>) {
    for (const auto& item : value) {
      write(message, name, item);
    }
  } else if constexpr (std::is_same_v<T, bool>) {
    put_flag(message, name, value);
  } else if constexpr (std::is_integral_v<T>) {
    put_integer(message, name, static_cast<int64_t>(value));
  } else if constexpr (std::is_same_v<T, double>) {
    put_real(message, name, value);
  } else if constexpr (std::is_enum_v<T>) {
    put_text(message, name, word_for(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    put_text(message, name, value);
  } else if constexpr (std::is_same_v<T, JobId>) {
    put_text(message, name, value.text);
  } else if constexpr (Quantity<T>) {
    put_integer(message, name, as_integer(value));
  } else {
    write_fields(put_message(message, name), value);
  }
}

// False if the value does not fit its type.
template <typename T>
bool read_one(const ProtobufCMessage& message, const char* name, size_t index, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = get_flag(message, name, index);
  } else if constexpr (std::is_integral_v<T>) {
    const int64_t number = get_integer(message, name, index);
    value = static_cast<T>(number);
    return static_cast<int64_t>(value) == number;
  } else if constexpr (std::is_same_v<T, double>) {
    value = get_real(message, name, index);
  } else if constexpr (std::is_enum_v<T>) {
    const auto known = from_word<T>(get_text(message, name, index));
    value = known.value_or(T{});
    return known.has_value();
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = get_text(message, name, index);
  } else if constexpr (std::is_same_v<T, JobId>) {
    value.text = get_text(message, name, index);
  } else if constexpr (kIs<T, std::chrono::time_point>) {
    value = T(Duration(get_integer(message, name, index)));
  } else if constexpr (Quantity<T>) {
    value = T{get_integer(message, name, index)};
  } else {
    return read_fields(get_message(message, name, index), value);
  }
  return true;
}

template <typename T>
bool read(const ProtobufCMessage& message, const char* name, T& value) {
  const size_t size = count(message, name);
  if constexpr (kIs<T, std::optional>) {
    return size == 0 || read_one(message, name, 0, value.emplace());
  } else if constexpr (kIs<T, std::vector>) {
    value.resize(size);
    for (size_t index = 0; index < size; ++index) {
      if (!read_one(message, name, index, value[index])) {
        return false;
      }
    }
    return true;
  } else {
    return size == 0 || read_one(message, name, 0, value);
  }
}

template <typename T>
void write_fields(ProtobufCMessage& message, const T& value) {
  if constexpr (kIs<T, std::variant>) {
    std::visit([&](const auto& chosen) { write(message, chosen.kName, chosen); }, value);
  } else {
    T::fields(value, [&](const char* name, const auto& member) { write(message, name, member); });
  }
}

template <typename... Alternatives>
bool read_choice(const ProtobufCMessage& message, std::variant<Alternatives...>& value) {
  return ((count(message, Alternatives::kName) == 1 &&
           read_one(message, Alternatives::kName, 0, value.template emplace<Alternatives>())) ||
          ...);
}

template <typename T>
bool read_fields(const ProtobufCMessage& message, T& value) {
  if constexpr (kIs<T, std::variant>) {
    return read_choice(message, value);
  } else {
    bool valid = true;
    T::fields(value, [&](const char* name, auto& member) { valid &= read(message, name, member); });
    return valid;
  }
}

template <typename T>
std::string encode(const ProtobufCMessageDescriptor& type, const T& value) {
  const Message message = new_message(type);
  write_fields(*message, value);
  return pack(*message);
}

template <typename T>
Result<T> decode(const ProtobufCMessageDescriptor& type, std::string_view bytes) {
  const Message message = unpack(type, bytes);
  T value;
  if (!message || !read_fields(*message, value)) {
    return fail("cannot read a {} message: it is damaged, or from a newer Bridle than this one ({})",
                type.short_name, BRIDLE_VERSION);
  }
  return value;
}

}  // namespace bridle::codec
