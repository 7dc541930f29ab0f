#include "tools/bridle/views/bank_views.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text/json.h"
#include "tools/bridle/views/table.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

// What goes before each row's name. From the last row up, it is known whether a branch goes on below.
std::vector<std::string> branches(const std::vector<ShareRow>& rows) {
  std::vector<std::string> drawn(rows.size());
  std::vector<bool> goes_on;
  for (size_t index = rows.size(); index-- > 0;) {
    const auto depth = static_cast<size_t>(rows[index].depth);
    goes_on.resize(depth + 1);
    for (size_t level = 1; level <= depth; ++level) {
      drawn[index] += level < depth ? (goes_on[level] ? "|  " : "   ") : (goes_on[level] ? "|- " : "`- ");
    }
    goes_on[depth] = true;
  }
  return drawn;
}

const Bank& bank_of(const ShareReport& report, const ShareRow& row) {
  return *std::ranges::find(report.banks, row.bank, &Bank::name);
}

std::string shares_text(int64_t shares) { return fmt::format("{} share{}", shares, shares == 1 ? "" : "s"); }

std::string cap_amount(const CapRule& rule) {
  return is_in_time(rule.cap) ? format_exactly(Duration(rule.most)) : std::to_string(rule.most);
}

std::optional<Duration> finite(std::optional<Duration> time) {
  return time == Duration::max() ? std::nullopt : time;
}

Json bank_json(const Bank& bank) {
  const auto member_json = [](const Membership& member) {
    return Json{{"user", member.user},
                {"shares", member.shares},
                {"default", member.is_default},
                {"coordinator", member.coordinates}};
  };
  const auto cap_json = [](const CapRule& rule) {
    return Json{{"limit", word_for(rule.cap)},
                {"user", rule.user.empty() ? Json() : Json(rule.user)},
                {"most", is_in_time(rule.cap) ? json_of(Duration(rule.most)) : Json(rule.most)}};
  };
  const auto permit_json = [](const Permit& permit) {
    return Json{{"user", permit.user},
                {"to", word_for(permit.privilege)},
                {"limit", json_of(permit.cap)},
                {"until", permit.until >= kLatestTime ? Json() : json_of(permit.until)}};
  };
  return {{"bank", bank.name},
          {"parent", bank.parent.empty() ? Json() : Json(bank.parent)},
          {"shares", bank.shares},
          {"has_gpu_allocation", bank.gpu_time.has_value()},
          {"gpu_seconds", json_of(finite(bank.gpu_time))},
          {"members", json_array(bank.members, member_json)},
          {"limits", json_array(bank.caps, cap_json)},
          {"permits", json_array(bank.permits, permit_json)}};
}

Json reservation_fields(const Reservation& each) {
  return {{"name", each.name},
          {"nodes", each.nodes},
          {"start", json_of(each.start)},
          {"end", json_of(each.start + each.length)},
          {"every_seconds", json_of(each.every)},
          {"active", each.start <= time_now()},
          {"banks", each.banks},
          {"users", each.users}};
}

}  // namespace

std::string share_tree(const ShareReport& report) {
  Table table("lrrrrrrrl");
  table.add({"BANK OR USER", "SHARES", "USAGE", "OF SHARES", "OF USAGE", "PRIORITY", "RUNNING", "WAITING",
             "GPU TIME"});
  const std::vector<std::string> drawn = branches(report.rows);
  for (size_t index = 0; index < drawn.size(); ++index) {
    const ShareRow& row = report.rows[index];
    const auto if_active = [&](double number) { return row.active ? fmt::format("{:.3f}", number) : "-"; };
    const auto allotted = row.user ? std::nullopt : bank_of(report, row).gpu_time;
    table.add(
        {drawn[index] + row.user.value_or(row.bank + "/"), std::to_string(row.shares),
         fmt::format("{:.0f}", row.usage), if_active(row.normalised_shares), if_active(row.normalised_usage),
         if_active(row.priority.value_or(0)), std::to_string(row.running), std::to_string(row.waiting),
         allotted ? fmt::format("{} of {}", format_duration(row.gpu_time_used), format_exactly(*allotted))
         : row.gpu_time_used > Duration(0) ? format_duration(row.gpu_time_used)
                                           : "-"});
  }
  return table.text();
}

std::string share_json(const ShareReport& report) {
  const auto row_json = [&](const ShareRow& row) {
    const std::string& parent = row.user ? row.bank : bank_of(report, row).parent;
    return Json{{"bank", row.bank},
                {"user", json_of(row.user)},
                {"parent", parent.empty() ? Json() : Json(parent)},
                {"shares", row.shares},
                {"usage", row.usage},
                {"active", row.active},
                {"normalised_shares", row.normalised_shares},
                {"normalised_usage", row.normalised_usage},
                {"priority", json_of(row.priority)},
                {"running", row.running},
                {"waiting", row.waiting},
                {"gpu_seconds_used", json_of(row.gpu_time_used)}};
  };
  return json_text(json_array(report.rows, row_json)) + "\n";
}

std::string bank_terms(const std::vector<Bank>& banks) {
  Table table;
  table.add({"BANK", "WHO", "HAS"});
  for (const Bank& bank : banks) {
    table.add(
        {bank.name, "-",
         fmt::format("{}{}",
                     bank.parent.empty() ? "the whole cluster"
                                         : fmt::format("{} of {}", shares_text(bank.shares), bank.parent),
                     bank.gpu_time ? ", and GPU time of " + format_exactly(*bank.gpu_time) : "")});
    for (const Membership& member : bank.members) {
      table.add(
          {"", member.user,
           fmt::format("{}{}{}", shares_text(member.shares), member.is_default ? ", as their default" : "",
                       member.coordinates ? ", and coordinates it" : "")});
    }
    for (const CapRule& rule : bank.caps) {
      table.add({"",
                 rule.user.empty()        ? "all together"
                 : rule.user == kEachUser ? "each user"
                                          : rule.user,
                 fmt::format("the limit --{} {}", word_for(rule.cap), cap_amount(rule))});
    }
    for (const Permit& permit : bank.permits) {
      table.add(
          {"", permit.user,
           fmt::format("a permit to {}{}", privilege_text(permit.privilege, permit.cap),
                       permit.until >= kLatestTime ? "" : ", until " + format_local_time(permit.until))});
    }
  }
  return table.text();
}

std::string banks_json(const std::vector<Bank>& banks) {
  return json_text(json_array(banks, bank_json)) + "\n";
}

std::string reservations_table(const std::vector<Reservation>& reservations) {
  Table table;
  table.add({"NAME", "START", "FOR", "EVERY", "OPEN TO", "NODES"});
  for (const Reservation& each : reservations) {
    std::vector<std::string> admitted = each.users;
    for (const std::string& bank : each.banks) {
      admitted.push_back(bank + "/");
    }
    table.add({each.name, format_local_time(each.start), format_duration(each.length), cell(each.every),
               admitted.empty() ? "no one" : fmt::format("{}", fmt::join(admitted, ",")),
               fmt::format("{}", fmt::join(each.nodes, ","))});
  }
  return table.text("", terminal_width());
}

std::string reservations_json(const std::vector<Reservation>& reservations) {
  return json_text(json_array(reservations, reservation_fields)) + "\n";
}

std::string reservation_json(const Reservation& reservation) {
  return json_text(reservation_fields(reservation)) + "\n";
}

}  // namespace bridle::cli
