#pragma once

#include <protobuf-c/protobuf-c.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/handles.h"

// Reads and writes protobuf-c messages by field name. A name or type that the schema lacks is a bug, and
// aborts.
namespace bridle::codec {

void free_message(ProtobufCMessage* message);
using Message = Handle<ProtobufCMessage, free_message>;

Message new_message(const ProtobufCMessageDescriptor& type);
std::string pack(const ProtobufCMessage& message);
// Null if the bytes are not a message of that type.
Message unpack(const ProtobufCMessageDescriptor& type, std::string_view bytes);

// Each sets a single field, or appends to a repeated one.
void put_integer(ProtobufCMessage& message, const char* name, int64_t value);
void put_real(ProtobufCMessage& message, const char* name, double value);
void put_flag(ProtobufCMessage& message, const char* name, bool value);
void put_text(ProtobufCMessage& message, const char* name, std::string_view value);
ProtobufCMessage& put_message(ProtobufCMessage& message, const char* name);

// How many values a field holds: 0 or 1, unless it is repeated.
size_t count(const ProtobufCMessage& message, const char* name);
int64_t get_integer(const ProtobufCMessage& message, const char* name, size_t index);
double get_real(const ProtobufCMessage& message, const char* name, size_t index);
bool get_flag(const ProtobufCMessage& message, const char* name, size_t index);
std::string_view get_text(const ProtobufCMessage& message, const char* name, size_t index);
const ProtobufCMessage& get_message(const ProtobufCMessage& message, const char* name, size_t index);

}  // namespace bridle::codec
