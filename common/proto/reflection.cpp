#include "common/proto/reflection.h"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <cstring>

namespace bridle::codec {
namespace {

// Messages are built with malloc throughout, so that protobuf-c frees them as it does unpacked ones.
void* allocated(void* memory) {
  if (memory == nullptr) {
    std::abort();
  }
  return memory;
}

[[noreturn]] void schema_mismatch(const ProtobufCMessage& message, const char* name) {
  fmt::print(stderr, "bridle.proto has no field {}.{} of the type in use\n", message.descriptor->name, name);
  std::abort();
}

// Searching by name is a fifth of the cost of listing a record, so first try where this name was last found.
const ProtobufCFieldDescriptor& field_of(const ProtobufCMessage& message, const char* name) {
  static std::array<std::atomic<uint8_t>, 4093> last_places;
  const auto& type = *message.descriptor;
  auto& last_place =
      last_places.at((std::bit_cast<uintptr_t>(name) ^ std::bit_cast<uintptr_t>(&type)) % last_places.size());
  if (const unsigned place = last_place.load(std::memory_order_relaxed);
      place < type.n_fields && std::strcmp(type.fields[place].name, name) == 0) {
    return type.fields[place];
  }
  const auto* field = protobuf_c_message_descriptor_get_field_by_name(&type, name);
  if (field == nullptr) {
    schema_mismatch(message, name);
  }
  last_place.store(static_cast<uint8_t>(field - type.fields), std::memory_order_relaxed);
  return *field;
}

const ProtobufCFieldDescriptor& field_of(const ProtobufCMessage& message, const char* name,
                                         ProtobufCType type) {
  const auto& field = field_of(message, name);
  if (field.type != type) {
    schema_mismatch(message, name);
  }
  return field;
}

template <typename T>
T& member(ProtobufCMessage& message, unsigned offset) {
  return *reinterpret_cast<T*>(reinterpret_cast<char*>(&message) + offset);
}

template <typename T>
const T& member(const ProtobufCMessage& message, unsigned offset) {
  return *reinterpret_cast<const T*>(reinterpret_cast<const char*>(&message) + offset);
}

bool in_oneof(const ProtobufCFieldDescriptor& field) {
  return (field.flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0;
}

bool is_pointer(const ProtobufCFieldDescriptor& field) {
  return field.type == PROTOBUF_C_TYPE_STRING || field.type == PROTOBUF_C_TYPE_MESSAGE;
}

template <typename T>
void put(ProtobufCMessage& message, const ProtobufCFieldDescriptor& field, T value) {
  if (field.label == PROTOBUF_C_LABEL_REPEATED) {
    auto& size = member<size_t>(message, field.quantifier_offset);
    auto& items = member<T*>(message, field.offset);
    if (size == 0 || std::has_single_bit(size)) {
      items = static_cast<T*>(allocated(reallocarray(items, size == 0 ? 1 : size * 2, sizeof(value))));
    }
    items[size++] = value;
    return;
  }
  if (in_oneof(field)) {
    member<uint32_t>(message, field.quantifier_offset) = field.id;
  } else if (!is_pointer(field)) {
    member<protobuf_c_boolean>(message, field.quantifier_offset) = 1;
  }
  member<T>(message, field.offset) = value;
}

template <typename T>
T get(const ProtobufCMessage& message, const char* name, ProtobufCType type, size_t index) {
  const auto& field = field_of(message, name, type);
  return field.label == PROTOBUF_C_LABEL_REPEATED ? member<T*>(message, field.offset)[index]
                                                  : member<T>(message, field.offset);
}

}  // namespace

void free_message(ProtobufCMessage* message) { protobuf_c_message_free_unpacked(message, nullptr); }

Message new_message(const ProtobufCMessageDescriptor& type) {
  Message message(static_cast<ProtobufCMessage*>(allocated(std::malloc(type.sizeof_message))));
  protobuf_c_message_init(&type, message.get());
  return message;
}

std::string pack(const ProtobufCMessage& message) {
  std::string bytes(protobuf_c_message_get_packed_size(&message), '\0');
  protobuf_c_message_pack(&message, reinterpret_cast<uint8_t*>(bytes.data()));
  return bytes;
}

Message unpack(const ProtobufCMessageDescriptor& type, std::string_view bytes) {
  return Message(protobuf_c_message_unpack(&type, nullptr, bytes.size(),
                                           reinterpret_cast<const uint8_t*>(bytes.data())));
}

void put_integer(ProtobufCMessage& message, const char* name, int64_t value) {
  put(message, field_of(message, name, PROTOBUF_C_TYPE_INT64), value);
}

void put_real(ProtobufCMessage& message, const char* name, double value) {
  put(message, field_of(message, name, PROTOBUF_C_TYPE_DOUBLE), value);
}

void put_flag(ProtobufCMessage& message, const char* name, bool value) {
  put<protobuf_c_boolean>(message, field_of(message, name, PROTOBUF_C_TYPE_BOOL), value ? 1 : 0);
}

void put_text(ProtobufCMessage& message, const char* name, std::string_view value) {
  if (const auto& field = field_of(message, name); field.type == PROTOBUF_C_TYPE_BYTES) {
    auto* copy = static_cast<uint8_t*>(allocated(malloc(value.size() + 1)));
    std::copy(value.begin(), value.end(), copy);
    put(message, field, ProtobufCBinaryData{value.size(), copy});
    return;
  }
  put(message, field_of(message, name, PROTOBUF_C_TYPE_STRING),
      allocated(strndup(value.empty() ? "" : value.data(), value.size())));
}

ProtobufCMessage& put_message(ProtobufCMessage& message, const char* name) {
  const auto& field = field_of(message, name, PROTOBUF_C_TYPE_MESSAGE);
  auto* inner = new_message(*static_cast<const ProtobufCMessageDescriptor*>(field.descriptor)).release();
  put<void*>(message, field, inner);
  return *inner;
}

size_t count(const ProtobufCMessage& message, const char* name) {
  const auto& field = field_of(message, name);
  if (field.label == PROTOBUF_C_LABEL_REPEATED) {
    return member<size_t>(message, field.quantifier_offset);
  }
  if (in_oneof(field)) {
    return member<uint32_t>(message, field.quantifier_offset) == field.id ? 1 : 0;
  }
  if (is_pointer(field)) {
    return member<void*>(message, field.offset) != nullptr ? 1 : 0;
  }
  return member<protobuf_c_boolean>(message, field.quantifier_offset) != 0 ? 1 : 0;
}

int64_t get_integer(const ProtobufCMessage& message, const char* name, size_t index) {
  return get<int64_t>(message, name, PROTOBUF_C_TYPE_INT64, index);
}

double get_real(const ProtobufCMessage& message, const char* name, size_t index) {
  return get<double>(message, name, PROTOBUF_C_TYPE_DOUBLE, index);
}

bool get_flag(const ProtobufCMessage& message, const char* name, size_t index) {
  return get<protobuf_c_boolean>(message, name, PROTOBUF_C_TYPE_BOOL, index) != 0;
}

std::string_view get_text(const ProtobufCMessage& message, const char* name, size_t index) {
  if (field_of(message, name).type == PROTOBUF_C_TYPE_BYTES) {
    const auto bytes = get<ProtobufCBinaryData>(message, name, PROTOBUF_C_TYPE_BYTES, index);
    return {reinterpret_cast<const char*>(bytes.data), bytes.len};
  }
  return get<char*>(message, name, PROTOBUF_C_TYPE_STRING, index);
}

const ProtobufCMessage& get_message(const ProtobufCMessage& message, const char* name, size_t index) {
  return *get<ProtobufCMessage*>(message, name, PROTOBUF_C_TYPE_MESSAGE, index);
}

}  // namespace bridle::codec
