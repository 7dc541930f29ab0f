#pragma once

#include <span>

#include "tools/compat/dialects/draft.h"

// The job options of PBS Pro and OpenPBS, with the forms of Torque's that do not clash with them.
namespace bridle::compat::pbs {

constexpr std::string_view kServer = "bridle";

const Dialect& dialect();

// What -l takes. They are applied as options are, so that the manual can list them.
std::span<const OptionRow> resources();
Status set_resources(Draft& draft, const std::string& list);

}  // namespace bridle::compat::pbs
