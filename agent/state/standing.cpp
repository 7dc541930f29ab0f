#include "agent/state/standing.h"

#include <agent.pb-c.h>

#include "common/proto/codec.h"

BRIDLE_MESSAGE(Penalty, penalty);
BRIDLE_MESSAGE(SliceChange, slice_change);
