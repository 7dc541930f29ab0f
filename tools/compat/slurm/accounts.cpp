// sacctmgr and sshare, as far as they read the banks.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>

#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/client/client.h"
#include "tools/client/output.h"
#include "tools/compat/dialects/environments.h"
#include "tools/compat/slurm/programs.h"
#include "tools/compat/slurm/report_table.h"
#include "tools/compat/slurm/scontrol_show.h"

namespace bridle::compat::slurm {
namespace {

struct Association {
  ShareRow share;
  std::string parent;
  std::string usual_bank;  // of its user
  bool is_indented = false;
};
using Row = const Association&;

std::string bank_text(Row row) {
  return std::string(row.is_indented ? row.share.depth : 0, ' ') + row.share.bank;
}
std::string shares_text(Row row) {
  return row.share.bank == kRootBank && !row.share.user ? "" : std::to_string(row.share.shares);
}
std::string unset(Row /*row*/) { return ""; }
std::string usual_qos(Row /*row*/) { return "normal"; }

constexpr auto kAssociationFields = std::to_array<ReportField<Association>>({
    {{"Account", 10}, bank_text},
    {{"User", 10}, [](Row row) { return row.share.user.value_or(""); }},
    {{"Cluster", 10}, [](Row) { return std::string("bridle"); }},
    {{"ParentName", 10, "Par Name"}, [](Row row) { return row.share.user ? "" : row.parent; }},
    {{"DefaultAccount", 10, "Def Acct"}, [](Row row) { return row.usual_bank; }},
    {{"Description", 20, "Descr"}, bank_text},
    {{"Organization", 20, "Org"}, bank_text},
    {{"AdminLevel", 9, "Admin"}, [](Row) { return std::string("None"); }},
    {{"Partition", 10}, unset},
    {{"QOS", 20}, usual_qos},
    {{"DefaultQOS", 9, "Def QOS"}, unset},
    {{"Name", 10}, usual_qos},
    {{"Share", 9}, shares_text},
    {{"RawShares", 10}, shares_text},
    {{"NormShares", 11}, [](Row row) { return fmt::format("{:.6f}", row.share.normalised_shares); }},
    {{"RawUsage", 11}, [](Row row) { return fmt::format("{:.0f}", row.share.usage); }},
    {{"NormUsage", 11}, [](Row row) { return fmt::format("{:.6f}", row.share.normalised_usage); }},
    {{"EffectvUsage", 13}, [](Row row) { return fmt::format("{:.6f}", row.share.normalised_usage); }},
    {{"FairShare", 10},
     [](Row row) { return row.share.priority ? fmt::format("{:.6f}", *row.share.priority) : ""; }},
});
constexpr std::span<const ReportField<Association>> kAssociationFieldList = kAssociationFields;

Result<std::vector<Association>> fetch_associations() {
  cli::Client client;
  const auto report = TRY(cli::query<ShareReport>(client, ShareRequest{}));
  std::map<std::string, std::string> usual_banks;
  std::map<std::string, std::string> parents;
  for (const Bank& bank : report.banks) {
    parents[bank.name] = bank.parent;
    for (const Membership& member : bank.members) {
      if (member.is_default || !usual_banks.contains(member.user)) {
        usual_banks[member.user] = bank.name;
      }
    }
  }
  std::vector<Association> rows;
  rows.reserve(report.rows.size());
  for (const ShareRow& share : report.rows) {
    rows.push_back({share, parents[share.bank], usual_banks[share.user.value_or("")]});
  }
  return rows;
}

bool is_among(const std::vector<std::string>& names, const std::string& name) {
  return names.empty() || std::ranges::count(names, name) > 0;
}

// What follows "show user" and the like.
struct Conditions {
  std::vector<std::string> users;
  std::vector<std::string> banks;
  std::optional<std::string> format;
  bool with_associations = false;
};

Result<Conditions> parse_conditions(std::span<const std::string> words, bool names_are_banks) {
  Conditions conditions;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    const std::string key = equals == std::string::npos ? "name" : word.substr(0, equals);
    const auto values = split(std::string_view(word).substr(equals + 1), ",");
    if (abbreviates(word, "withassoc", 5) || same_word(word, "where") || same_word(word, "tree") ||
        abbreviates(key, "clusters", 2)) {
      conditions.with_associations |= abbreviates(word, "withassoc", 5);
    } else if (abbreviates(key, "format", 1)) {
      conditions.format = word.substr(equals + 1);
    } else if (abbreviates(key, "users", 1) || abbreviates(key, "accounts", 2) ||
               abbreviates(key, "names", 1)) {
      auto& names = abbreviates(key, "accounts", 2) || (names_are_banks && abbreviates(key, "names", 1))
                        ? conditions.banks
                        : conditions.users;
      names.insert(names.end(), values.begin(), values.end());
    } else {
      return fail("{} is not supported; user, account and format are", quote(key));
    }
  }
  return conditions;
}

Result<int> sacctmgr(const Given& given) {
  const auto& words = given.operands;
  if (words.size() < 2 || !(abbreviates(words[0], "show", 3) || abbreviates(words[0], "list", 1))) {
    return fail("it only shows users, accounts, associations, qos and clusters; `bridle bank` changes them");
  }
  const auto is_of = [&](std::string_view kind, size_t least) { return abbreviates(words[1], kind, least); };
  const Conditions conditions = TRY(parse_conditions(std::span(words).subspan(2), is_of("accounts", 2)));
  if (is_of("qos", 1) || is_of("clusters", 2)) {
    return cli::print(TRY(report(given, conditions.format.value_or(is_of("qos", 1) ? "Name" : "Cluster"),
                                 kAssociationFieldList, {Association()})));
  }
  if (!is_of("users", 1) && !is_of("accounts", 2) && !is_of("associations", 2)) {
    return fail("it shows users, accounts, associations, qos and clusters, and not {}", quote(words[1]));
  }
  const bool is_whole =
      is_of("associations", 2) || conditions.with_associations || given.has("--associations");
  std::vector<Association> rows = TRY(fetch_associations());
  std::set<std::string> seen;
  std::erase_if(rows, [&](Row row) {
    const std::string user = row.share.user.value_or("");
    return !is_among(conditions.users, user) || !is_among(conditions.banks, row.share.bank) ||
           (is_of("users", 1) && user.empty()) ||
           (!is_whole && !seen.insert(is_of("users", 1) ? user : row.share.bank).second);
  });
  const char* usual = is_of("users", 1)
                          ? (is_whole ? "User,DefaultAccount,AdminLevel,Cluster,Account,Partition,Share,QOS"
                                      : "User,DefaultAccount,AdminLevel")
                      : is_whole ? "Cluster,Account,User,Partition,Share,QOS"
                                 : "Account,Description,Organization";
  return cli::print(TRY(report(given, conditions.format.value_or(usual), kAssociationFieldList, rows)));
}

Result<int> sshare(const Given& given) {
  const auto users = given.has("--all")     ? std::vector<std::string>()
                     : given.has("--users") ? given.list("--users")
                                            : std::vector{own_account().name};
  std::vector<Association> rows = TRY(fetch_associations());
  std::erase_if(rows, [&](Row row) {
    return !is_among(given.list("--accounts"), row.share.bank) ||
           (row.share.user ? !is_among(users, *row.share.user) : given.has("--Users"));
  });
  for (Association& row : rows) {
    row.is_indented = !given.has("--Users");
  }
  const std::string usual =
      fmt::format("Account%-20,User,RawShares,NormShares,RawUsage,{}EffectvUsage,FairShare",
                  given.has("--long") ? "NormUsage," : "");
  return cli::print(TRY(report(given, given.value("--format").value_or(usual), kAssociationFieldList, rows)));
}

constexpr auto kSacctmgrOptions = std::to_array<OptionRow>({
    {"-s --associations", "", "A line for each bank of each user"},
    {"-i --immediate -r --readonly -Q --quiet", "", "It changes nothing, and so asks nothing"},
});

constexpr auto kSshareOptions = std::to_array<OptionRow>({
    {"-u --users", "USERS", "These users; the default is you"},
    {"-a --all", "", "All users"},
    {"-U --Users", "", "No lines for banks"},
    {"-A --accounts", "BANKS", "Only these banks"},
    {"-o --format", "FIELDS", "As in Account,User%20"},
    {"-l --long", "", "One more field"},
    accepted("-m --partition", "", "a bank's shares are the same in every queue"),
});

}  // namespace

Program sacctmgr_program() {
  return {.name = "sacctmgr",
          .operands =
              "show user|account|association|qos|cluster [user=NAMES] [account=NAMES] [withassoc] "
              "[format=FIELDS]",
          .summary = "List the banks and their users",
          .options = {kSacctmgrOptions, report_options()},
          .action = sacctmgr,
          .fields = [] { return describe(kAssociationFieldList); }};
}

Program sshare_program() {
  return {.name = "sshare",
          .summary = "List shares and usage",
          .options = {kSshareOptions, report_options(), cluster_options()},
          .action = sshare,
          .fields = [] { return describe(kAssociationFieldList); }};
}

}  // namespace bridle::compat::slurm
