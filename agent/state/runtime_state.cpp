#include "agent/state/runtime_state.h"

#include <agent.pb-c.h>

#include "common/proto/codec.h"

BRIDLE_MESSAGE(Drain, drain);
BRIDLE_MESSAGE(ClosedGpu, closed_gpu);
BRIDLE_MESSAGE(LocalAccounts, local_accounts);
BRIDLE_MESSAGE(RuntimeState, runtime_state);
BRIDLE_MESSAGE(Launch, launch);
BRIDLE_MESSAGE(ParentCgroupRecord, parent_cgroup_record);
