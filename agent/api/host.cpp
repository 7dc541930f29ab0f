// Requests about the host and its users, and not about one job.

#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/core/drain.h"
#include "agent/core/users.h"
#include "bpf/host_activity.h"
#include "common/store/event_query.h"

namespace bridle::agent {
namespace {

constexpr int64_t kEventsInAPage = 1000;
constexpr int64_t kRecentEvents = 10;

// Everyone may see what concerns the whole host.
EventFilter visible_to(const Core& core, const Call& call) {
  return {.reader = may(core, call, Act::kInspect) ? std::nullopt : std::optional(call.caller->identity.uid)};
}

Status may_see_user(const Core& core, const Call& call, uid_t uid) {
  return may(core, call, Act::kInspectUser, uid);
}

// Looks the name up off the loop, and refuses the call if that or `then` fails.
void with_user(Core& core, const Call& call, const std::string& name,
               std::function<Status(const Identity&)> then) {
  core.queries.run(
      [name] { return uid_named(name).map(account_of); },
      [call, then = std::move(then)](const Result<Identity>& user) { call.refuse_if(user.and_then(then)); });
}

void with_events(Core& core, const Call& call, EventFilter filter, std::function<Reply(EventList)> answer) {
  core.queries.run(
      [reader = core.store.reader(), filter = std::move(filter)] { return find_events(reader, filter); },
      [call, answer = std::move(answer)](Result<EventList> found) {
        call.refuse_if(
            std::move(found).map([&](EventList&& events) { call.reply(answer(std::move(events))); }));
      });
}

}  // namespace

Status handle(Api& api, const Call& call, const EventsRequest& request) {
  EventFilter filter = visible_to(api.core, call);
  filter.since = request.since;
  filter.rule = request.rule;
  filter.after = request.after;
  filter.most = kEventsInAPage;
  const auto as_it_is = [](EventList events) -> Reply { return events; };
  if (!request.user) {
    with_events(api.core, call, filter, as_it_is);
    return {};
  }
  with_user(api.core, call, *request.user,
            [&api, call, filter, as_it_is](const Identity& user) mutable -> Status {
              TRY(may_see_user(api.core, call, user.uid));
              filter.uid = user.uid;
              with_events(api.core, call, filter, as_it_is);
              return {};
            });
  return {};
}

Status handle(Api& api, const Call& call, const StandingRequest& request) {
  with_user(api.core, call, request.user, [&api, call](const Identity& user) -> Status {
    TRY(may_see_user(api.core, call, user.uid));
    const EventFilter filter{
        .uid = user.uid, .rule = std::string(word_for(Rule::kLogin)), .most = kRecentEvents, .latest = true};
    with_events(api.core, call, filter, [&api, user](EventList found) -> Reply {
      UserStanding standing = api.guards.login.standing_of(user);
      standing.events = std::move(found.events);
      return standing;
    });
    return {};
  });
  return {};
}

Status handle(Api& api, const Call& call, const PardonRequest& request) {
  with_user(api.core, call, request.user, [&api, call](const Identity& user) -> Status {
    Event event = event_by(call, EventKind::kPardon, "pardoned the user");
    event.rule = Rule::kLogin;
    record_event(api.core, {.uid = user.uid, .user = user.user, .event = std::move(event)});
    api.guards.login.pardon(
        user.uid, [call](const Status& lifted) { call.refuse_if(lifted.map([&] { call.reply(Done{}); })); });
    return {};
  });
  return {};
}

Status handle(Api& api, const Call& call, const PurgeRequest& request) {
  const Purged purged = TRY(api.core.store.purge(request));
  // Afterwards, since on a full disk only the purge makes room for it.
  if (request.after == 0) {
    Event event = event_by(call, EventKind::kPurge, purge_text(request));
    event.rule = Rule::kRecords;
    record_event(api.core, {.event = std::move(event)});
  }
  call.reply(purged);
  return {};
}

Status handle(Api& api, const Call& call, const OverviewRequest& /*request*/) {
  const HostActivity activity = TRY(read_host_activity());
  const HostMemory memory = TRY(read_host_memory());
  Overview overview{.host = api.core.instance.hostname,
                    .cpus = activity.cpus,
                    .load_averages = {activity.load_averages.begin(), activity.load_averages.end()},
                    .busy_ticks = activity.busy_ticks,
                    .all_ticks = activity.all_ticks,
                    .memory = memory.total,
                    .available_memory = memory.available,
                    .slots = api.scheduler.capacity.slots,
                    .drain = api.core.drain ? std::optional(drain_text(*api.core.drain)) : std::nullopt,
                    .users = api.guards.login.standings()};
  std::erase_if(overview.users,
                [&](const UserStanding& user) { return !may_see_user(api.core, call, user.uid); });
  EventFilter filter = visible_to(api.core, call);
  filter.most = kRecentEvents;
  filter.latest = true;
  with_events(api.core, call, filter,
              [&api, overview = std::move(overview)](EventList found) mutable -> Reply {
                for (LoggedEvent& logged : found.events) {
                  if (const auto record =
                          api.core.store.record(logged.job.value_or(JobId())).value_or(std::nullopt)) {
                    logged.job = record->public_id();
                  }
                }
                overview.events = std::move(found.events);
                return overview;
              });
  return {};
}

}  // namespace bridle::agent
