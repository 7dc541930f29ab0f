// What a caller may ask for a job, by their banks and permits.
#pragma once

#include "controller/accounting/accounting.h"
#include "controller/model/call.h"

namespace bridle::controller {

bool coordinates(const Accounting& accounting, const Call& call, std::string_view bank);
std::optional<Authority> authority_over(const Accounting& accounting, const Call& call,
                                        const JobRecord& record);
// Until when the caller may ask that privilege for jobs of the bank.
std::optional<Time> permitted_until(const Accounting& accounting, const Call& call, std::string_view bank,
                                    Privilege privilege, std::optional<Cap> cap);
Result<const Bank*> find_bank(const Accounting& accounting, const std::string& name);
// Gives a job its bank and the privileges that were asked, or says what forbids it. It says what it did.
Result<std::vector<std::string>> grant_wishes(const Accounting& accounting, const Call& call,
                                              const QueueWishes& wishes, ClusterJob& job);
// Refuses a job that its bank would never let start. One with no time limit gets the longest that is allowed.
Status fit_to_bank(const Accounting& accounting, ClusterJob& job);

}  // namespace bridle::controller
