// Turns the structs that are sent or stored into protobuf and back. Each needs a BRIDLE_MESSAGE; see codec.h.
#pragma once

#include <string>
#include <vector>

#include "common/util/result.h"

namespace bridle {

template <typename T>
std::string encode(const T& value);

template <typename T>
Result<T> decode(std::string_view bytes);

// Where the struct, or one within it, and its message in the schema disagree. A test keeps this empty.
template <typename T>
std::vector<std::string> schema_mismatches();

}  // namespace bridle
