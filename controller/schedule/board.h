#pragma once

#include <deque>
#include <list>
#include <unordered_set>

#include "controller/schedule/tally.h"
#include "controller/schedule/user_totals.h"
#include "controller/schedule/vacancies.h"
#include "controller/schedule/windows.h"

namespace bridle::placing {

// Room on one node that is kept for a job which cannot start yet.
struct Promise {
  const JobRequest* request = nullptr;
  std::optional<Time> time;  // if that is unknown, no one may go ahead of it
  Load load;                 // at that time, with the job on it
};

// The cluster as one pass sees it, with the decisions of that pass so far.
struct Board {
  explicit Board(const Situation& given);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;

  // Gives a job room, or keeps it for one that will have it soon. A sign of -1 undoes it.
  void occupy(const JobRequest& request, const HostList& chosen, int sign = 1);
  void shift_later(HostIndex host, const JobRequest& request, Share share, int sign);
  void promise(HostIndex host, Promise made);
  // Frees at once as much of one of `local_jobs` as `request` lacks there. Its node will preempt no more than
  // that.
  void evict_local_jobs(JobRequest& jobs, HostIndex host, const JobRequest& request);

  [[nodiscard]] const std::vector<Load>& later() const { return later_; }
  [[nodiscard]] int64_t free_slots() const { return vacancies_.free_slots(); }
  [[nodiscard]] const Vacancies& vacancies() const { return vacancies_; }
  [[nodiscard]] const std::optional<Promise>& promise_on(HostIndex host) const { return promises_[host]; }
  // Whether the job can start there now, and delay no job to which the node is promised.
  [[nodiscard]] bool keeps_promise(HostIndex host, const JobRequest& request) const;
  [[nodiscard]] bool outlasts_promises(const JobRequest& request) const {
    return gone_by(request, situation.now) > first_promise_;
  }
  [[nodiscard]] bool admits(const Reservation& reservation, const JobRequest& request) const;
  // The reservation that holds the group's nodes at present.
  [[nodiscard]] const Reservation* open_reservation(GroupIndex group) const {
    return open_reservations_[group];
  }
  [[nodiscard]] std::vector<std::string> names_of(const HostList& chosen) const;

  const Situation& situation;
  std::span<const Host> hosts;
  std::span<const JobRequest> requests;
  SiteMap map;
  Tally tally;
  UserTotals totals;
  std::vector<Load> now;
  std::vector<HostList> placed;  // for each request
  // Running, and not preempted or moved in this pass: the highest class first, and then the earliest.
  std::vector<size_t> settled;
  // The jobs that nodes run on their own account, as one for each node and class. The lowest class is last.
  std::list<std::pair<JobRequest, HostList>> local_jobs;
  // Those that have been given room in this pass.
  std::deque<std::pair<const JobRequest*, HostList>> arrivals;

 private:
  std::vector<Load> later_;  // once those that are leaving have left
  Vacancies vacancies_;      // by that
  std::vector<std::optional<Promise>> promises_;
  Time first_promise_ = Time::max();
  std::vector<const Reservation*> open_reservations_;
  // For each reservation, the banks that it lets in, with all beneath them.
  std::vector<std::unordered_set<std::string_view>> admitted_banks_;
};

}  // namespace bridle::placing
