#include "controller/model/cluster_job.h"

#include "cluster.pb-c.h"
#include "common/proto/codec.h"

BRIDLE_MESSAGE(controller::ClusterRuntimeState, cluster_runtime_state);
BRIDLE_MESSAGE(controller::KnownNode, known_node);
BRIDLE_MESSAGE(Bank, bank);
BRIDLE_MESSAGE(Account, account);
BRIDLE_MESSAGE(Reservation, reservation);
