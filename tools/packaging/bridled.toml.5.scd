bridled.toml(5)

# NAME

bridled.toml - the settings of Bridle's agent

# DESCRIPTION

*bridled*(8) needs no settings. It reads /etc/bridle/bridled.toml if that exists, and then bridled.d/\*.toml beside it,
in the order of their names. A later key replaces an earlier one, and *[[limits]]* tables accumulate. *bridled --check*
reports mistakes, and SIGHUP reloads.

Each file is TOML of at most 1 MiB. It must belong to root, and be writable by neither group nor others.

Sizes and durations are spelled as for *bridle*(1), in quotes: "512M", "1h30m", "unlimited". A plain number needs no
quotes, and one value may stand for a list of one. A user is a name or a uid.

# [node]

*cpus*, *memory*
	The sums of jobs' slots and memory limits that fit. The default is what the agent may use.

*when_full*
	For a new job that does not fit: "start" it anyway (the default), "wait" for room, or "refuse" it.

# [access]

*operators*
	Users and "@groups" who may see, signal, kill and change every job, past the ceilings too. Root always may.

*devices*
	Users and "@groups" who may use *--gpus* and *--device*. Operators always may.

*expedite*
	Likewise, for *--class expedite*.

# [defaults]

What a job gets where it does not ask. The keys are the job options of *bridle*(1): *cpus*, *slots*, *cores*, *mem*,
*swap*, *pids*, *io_rate*, *cpu_time*, *wall_time*, *grace*, *gpus*, *device*, *rlimit*, *env*, *name*, *warn*,
*class*, *on_preempt* and *gang*. *env* and
*rlimit* are lists, which are merged by name beneath the job's own.

# [[limits]]

Ceilings on each job: *cpus*, *slots*, *mem*, *swap*, *pids*, *io_rate*, *cpu_time*, *wall_time*, *grace* and *gpus*.

A table holds for its *users* and the members of its *groups*; with neither key it holds for everyone, root too. Where
several hold, the tightest value of each key counts. A job that asks for more is refused. One that does not ask gets the
ceiling as its limit, except that *slots*, *grace* and *gpus* are only ever lowered.

A ceiling on *mem* makes swap default to 0, but only a ceiling on *swap* keeps a job from asking for some.

# [devices]

A job may open these device nodes only if it was given them. Paths are absolute, with no patterns.

*gpus*
	The nodes that *--gpus* hands out, in the order of their CUDA numbers.

*managed*
	Other nodes, which a job asks for with *--device*.

# [gang]

*slice*
	The length of a party's turn, at least 50ms. The default is "5s".

*cpu_oversubscription*, *memory_oversubscription*
	How many times the node's CPUs and memory all gangs together may ask for. The defaults are 4 and 1.

# [preemption]

*notice*, *grace*
	The longest that a job can put off making way, by asking for a warning and by its *--grace*. The defaults are "30s"
	and "1m".

# [sampler]

*bpf*
	With false, jobs are measured from /proc, which misses brief processes. The default is true.

*memory_peaks*
	With false, jobs are not sampled for brief peaks of memory. The default is true.

# [metrics]

*file*
	The absolute path of a Prometheus text file. node_exporter reads only names that end in .prom.

*interval*
	How often it is written, from 100ms to 1d. The default is "15s".

# [records]

*keep*
	How long an ended job's record is kept. The default is "400d".

# [quota]

What one user may take of the agent itself.

*live_jobs*
	Jobs that have not ended. The default is 4096.

*connections*
	Open connections to the socket. The default is 1024.

*requests_per_second*
	Over all of those connections. The default is 2000.

# EXAMPLE

```
[node]
when_full = "wait"

[access]
operators = ["@wheel"]

[defaults]
mem = "4G"

[[limits]]
groups = ["students"]
wall_time = "24h"
```

# SEE ALSO

*bridle*(1), *bridled*(8)
