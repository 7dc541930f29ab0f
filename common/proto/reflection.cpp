#include "common/proto/reflection.h"

#include <fmt/core.h>

#include <algorithm>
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

template <typename T>
T& member(ProtobufCMessage& message, unsigned offset) {
  return *reinterpret_cast<T*>(reinterpret_cast<char*>(&message) + offset);
}

template <typename T>
const T& member(const ProtobufCMessage& message, unsigned offset) {
  return *reinterpret_cast<const T*>(reinterpret_cast<const char*>(&message) + offset);
}

bool in_oneof(const Field& field) { return (field.flags & PROTOBUF_C_FIELD_FLAG_ONEOF) != 0; }

bool is_pointer(const Field& field) {
  return field.type == PROTOBUF_C_TYPE_STRING || field.type == PROTOBUF_C_TYPE_MESSAGE;
}

}  // namespace

void free_message(ProtobufCMessage* message) { protobuf_c_message_free_unpacked(message, nullptr); }

Message new_message(const Schema& type) {
  Message message(static_cast<ProtobufCMessage*>(allocated(std::malloc(type.sizeof_message))));
  protobuf_c_message_init(&type, message.get());
  return message;
}

std::string pack(const ProtobufCMessage& message) {
  std::string bytes(protobuf_c_message_get_packed_size(&message), '\0');
  protobuf_c_message_pack(&message, reinterpret_cast<uint8_t*>(bytes.data()));
  return bytes;
}

Message unpack(const Schema& type, std::string_view bytes) {
  return Message(protobuf_c_message_unpack(&type, nullptr, bytes.size(),
                                           reinterpret_cast<const uint8_t*>(bytes.data())));
}

size_t count(const ProtobufCMessage& message, const Field& field) {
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

const Field* find_field(const Schema& schema, const char* name, const char* unit, ProtobufCType type,
                        bool repeats) {
  const Field* field =
      protobuf_c_message_descriptor_get_field_by_name(&schema, (std::string(name) + unit).c_str());
  const bool suits = field != nullptr && (field->label == PROTOBUF_C_LABEL_REPEATED) == repeats &&
                     (field->type == PROTOBUF_C_TYPE_BYTES ? PROTOBUF_C_TYPE_STRING : field->type) == type;
  return suits ? field : nullptr;
}

const Field* chosen_field(const ProtobufCMessage& message) {
  return protobuf_c_message_descriptor_get_field(
      message.descriptor, member<uint32_t>(message, message.descriptor->fields->quantifier_offset));
}

void list_unused_fields(const Schema& schema, std::span<const Field* const> used,
                        std::vector<std::string>& found) {
  for (const Field& field : std::span(schema.fields, schema.n_fields)) {
    if (std::ranges::count(used, &field) == 0) {
      found.push_back(fmt::format("{} has no member for the field {}", schema.short_name, field.name));
    }
  }
}

template <typename T>
void put(ProtobufCMessage& message, const Field& field, T value) {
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
T get(const ProtobufCMessage& message, const Field& field, size_t index) {
  return field.label == PROTOBUF_C_LABEL_REPEATED ? member<T*>(message, field.offset)[index]
                                                  : member<T>(message, field.offset);
}

template void put(ProtobufCMessage&, const Field&, int64_t);
template void put(ProtobufCMessage&, const Field&, double);
template void put(ProtobufCMessage&, const Field&, protobuf_c_boolean);
template int64_t get(const ProtobufCMessage&, const Field&, size_t);
template double get(const ProtobufCMessage&, const Field&, size_t);
template protobuf_c_boolean get(const ProtobufCMessage&, const Field&, size_t);
template ProtobufCMessage* get(const ProtobufCMessage&, const Field&, size_t);

void put_text(ProtobufCMessage& message, const Field& field, std::string_view value) {
  if (field.type == PROTOBUF_C_TYPE_BYTES) {
    auto* copy = static_cast<uint8_t*>(allocated(malloc(value.size() + 1)));
    std::copy(value.begin(), value.end(), copy);
    put(message, field, ProtobufCBinaryData{value.size(), copy});
    return;
  }
  put(message, field, allocated(strndup(value.empty() ? "" : value.data(), value.size())));
}

ProtobufCMessage& put_message(ProtobufCMessage& message, const Field& field) {
  auto* inner = new_message(*static_cast<const Schema*>(field.descriptor)).release();
  put<void*>(message, field, inner);
  return *inner;
}

std::string_view get_text(const ProtobufCMessage& message, const Field& field, size_t index) {
  if (field.type == PROTOBUF_C_TYPE_BYTES) {
    const auto bytes = get<ProtobufCBinaryData>(message, field, index);
    return {reinterpret_cast<const char*>(bytes.data), bytes.len};
  }
  return get<char*>(message, field, index);
}

}  // namespace bridle::codec
