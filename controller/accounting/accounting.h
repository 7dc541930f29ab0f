// Banks, their usage, and reservations. Each change goes into the same commit as the change to the job that
// it follows.
#pragma once

#include "common/runtime/log.h"
#include "common/util/subscribers.h"
#include "controller/settings/controller_settings.h"
#include "controller/store/cluster_store.h"

namespace bridle::controller {

struct Accounting {
  const Log& log;
  const ControllerSettings& settings;
  ClusterStore& store;
  Accounts accounts;
  std::map<AccountKey, int64_t> queued_jobs;
  Subscribers<> allotments_changed;  // a bank or a reservation
};

// Records an event that concerns no one job.
void note_of_site(Accounting& accounting, Event event);
void save_bank(Accounting& accounting, const Bank& bank);
void save_reservation(Accounting& accounting, const Reservation& reservation);
void remove_bank(Accounting& accounting, const std::string& name);
void remove_reservation(Accounting& accounting, const std::string& name);
// Of its present attempt so far.
double attempt_cost(const Accounting& accounting, const ClusterJob& job);
void charge_attempt(Accounting& accounting, ClusterJob& job);
// Each user's goes to their default bank.
void charge_local_use(Accounting& accounting, const Bill& bill);
void count_if_queued(Accounting& accounting, ClusterJob& job);
void expire_permits(Accounting& accounting);

}  // namespace bridle::controller
