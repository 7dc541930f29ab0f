#pragma once

#include "common/model/event.h"

// A notice as people read it. Whatever a user could have named is printable in it.
namespace bridle::agent {

std::string terminal_text(const Notice& notice);
// A whole message, for sendmail. Its headers hold nothing that a user chose.
std::string mail_text(const Notice& notice);

}  // namespace bridle::agent
