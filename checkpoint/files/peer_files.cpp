#include "checkpoint/files/peer_files.h"

#include "checkpoint/images/virtual_mounts.h"

namespace bridle::checkpoint {
namespace {

void add_write(const std::string& path, const FileState& state, Journal& journal) {
  journal.written_by_others.erase(path);
  journal.written.try_emplace(path, state);
  if (state.inode != 0 && state.modified_nsec >= journal.left[state.identity()].modified_nsec) {
    journal.left[state.identity()] = state;
  }
}

}  // namespace

Result<PeerFiles> PeerFiles::read(const Operation& operation, const Manifest& manifest) {
  PeerFiles peers;
  const auto& node = operation.order.virtual_node;
  for (size_t index = 0; node && index < node->addresses.size(); ++index) {
    if (index == node->index) {
      continue;
    }
    const ImageStore theirs(operation, index);
    const auto peer = theirs.read_manifest(manifest.generation);
    if (!peer) {
      return theirs.refuse(manifest.generation, peer.error().message);
    }
    peers.journals_.push_back(read_journal(theirs, peer->first_segment));
    for (const HeldFile& file : peer->held) {
      if ((file.copy_at || file.is_written) && !is_virtual_nodes_own(file.path)) {
        (file.copy_at ? peers.copied_ : peers.written_).insert(file.path);
      }
    }
  }
  for (const HeldFile& file : manifest.held) {
    peers.own_[file.path] = &file;
  }
  return peers;
}

void PeerFiles::add_writes(Journal& journal) const {
  for (const Journal& peer : journals_) {
    for (const auto& [path, state] : peer.written) {
      if ((own_.contains(path) || journal.written.contains(path)) && !is_virtual_nodes_own(path)) {
        add_write(path, state, journal);
      }
    }
    for (const std::string& path : peer.names) {
      if (own_.contains(path) && !is_virtual_nodes_own(path)) {
        journal.names.insert(path);
      }
    }
    journal.was_restored |= peer.was_restored;
    journal.has_gap |= peer.has_gap;
    journal.is_closed &= peer.is_closed;
    journal.closed_nsec = std::max(journal.closed_nsec, peer.closed_nsec);
  }
}

void PeerFiles::drop_their_obstacles(RollbackPlan& plan) const {
  std::erase_if(plan.obstacles, [&](const RollbackPlan::Obstacle& obstacle) {
    const auto own = own_.find(obstacle.path);
    const bool has_copy = own != own_.end() && own->second->copy_at;
    const bool has_written = own != own_.end() && own->second->is_written;
    return (!has_copy && copied_.contains(obstacle.path)) ||
           (!has_written && written_.contains(obstacle.path));
  });
}

}  // namespace bridle::checkpoint
