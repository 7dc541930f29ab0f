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
	Users and "@groups" who may see, signal, kill and change every job, past the ceilings too, and pardon users. Root
	always may.

*devices*
	Users and "@groups" who may use *--gpus* and *--device*. Operators always may.

*expedite*
	Likewise, for *--class expedite*.

*run*
	Likewise, for starting or adopting a job on this node itself. The default is everyone.

# [defaults]

What a job gets where it does not ask. The keys are the job options of *bridle*(1): *cpus*, *slots*, *cores*, *mem*,
*swap*, *pids*, *io_rate*, *cpu_time*, *wall_time*, *grace*, *gpus*, *device*, *rlimit*, *env*, *name*, *warn*,
*class*, *on_preempt*, *on_node_failure* and *gang*; and for jobs that are checkpointable already, *checkpoint_every* and
*on_limit*. *env* and *rlimit* are lists, which are merged by name beneath the job's own.

# [[limits]]

Ceilings on each job: *cpus*, *slots*, *mem*, *swap*, *pids*, *io_rate*, *cpu_time*, *wall_time*, *grace* and *gpus*.

A table holds for its *users* and the members of its *groups*; with neither key it holds for everyone, root too. Where
several hold, the tightest value of each key counts. A job that asks for more is refused. One that does not ask gets the
ceiling as its limit, except that *slots*, *grace* and *gpus* are only ever lowered.

A ceiling on *mem* is on memory and swap together, unless *swap* has a ceiling of its own, which may be "unlimited".

*total_cpus*, *total_mem*, *total_slots*, *total_gpus* and *total_images* are on all of one user's jobs together. The
kernel holds the first two.

# [devices]

A job may open these device nodes only if it was given them. Paths are absolute, with no patterns.

*gpus*
	What *--gpus* hands out: "auto" for the GPUs and MIG instances that NVML finds, or their nodes in the order of their
	CUDA numbers.

*close_gpus*
	Whether processes outside jobs are kept from them. The default is true, except beside [owner] or Slurm's gres.conf.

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

# [checkpoint]

*dir*
	Where images go without *--checkpoint-dir*, written as each job's owner. The default is in the state directory.

*key_file*
	The key that seals images outside the state directory: at least 16 bytes, root's, with mode 600. Nodes with the same key
	can restore each other's images. The default is a key of the node's own.

*criu*
	The program. The default is "/usr/sbin/criu".

*files*
	How much of a job's files an image keeps copies of, to put them back at a restore. The default is "1G".

*live*
	Whether a large job's memory may be copied, or restored, while it runs. The default is true.

*generations*, *keep*
	How many images of a job are kept, and for how long once it is not live. The defaults are 1 and "90d".

*timeout*
	The longest that a save or a restore may take. The default is "30m".

# RULES THAT PROTECT THE HOST

Each of these four is on if its table is present. With *dry_run* = true it only records what it would do, for *bridle
events*. A share is from 0 to 1.

## [cpu_offender]

On an overloaded host, acts on the job that uses the most CPU for each of its slots.

*load_per_cpu*, *utilization*, *interval*
	The two thresholds, which must both be reached, and the time between checks. The defaults are 1.5, 0.9 and "30s".

*control*
	In place of those three: "LOAD:UTILIZATION:SECONDS".

*load_window*, *utilization_window*
	What each is averaged over. The defaults are "15m" and "1m".

*min_cpu_per_slot*
	A job that uses no more than this is never taken. The default is 0.

*action*
	"warn", "throttle", "suspend", "checkpoint" or "kill" (the default).

## [memory_pressure]

When memory is short, acts on a large job of the lowest class.

*stall*, *window*, *available*
	It acts when tasks have waited for memory for the share *stall* of *window*, and less than the share *available* is
	left. The defaults are 0.1, "2s" and 0.1.

*recovery*
	The time without pressure after which one job goes on. The default is "1m".

*action*
	"warn", "suspend", "checkpoint" or "kill" (the default).

## [idle]

*after*, *cpu_per_slot*
	A job is idle once it has run this long on no more than this share of its slots. The defaults are "1h" and 0.01.

*action*
	"warn", "suspend" (the default) or "kill".

## [login]

Acts on users' processes and their own jobs. It needs BPF, *uids*, and a trigger or *memory_max*; throttles need systemd.

*uids*
	The users that it applies to, such as "1000-59999".

*cpus*, *memory*, *io_rate*, *process_cpu_time*
	The triggers: three for all of a user's processes together, and one for any busy process.

*memory_max*
	A hard cap on a user's memory, which acts with no warning.

*steps*
	The penalties, the mildest first. The default is ["warn", "throttle", "kill"].

*window*, *recovery*
	The time over a trigger for each step up, and within the limits for each step down. The defaults are "2m" and *window*.

*remember*
	How long earlier penalties make the next start higher. The default is "24h".

*throttle_cpus*
	The throttle on the user's whole slice. The default is *cpus*, else 1.

*exempt_programs*, *exempt_users*, *exempt_groups*
	What is not counted. Programs are given by absolute path.

*exempt_jobs*
	With true, only processes outside jobs count.

## [owner]

Lends a workstation to its cluster. A key, a desktop in use, or the users' own load freezes the cluster's jobs.

*idle*, *resume*
	How long it must be idle before jobs start, and before frozen ones go on. The defaults are "15m" and "5m".

*vacate*
	How long a job stays frozen before it meets its *--on-preempt*. The default is "10m".

*load*
	The CPUs that users' own processes may keep busy on an idle machine. The default is 0.5.

# [notify]

How the rules' notices are sent.

*terminals*, *mail*, *sendmail*
	Whether to write to the user's terminals, and to mail them, and with what. The defaults are true, false and
	"/usr/sbin/sendmail".

*command*
	A list of words, the first an absolute path. It runs as root, and reads each notice as a line of JSON.

*advice*
	The site's own words, added to each notice.

*interval*, *timeout*
	The least time between notices of one kind to one user, and when *sendmail* or *command* is killed. The defaults are
	"10m" and "1m".

# [hooks]

The site's own programs. Each is a list of words, the first an absolute path, and runs as root. When one fails the node is
unhealthy: its running jobs go on, and the others wait.

*health*, *health_interval*
	A check of the node, and how often it runs. The default is "5m".

*prolog*, *epilog*
	Run before and after each job, with *BRIDLE_JOB_ID*, *BRIDLE_USER*, *BRIDLE_UID* and *BRIDLE_NODES* set.

*timeout*
	When a hook is killed, and has failed. The default is "1m".

# [cluster]

Joins the node to a cluster. The first five keys are required.

*name*
	The node's name, as in its certificate: 1 to 63 letters, digits, hyphens and underscores.

*servers*
	The broker's servers, such as ["tls://head:4222"].

*authority*, *certificate*, *key*
	The absolute paths of three PEM files: the certificate that signed the cluster's others, the node's own, and its key.

*address*
	The node's IP address on the network that carries jobs' private networks. The default is the one from which it reaches the broker.

*uids*
	The users whose jobs it runs. The default is "1000-59999". A range from 0 lets the controller run jobs here as root.

*runs_jobs*
	With false, users submit here but no job of the cluster is placed here. The default is true.

*features*
	Words that jobs can ask for, such as ["ssd", "ib"].

*scratch*
	Where each job of the cluster gets a directory, which is purged at its end. The default is "/var/lib/bridle-scratch".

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

*store*
	The size of their records, events, scripts and environments in the store. The default is "4G".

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
