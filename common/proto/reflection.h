#pragma once

#include <protobuf-c/protobuf-c.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/util/handles.h"

// Reads and writes protobuf-c messages through their descriptors.
namespace bridle::codec {

using Schema = ProtobufCMessageDescriptor;
using Field = ProtobufCFieldDescriptor;

void free_message(ProtobufCMessage* message);
using Message = Handle<ProtobufCMessage, free_message>;

Message new_message(const Schema& type);
std::string pack(const ProtobufCMessage& message);
// Null if the bytes are not a message of that type.
Message unpack(const Schema& type, std::string_view bytes);

// Null unless it is there, with that type. Bytes count as a string.
const Field* find_field(const Schema& schema, const char* name, const char* unit, ProtobufCType type,
                        bool repeats);
// Of a message that is one oneof. Null if it has none that this version knows.
const Field* chosen_field(const ProtobufCMessage& message);
void list_unused_fields(const Schema& schema, std::span<const Field* const> used,
                        std::vector<std::string>& found);

// Each sets a single field, or appends to a repeated one.
template <typename T>
void put(ProtobufCMessage& message, const Field& field, T value);
void put_text(ProtobufCMessage& message, const Field& field, std::string_view value);
ProtobufCMessage& put_message(ProtobufCMessage& message, const Field& field);

// How many values a field holds: 0 or 1, unless it is repeated.
size_t count(const ProtobufCMessage& message, const Field& field);
template <typename T>
T get(const ProtobufCMessage& message, const Field& field, size_t index);
std::string_view get_text(const ProtobufCMessage& message, const Field& field, size_t index);

}  // namespace bridle::codec
