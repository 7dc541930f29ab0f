#include "agent/state/plans.h"

#include <agent.pb-c.h>

#include "common/proto/codec.h"

BRIDLE_MESSAGE(Plan, plan);
