#pragma once

#include "agent/accounting/measure.h"

namespace bridle::agent {

// Samples the GPUs of this job and all others, for as long as any holds one.
void keep_metering_gpus(Accounting& accounting, const Job& job);

}  // namespace bridle::agent
