#pragma once

#include "tools/compat/programs/program.h"

// All the commands, and what their tables give for people to read.
namespace bridle::compat {

std::vector<Program> all_programs();

std::string help_for(const Program& program);

// The tables of docs/compat-options.md.
std::string options_page();

}  // namespace bridle::compat
