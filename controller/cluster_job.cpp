#include "controller/cluster_job.h"

#include "cluster.pb-c.h"
#include "common/proto/codec.h"

namespace bridle::controller {

std::string encode(const Course& course) { return codec::encode(bridle__course__descriptor, course); }
std::string encode(const KnownNode& node) { return codec::encode(bridle__known_node__descriptor, node); }
Result<Course> decode_course(std::string_view bytes) {
  return codec::decode<Course>(bridle__course__descriptor, bytes);
}
Result<KnownNode> decode_known_node(std::string_view bytes) {
  return codec::decode<KnownNode>(bridle__known_node__descriptor, bytes);
}

std::string encode(const Bank& bank) { return codec::encode(bridle__bank__descriptor, bank); }
Result<Bank> decode_bank(std::string_view bytes) {
  return codec::decode<Bank>(bridle__bank__descriptor, bytes);
}
std::string encode(const Account& account) { return codec::encode(bridle__account__descriptor, account); }
Result<Account> decode_account(std::string_view bytes) {
  return codec::decode<Account>(bridle__account__descriptor, bytes);
}
std::string encode(const Reservation& reservation) {
  return codec::encode(bridle__reservation__descriptor, reservation);
}
Result<Reservation> decode_reservation(std::string_view bytes) {
  return codec::decode<Reservation>(bridle__reservation__descriptor, bytes);
}

}  // namespace bridle::controller
