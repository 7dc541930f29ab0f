#pragma once

#include "common/proto/bank_messages.h"

// Each text ends with a newline.
namespace bridle::cli {

std::string share_tree(const ShareReport& report);
std::string share_json(const ShareReport& report);
std::string bank_terms(const std::vector<Bank>& banks);
std::string banks_json(const std::vector<Bank>& banks);
std::string reservations_table(const std::vector<Reservation>& reservations);
std::string reservations_json(const std::vector<Reservation>& reservations);
std::string reservation_json(const Reservation& reservation);

}  // namespace bridle::cli
