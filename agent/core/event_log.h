#pragma once

#include "agent/core/core.h"

// Keeps the store, the log and those who wait up to date with a job.
namespace bridle::agent {

// Adds an event, timed now. It is stored with the next `save`.
void note(Core& core, Job& job, Event event);
Event event_of(const Verdict& verdict);
// Notes it, and tells the job's owner if the verdict says so.
void note_verdict(Core& core, Job& job, const Verdict& verdict);
// Times and stores an event of a user, or of the whole host.
LoggedEvent record_event(Core& core, LoggedEvent logged);

// If this fails the job goes on as it is, and the store is tried again until it works.
Status save(Core& core, Job& job);
// For a change that is made whether or not it can be stored now.
void save_eventually(Core& core, Job& job);

// Why a job was being ended, if its last agent could not store that.
void recall_unsaved_end(Core& core, Job& job);

// A little room that the agent keeps on its disk, and spends only as it stops, on what it could not store.
void keep_ballast(const Core& core);
Status save_before_exit(Core& core);

// Calls `done` once all that has been stored would outlast a power cut, or that has been tried.
void when_durable(Core& core, std::function<void()> done);

// Whether a new job could be recorded from start to end.
Status check_room_in_store(const Core& core);

void observe(Job& job, Observer observer);
void notify_observers(Job& job);

// From now on the write-ahead log is synced and checkpointed on a worker, since both wait for the disk.
void tend_wal(Core& core);

}  // namespace bridle::agent
