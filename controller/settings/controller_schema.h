#pragma once

#include "common/config/keys.h"
#include "controller/settings/controller_settings.h"

// The tables and keys of the controller's settings.
namespace bridle {

using ControllerTable = SchemaTable<ControllerSettings>;

std::vector<ControllerTable> controller_schema();
std::vector<ControllerTable> placement_tables();
std::vector<ControllerTable> fair_share_tables();

}  // namespace bridle
