// Requests about the host and its users, and not about one job.

#include "agent/api/lookup.h"
#include "agent/guards/login_guard.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/making_way.h"
#include "agent/runtime/accounts.h"
#include "bpf/host_activity.h"
#include "common/store/event_query.h"

namespace bridle {
namespace {

constexpr int64_t kEventsInAPage = 1000;
constexpr int64_t kRecentEvents = 10;

// Everyone may see what concerns the whole host.
EventFilter visible_to(const Node& node, const Call& call) {
  return {.reader = may(node, call, Act::kInspect) ? std::nullopt : std::optional(call.caller->identity.uid)};
}

Status may_see_user(const Node& node, const Call& call, uid_t uid) {
  return may(node, call, Act::kInspectUser, uid);
}

// Looks the name up off the loop, and refuses the call if that or `then` fails.
void with_user(Node& node, const Call& call, const std::string& name,
               std::function<Status(const Identity&)> then) {
  node.errands.run(
      [name] { return uid_named(name).map(account_of); },
      [call, then = std::move(then)](const Result<Identity>& user) { call.refuse_if(user.and_then(then)); });
}

void with_events(Node& node, const Call& call, EventFilter filter, std::function<Reply(EventList)> answer) {
  node.errands.run(
      [path = node.store.path(), filter = std::move(filter)] { return find_events(path, filter); },
      [call, answer = std::move(answer)](Result<EventList> found) {
        call.refuse_if(
            std::move(found).map([&](EventList&& events) { call.reply(answer(std::move(events))); }));
      });
}

}  // namespace

Status handle(Node& node, const Call& call, const EventsRequest& request) {
  EventFilter filter = visible_to(node, call);
  filter.since = request.since;
  filter.rule = request.rule;
  filter.after = request.after;
  filter.most = kEventsInAPage;
  const auto as_it_is = [](EventList events) -> Reply { return events; };
  if (!request.user) {
    with_events(node, call, filter, as_it_is);
    return {};
  }
  with_user(node, call, *request.user,
            [&node, call, filter, as_it_is](const Identity& user) mutable -> Status {
              TRY(may_see_user(node, call, user.uid));
              filter.uid = user.uid;
              with_events(node, call, filter, as_it_is);
              return {};
            });
  return {};
}

Status handle(Node& node, const Call& call, const StandingRequest& request) {
  with_user(node, call, request.user, [&node, call](const Identity& user) -> Status {
    TRY(may_see_user(node, call, user.uid));
    const EventFilter filter{
        .uid = user.uid, .rule = std::string(kLoginRule), .most = kRecentEvents, .latest = true};
    with_events(node, call, filter, [&node, user](EventList found) -> Reply {
      UserStanding standing = node.login->standing_of(user);
      standing.events = std::move(found.events);
      return standing;
    });
    return {};
  });
  return {};
}

Status handle(Node& node, const Call& call, const PardonRequest& request) {
  TRY(may(node, call, Act::kPardon));
  with_user(node, call, request.user, [&node, call](const Identity& user) -> Status {
    Event event = act_of(call, "pardon", "pardoned the user");
    event.rule = kLoginRule;
    record_event(node, {.uid = user.uid, .user = user.user, .event = std::move(event)});
    node.login->pardon(
        user.uid, [call](const Status& lifted) { call.refuse_if(lifted.map([&] { call.reply(Done{}); })); });
    return {};
  });
  return {};
}

Status handle(Node& node, const Call& call, const PurgeRequest& request) {
  TRY(may(node, call, Act::kPurge));
  const Purged purged = TRY(node.store.purge(request));
  // Afterwards, since on a full disk only the purge makes room for it.
  if (request.after == 0) {
    Event event = act_of(call, "purge", purge_text(request));
    event.rule = "records";
    record_event(node, {.event = std::move(event)});
  }
  call.reply(purged);
  return {};
}

Status handle(Node& node, const Call& call, const OverviewRequest& /*request*/) {
  TRY(may(node, call, Act::kList));
  const HostActivity activity = TRY(read_host_activity());
  const HostMemory memory = TRY(read_host_memory());
  Overview overview{.host = node.instance.hostname,
                    .cpus = activity.cpus,
                    .load_averages = {activity.load_averages.begin(), activity.load_averages.end()},
                    .busy_ticks = activity.busy_ticks,
                    .all_ticks = activity.all_ticks,
                    .memory = memory.total,
                    .available_memory = memory.available,
                    .slots = node.capacity.slots,
                    .drain = node.drain ? std::optional(drain_text(*node.drain)) : std::nullopt,
                    .users = node.login->standings()};
  std::erase_if(overview.users,
                [&](const UserStanding& user) { return !may_see_user(node, call, user.uid); });
  EventFilter filter = visible_to(node, call);
  filter.most = kRecentEvents;
  filter.latest = true;
  with_events(node, call, filter, [&node, overview = std::move(overview)](EventList found) mutable -> Reply {
    for (LoggedEvent& logged : found.events) {
      if (const auto record = node.store.record(logged.job.value_or(JobId())).value_or(std::nullopt)) {
        logged.job = record->public_id();
      }
    }
    overview.events = std::move(found.events);
    return overview;
  });
  return {};
}

}  // namespace bridle
