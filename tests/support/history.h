#pragma once

#include <string>

namespace bridle::test {

// Adds copies of the first job's record and events to the store of a daemon that is stopped, written as the
// daemons write them.
void multiply_first_record(const std::string& path, const std::string& id_prefix, int copies);

}  // namespace bridle::test
