#include <cmath>

#include "common/text/json.h"
#include "common/text/record_text.h"

namespace bridle {

Json number_json(double number) {
  constexpr double kLargestExact = 0x1p53;
  const bool whole = std::trunc(number) == number && std::abs(number) <= kLargestExact;
  return whole ? Json(static_cast<int64_t>(number)) : Json(number);
}

Json event_json(const Event& event) {
  Json json;
  json["time"] = json_of(event.time);
  json["action"] = word_for(event.action);
  json["rule"] = word_for(event.rule);
  json["dry_run"] = event.dry_run;
  json["message"] = event.message;
  json["lifts"] = json_of(event.lifts);
  json["advice"] = json_of(event.advice);
  Json& evidence = json["evidence"] = Json::object();
  for (const Fact& fact : event.evidence) {
    evidence[fact.name] = fact.number ? number_json(*fact.number) : json_of(fact.text);
  }
  return json;
}

Json logged_event_json(const LoggedEvent& logged) {
  Json json;
  json["job"] = logged.job ? Json(logged.job->text) : Json();
  json["user"] = json_of(logged.user);
  json["uid"] = json_of(logged.uid);
  json.update(event_json(logged.event));
  return json;
}

std::string notice_json(const Notice& notice) {
  Json json = logged_event_json(notice.about);
  json["host"] = notice.host;
  json["site_advice"] = json_of(notice.site_advice);
  json["skipped"] = notice.skipped;
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace bridle
