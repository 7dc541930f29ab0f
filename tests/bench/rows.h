#pragma once

#include "tests/bench/figure.h"

// docs/figures.md gives the method of each. They throw if what they measure does not work.
namespace bridle::test {

Figures bench_launch();
Figures bench_rate();
Figures bench_arrays();
Figures bench_compat();
Figures bench_steps();
Figures bench_daemons();
Figures bench_slowdown();
Figures bench_more_jobs();
Figures bench_more_processes();
Figures bench_more_records();
Figures bench_report();
Figures bench_cpu_time();
Figures bench_wall_time();
Figures bench_spike();
Figures bench_sweep();
Figures bench_idle();
Figures bench_many_jobs();
Figures bench_suspend();
Figures bench_warn();
Figures bench_switch();
Figures bench_gangs();
Figures bench_mpi();
Figures bench_cluster_switch();
Figures bench_crowd();
Figures bench_long_queue();
Figures bench_chain();
Figures bench_own_queue();
Figures bench_failover();
Figures bench_schedule();
Figures bench_watch();
Figures bench_hooks();
Figures bench_checkpoint();
Figures bench_checkpoint_shared();
Figures bench_live();
Figures bench_joint_save();
Figures bench_private_network();
Figures bench_following();
Figures bench_hung_broker();
Figures bench_soak(Seconds length);
Figures bench_faults(int64_t count);

}  // namespace bridle::test
