#pragma once

#include <sys/types.h>

#include <string>

#include "common/base/result.h"

// For a dump, CRIU makes an nftables table that drops the packets of the job's TCP connections, and leaves it
// there if the job does not go on. Debian 12's CRIU names it after the init's pid on the host, and so cannot
// find it at the restore, when that pid is another. Later ones put a name in the image.
namespace bridle::checkpoint {

// Of the dump that goes to that folder, whether or not it has been written.
std::string network_lock_name(const std::string& images, pid_t init);
// Does nothing if there is no such table.
void drop_network_lock(const std::string& name);

// If the image has connections, notes in it which lock must stay until they are restored, and returns true.
Result<bool> note_network_lock(const std::string& images, const std::string& name);
void drop_noted_network_lock(const std::string& images);

}  // namespace bridle::checkpoint
