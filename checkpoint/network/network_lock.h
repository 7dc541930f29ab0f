#pragma once

#include <sys/types.h>

#include <string>

#include "checkpoint/formats/formats.h"
#include "common/util/handles.h"

// For a dump, CRIU makes an nftables table that drops the packets of the job's TCP connections, and leaves it
// there if the job does not go on. Debian 12's CRIU names it after the init's pid on the host, and so cannot
// find it at the restore, when that pid is another. Later ones put a name in the image.
namespace bridle::checkpoint {

// Follows the table of one dump, and removes it at the end unless it is kept. Its name is on the work
// directory meanwhile, for the agent to remove it if this process is killed.
class NetworkLock {
 public:
  // Before CRIU starts.
  explicit NetworkLock(const Order& order);
  NetworkLock(const NetworkLock&) = delete;
  NetworkLock& operator=(const NetworkLock&) = delete;
  ~NetworkLock();

  // Readable when the firewall has changed.
  [[nodiscard]] int alarm() const { return changes_.get(); }
  // Learns the name from the kernel, since a CRIU that is killed may not have written it anywhere.
  void follow(pid_t criu);
  // Learns it from a finished image.
  void read_name(const std::string& images);
  [[nodiscard]] const std::string& name() const { return name_; }
  // Leaves it until `release_network_lock`.
  void keep(int64_t generation);

 private:
  void set_name(std::string name);

  const Order& order_;
  Fd changes_;
  std::string name_;
  bool kept_ = false;
};

// Removes the table that this node has kept for the order's series, unless that is for a generation after
// `newest`. With 0, whichever it is for.
void release_network_lock(const Order& order, int64_t newest);
// Removes the table of an operation that was killed. `network` is the job's namespace, or -1 for our own.
void drop_abandoned_network_lock(const std::string& work_directory, int network);

// If the image has connections, notes in it which lock must stay until they are restored, and returns true.
Result<bool> note_network_lock(const std::string& images, const std::string& name);
void drop_noted_network_lock(const std::string& images);

}  // namespace bridle::checkpoint
