#pragma once

#include <string>

#include "bpf/sampler.h"

namespace bridle {

// The instance's directory in a bpffs, which is made, and if need be mounted. `remove_bpf_pins` undoes this.
Result<std::string> make_pin_directory(const PinPlace& place);

}  // namespace bridle
