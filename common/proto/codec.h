#pragma once

#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "common/model/job_record.h"
#include "common/proto/reflection.h"
#include "common/proto/wire.h"
#include "common/util/result.h"

// Turns our own types into protobuf-c messages and back, by their `fields`. A member's field in the schema
// has the member's name, and then its unit if it has one. A variant is a oneof, whose alternatives give their
// field in `kName`. A field that a message lacks keeps its default.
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
concept Word = std::is_enum_v<T> || kIs<T, Open>;

template <typename T>
constexpr ProtobufCType kWireType =
    std::is_same_v<T, bool>                                                 ? PROTOBUF_C_TYPE_BOOL
    : std::is_same_v<T, double>                                             ? PROTOBUF_C_TYPE_DOUBLE
    : std::is_integral_v<T> || Quantity<T>                                  ? PROTOBUF_C_TYPE_INT64
    : Word<T> || std::is_same_v<T, std::string> || std::is_same_v<T, JobId> ? PROTOBUF_C_TYPE_STRING
                                                                            : PROTOBUF_C_TYPE_MESSAGE;

template <typename T>
constexpr const char* kUnit = std::is_same_v<T, Bytes>  ? "_bytes"
                              : std::is_same_v<T, Cpus> ? "_milli"
                              : Quantity<T>             ? "_usec"
                                                        : "";

// Null if the schema has no field that suits the member, which is then left out. `compare` finds those.
template <typename T>
const Field* field_for(const Schema& schema, const char* name, bool repeats = false) {
  if constexpr (kIs<T, std::optional> || kIs<T, std::vector>) {
    return field_for<typename T::value_type>(schema, name, kIs<T, std::vector>);
  } else {
    return find_field(schema, name, kUnit<T>, kWireType<T>, repeats);
  }
}

// Calls `visit(field, member)` for each member. A struct has one schema, so its fields are looked up once.
template <typename T>
void for_each_field(const Schema& schema, T& value, auto visit) {
  static const std::vector<const Field*> kFields = [&] {
    std::vector<const Field*> found;
    T::fields(value, [&]<typename Member>(const char* name, const Member& /*member*/) {
      found.push_back(field_for<Member>(schema, name));
    });
    return found;
  }();
  T::fields(value, [&, next = kFields.begin()](const char* /*name*/, auto&& member) mutable {
    if (const Field* field = *next++) {
      visit(*field, member);
    }
  });
}

template <typename T>
void write_fields(ProtobufCMessage& message, const T& value);

template <typename T>
bool read_fields(const ProtobufCMessage& message, T& value);

template <typename T>
void write(ProtobufCMessage& message, const Field& field, const T& value) {
  if constexpr (kIs<T, std::optional>) {
    if (value) {
      write(message, field, *value);
    }
  } else if constexpr (kIs<T, std::vector>) {
    for (const auto& item : value) {
      write(message, field, item);
    }
  } else if constexpr (std::is_same_v<T, bool>) {
    put<protobuf_c_boolean>(message, field, value ? 1 : 0);
  } else if constexpr (std::is_integral_v<T>) {
    put(message, field, static_cast<int64_t>(value));
  } else if constexpr (std::is_same_v<T, double>) {
    put(message, field, value);
  } else if constexpr (Word<T>) {
    put_text(message, field, word_for(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    put_text(message, field, value);
  } else if constexpr (std::is_same_v<T, JobId>) {
    put_text(message, field, value.text);
  } else if constexpr (Quantity<T>) {
    put(message, field, as_integer(value));
  } else {
    write_fields(put_message(message, field), value);
  }
}

// False if the value does not fit its type.
template <typename T>
bool read_one(const ProtobufCMessage& message, const Field& field, size_t index, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = get<protobuf_c_boolean>(message, field, index) != 0;
  } else if constexpr (std::is_integral_v<T>) {
    const auto number = get<int64_t>(message, field, index);
    value = static_cast<T>(number);
    return static_cast<int64_t>(value) == number;
  } else if constexpr (std::is_same_v<T, double>) {
    value = get<double>(message, field, index);
  } else if constexpr (std::is_enum_v<T>) {
    const auto known = from_word<T>(get_text(message, field, index));
    value = known.value_or(T{});
    return known.has_value();
  } else if constexpr (std::is_same_v<T, std::string> || kIs<T, Open>) {
    value = T(get_text(message, field, index));
  } else if constexpr (std::is_same_v<T, JobId>) {
    value.text = get_text(message, field, index);
  } else if constexpr (kIs<T, std::chrono::time_point>) {
    value = T(Duration(get<int64_t>(message, field, index)));
  } else if constexpr (Quantity<T>) {
    value = T{get<int64_t>(message, field, index)};
  } else {
    return read_fields(*get<ProtobufCMessage*>(message, field, index), value);
  }
  return true;
}

template <typename T>
bool read(const ProtobufCMessage& message, const Field& field, T& value) {
  const size_t size = count(message, field);
  if constexpr (kIs<T, std::optional>) {
    return size == 0 || read_one(message, field, 0, value.emplace());
  } else if constexpr (kIs<T, std::vector>) {
    value.resize(size);
    for (size_t index = 0; index < size; ++index) {
      if (!read_one(message, field, index, value[index])) {
        return false;
      }
    }
    return true;
  } else {
    return size == 0 || read_one(message, field, 0, value);
  }
}

template <typename T>
void write_fields(ProtobufCMessage& message, const T& value) {
  if constexpr (kIs<T, std::variant>) {
    std::visit(
        [&]<typename Kind>(const Kind& chosen) {
          if (const Field* field = field_for<Kind>(*message.descriptor, Kind::kName)) {
            write(message, *field, chosen);
          }
        },
        value);
  } else {
    for_each_field(*message.descriptor, value,
                   [&](const Field& field, const auto& member) { write(message, field, member); });
  }
}

template <typename... Kinds>
bool read_choice(const ProtobufCMessage& message, std::variant<Kinds...>& value) {
  const Field* field = chosen_field(message);
  return field != nullptr && ((std::string_view(field->name) == Kinds::kName &&
                               read_one(message, *field, 0, value.template emplace<Kinds>())) ||
                              ...);
}

template <typename T>
bool read_fields(const ProtobufCMessage& message, T& value) {
  if constexpr (kIs<T, std::variant>) {
    return read_choice(message, value);
  } else {
    bool valid = true;
    for_each_field(*message.descriptor, value,
                   [&](const Field& field, auto& member) { valid &= read(message, field, member); });
    return valid;
  }
}

// Adds to `found` each member that has no field, and each field that has no member, at any depth.
template <typename T>
void compare(const Schema& schema, std::vector<std::string>& found) {
  if constexpr (kIs<T, std::optional> || kIs<T, std::vector>) {
    compare<typename T::value_type>(schema, found);
  } else if constexpr (kWireType<T> == PROTOBUF_C_TYPE_MESSAGE) {
    std::vector<const Field*> used;
    const auto visit = [&]<typename Member>(const char* name, const Member& /*member*/) {
      const Field* field = used.emplace_back(field_for<Member>(schema, name));
      if (field == nullptr) {
        found.push_back(fmt::format("{} has no field for the member {}", schema.short_name, name));
      } else if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        compare<Member>(*static_cast<const Schema*>(field->descriptor), found);
      }
    };
    if constexpr (const T blank{}; kIs<T, std::variant>) {
      [&]<typename... Kinds>(const std::variant<Kinds...>& /*tag*/) {
        (visit(Kinds::kName, Kinds{}), ...);
      }(blank);
    } else {
      T::fields(blank, visit);
    }
    list_unused_fields(schema, used, found);
  }
}

template <typename T>
std::string encode(const Schema& type, const T& value) {
  const Message message = new_message(type);
  write_fields(*message, value);
  return pack(*message);
}

template <typename T>
Result<T> decode(const Schema& type, std::string_view bytes) {
  const Message message = unpack(type, bytes);
  T value;
  if (!message || !read_fields(*message, value)) {
    return fail("cannot read a {} message: it is damaged, or from a newer Bridle than this one ({})",
                type.short_name, BRIDLE_VERSION);
  }
  return value;
}

template <typename T>
const Schema& schema_of();

}  // namespace bridle::codec

template <typename T>
std::string bridle::encode(const T& value) {
  return codec::encode(codec::schema_of<T>(), value);
}

template <typename T>
bridle::Result<T> bridle::decode(std::string_view bytes) {
  return codec::decode<T>(codec::schema_of<T>(), bytes);
}

template <typename T>
std::vector<std::string> bridle::schema_mismatches() {
  std::vector<std::string> found;
  codec::compare<T>(codec::schema_of<T>(), found);
  return found;
}

// Gives a type what wire.h declares. `schema` is its message's name in snake case. Use it outside any
// namespace.
#define BRIDLE_MESSAGE(Type, schema)                                                       \
  namespace bridle {                                                                       \
  template <>                                                                              \
  const codec::Schema& codec::schema_of<Type>() {                                          \
    return bridle__##schema##__descriptor;                                                 \
  }                                                                                        \
  template std::string encode(const Type&);                                                \
  template Result<Type> decode(std::string_view); /* NOLINT(bugprone-macro-parentheses) */ \
  template std::vector<std::string> schema_mismatches<Type>();                             \
  }                                                                                        \
  static_assert(true)
