bridle(1)

# NAME

bridle - run jobs under limits, and measure them

# SYNOPSIS

*bridle run* [_OPTIONS_] [*--*] _CMD_...

*bridle* _COMMAND_ [_OPTIONS_] [_ARGUMENTS_]

# DESCRIPTION

A job is a command with all its descendants. *bridle* asks the agent, *bridled*(8), to hold a job to its limits, count
what it uses and say why it ended. A job ends when its first process does, and what that leaves behind is ended too.

A foreground job inherits the terminal, descriptors and credentials as it would under *env*(1). Signals sent to
*bridle run* reach it. If *bridle run* is killed, the job goes on under its limits.

# COMMANDS

*run* [_OPTIONS_] [*--*] _CMD_...
	Run a job. Everything from the first word that is no option is the job's.

*adopt* _PID_ [*--into* _ID_] [*--report* _FILE_] [_OPTIONS_]
	Make a running process and its descendants a job, or part of one, and print the job's id.

*ls* [*-a*|*--all*] [*--since* _TIME_] [*-u*|*--user* _NAME_] [*--state* _STATE_] [*-q*|*--quiet*]
	List live and checkpointed jobs, oldest first. *--all* adds those that have ended, and *--since* those that have
	ended since then. *--quiet* prints only ids.

	*--tasks* adds arrays' tasks, and *--columns* _A_,_B_ prints those fields of the record. *ls*, *kill*, *hold* and
	*release* take the filters *--name*, *--user*, *--queue* and *--state*. The last three then choose among your own jobs,
	unless *--user* is given.

*top* [*--interval* _DUR_] [*--once*]
	Watch the host, its jobs and its users against their limits, until q. Without a terminal, print one picture.

*show* _ID_
	Print a job's record, with charts of its usage, its live processes and events.

*why* _ID_, *why* *-u*|*--user* _NAME_
	Say why a job waits or ended, or how near it is to each limit; or where a user stands with the login rule.

*events* [*--since* _TIME_] [*--rule* _RULE_] [*-u*|*--user* _NAME_]
	List verdicts and people's acts, oldest first. Operators see all; others see their own and the whole host's.

*wait* _ID_...
	Wait for a job to end, and exit as *run* would.

*kill* [*--grace* _DUR_] _ID_...
	End jobs, and return when they have ended. *--grace* can only shorten a job's own.

*signal* _SIG_ _ID_...
	Signal every process of each job. _SIG_ is a name or a number, with no dash.

*set* _ID_ _OPTIONS_
	Change a live job's name or limits, other than *--rlimit*, *--gpus* and *--device*. A time limit is the new total.

*suspend* [*--reclaim*] _ID_..., *resume* _ID_...
	Freeze jobs, and let them go on. *--reclaim* also pushes their memory out. Suspended time is not charged.

*checkpoint* [*--vacate*] _ID_
	Save a checkpointable job, and with *--vacate* stop it. If it cannot be saved, it runs on.

*restore* [*--force*] [*-o*|*--output* _FILE_] [_LIMITS_] _ID_
	Continue a job from its image, in the background, with its time limits afresh. It takes the limits that *set* does.
	*--output* is for a job that wrote to a terminal or a pipe. The job's files are put back as they were at the image, and
	*--force* goes on without those that cannot be.

*requeue* [*--failed*] [_LIMITS_] _ID_...
	Run ended jobs again, from an image if there is one. Jobs that were cancelled because they failed wait for them again.

*checkpoints ls*, *checkpoints rm* [*--checkpoint-dir* _DIR_] _ID_|_KEY_...
	List or remove images. A checkpointed job whose image is removed ends as cancelled.

*drain* [*--in* _DUR_|*--at* _TIME_] [*--keep-bank* _BANK_], *undrain*
	Stop new starts on this node. At the stop time, if one is given, each job meets its *--on-preempt*.
	The jobs of _BANK_, and of the banks beneath it, are spared.

*drain --node* _NODE_ *--dead*
	Give up a silent node. Its jobs meet their *--on-node-failure*. For operators.

*submit* [_OPTIONS_] [_SCRIPT_ [_ARGS_...]], *submit* [_OPTIONS_] -- _CMD_...
	Queue a job with the cluster's controller, and print its id. A script may begin with *#BRIDLE* lines of options, and
	with *#SBATCH*, *#PBS*, *#BSUB* or *#PSUB* lines, which it reads as their own system would. It
	may come on standard input. Beside the job options, it takes *--array* _RANGE_, *--queue* _NAME_, *--nodes* _N_,
	*--node* _NAME_, *--not-node* _NAME_, *--exclusive*, *--each-node*, *--feature* _NAME_,
	*--after* [ok|fail|any|start|each:]_ID_, *--begin* _TIME_, *--mail* start,end,fail, *--hold* and *--wait*. The other
	commands work on such a job from any node. A _RANGE_ is like 1-100:2,200%10, where %10 allows 10 tasks at once. If the
	array is c12, a task is c12\_7 and a range c12\_1-50. In the name of a file, %j is the id, %A the array's id, %a the
	index, %x the name, %u the user and %N the node.

*shell* [_OPTIONS_] [-- _CMD_...]
	Queue a job, and give it this terminal when it starts. Enter ~ . leaves one that does not answer.

*launch* [*-n*|*--tasks* _N_] [*--tasks-per-node* _N_] [*-l*|*--label*] -- _CMD_...
	Inside a job, start ranks on its nodes, by default one for each slot. It serves Open MPI and MPICH.

*logs* [*-f*|*--follow*] _ID_
	Print a job's output, or follow it until the job ends.

*queues* [stop|start|close|open _NAME_]
	List the named queues. An operator may stop one, so that its jobs wait, or close it to new jobs.

*hold* _ID_..., *release* _ID_...
	Keep queued jobs from starting, and let them start. A hold by an owner, coordinator or operator is lifted only at that
	level or above.

*migrate* _ID_ [*--to* _NODES_]
	Move a checkpointable job to another node. If it cannot move, it runs on.

*exec* _ID_ [*--node* _NODE_] [*-t*|*--pty*] -- _CMD_..., *rsh* _NODE_ _WORDS_...
	Run a command inside a job, with this command's input and signals, or with a terminal. *rsh* is the form for use
	inside the job.

*nodes*
	List the cluster's nodes. *ls*, *drain* and *undrain* take *--node* _NODE_.

*share* [_BANK_]
	Draw the tree of banks and users, with their shares, usage and priority.

*bank ls* [_BANK_], *bank add*|*set* _NAME_ [*--parent* _BANK_] [*--shares* _N_] [*--gpu-time* _DUR_], *bank rm* _NAME_
	List, make, change or remove banks. For operators, and for the coordinators of the bank above.

*bank grant* _BANK_ _USER_ [*--shares* _N_] [*--default*] [*--coordinator*], *bank revoke* _BANK_ _USER_
	Let a user charge jobs to a bank, or no longer.

*bank limit* _BANK_ [*--each-user*|*--user* _NAME_] _LIMITS_
	Limit the jobs of a bank's subtree: *--running*, *--queued*, *--nodes*, *--job-nodes* and *--job-slots* take a number,
	and *--node-time* and *--job-time* a _DUR_.

*bank permit* _BANK_ _USER_ *--for* _DUR_ [*--expedite*] [*--exempt* _LIMITS_] [*--force-priority*]
	Let a user give *submit* and *set* the options *--class expedite*, *--exempt* _LIMITS_ and *--force-priority* _N_.
	Anyone may give them *--bank* _NAME_ and *--priority* low|normal|high.

*reserve create* _NAME_ *--nodes* _N_ *--at* _TIME_ *--for* _DUR_ [*--every* _DUR_] [*--bank* _BANK_] [*--user* _NAME_]
	Have nodes free by then for those banks and users. It also takes *--node* and *--feature*. *reserve ls* and
	*reserve rm* _NAME_ list and remove reservations.

*pardon* _USER_
	Lift a user's login penalty, and forget their earlier ones. For operators.

*left* [_ID_]
	Print the whole seconds left to the caller's job, or another; 2147483647 if it has no limit.

*usage* [*--by* user|bank|command|day|month] [*--since* _TIME_] [*--until* _TIME_] [*--user* _NAME_] [*--csv*]
	Sum up what jobs used in a period, beside what they asked for. A job that ran across its edge counts for its part.

*report* [_ID_] [*--since* _TIME_] [*--until* _TIME_] [*--user* _NAME_] *--html* _FILE_
	Write one self-contained web page about a job, a user or the site.

*purge* [*--user* _NAME_] [*--before* _TIME_] [*--cluster*]
	Delete the records of ended jobs, this node's or the controller's. For operators.

*doctor*
	Try what this host can enforce, and give the remedy for what it cannot.

Every command that reports takes *--json*. All take *--help*. *bridle --version* prints the version.

# JOB OPTIONS

*--name* _NAME_
	A label.

*--cpus* _N_
	A cap on the CPU rate. Fractions are allowed.

*--slots* _N_
	The CPUs that the job is entitled to, with no cap. The default is *--cpus*, else 1.

*--cores* _LIST_
	Pin the job to these CPUs, such as 0-3,8.

*--mem* _SIZE_, *--swap* _SIZE_
	For the whole job. With *--mem*, swap defaults to none. If the kernel kills one process for memory, the job ends.

*--pids* _N_
	Processes and threads at any one time.

*--io-rate* _SIZE_
	Bytes a second to and from disks.

*--cpu-time* _DUR_, *--wall-time* _DUR_, *--stop-at* _TIME_
	End the job after this much CPU time over all its processes; after running this long; at this time.

*--grace* _DUR_
	From SIGTERM, which every process gets, to SIGKILL. The default is 10s. With 0, SIGKILL at once.

*--warn* _SIG_@_DUR_
	Signal the first process this long before a time limit, stop time, drain or preemption. It may be repeated.

*--class* standby|normal|expedite
	A job that does not fit preempts lower classes. expedite needs a grant.

*--on-preempt* suspend|checkpoint|requeue|kill
	What a preemption or a drain does to the job. The default is checkpoint for a checkpointable job, else kill for standby
	jobs and drains, else suspend.

*--on-node-failure* requeue|end
	What becomes of the job if its node goes down under it. The default is requeue for a job that has an image, from which
	it then goes on, else end.

*--gang*
	Share CPUs with other gangs by taking turns.

*--rlimit* _NAME_=_SOFT_[:_HARD_]
	A limit on each process, such as nofile=1024 or stack=8M. It may be repeated.

*--gpus* _N_, *--device* _PATH_
	Which of the site's managed devices the job may open. *--device* may be repeated.

*--env* _NAME_=_VALUE_
	Set a variable. It may be repeated.

# OPTIONS OF RUN

*-d*, *--detach*
	Run in the background, and print the job's id. Output goes to bridle-_ID_.out unless *--output* is given.

*-o*, *--output* _FILE_, *--error* _FILE_, *--input* _FILE_
	The standard streams. Errors follow the output unless given. Relative names start in the caller's directory.

*--chdir* _DIR_
	The working directory.

*--report* _FILE_
	Where the final record goes, as JSON.

*--summary*
	Say on standard error what a foreground job used, even if it ends by itself.

# CHECKPOINT OPTIONS

These belong to *run*. Each but *--vacate-ahead* makes the job checkpointable, as *--on-preempt checkpoint* does. In the
foreground such a job has pipes, and not a terminal. To vacate a job is to save it and stop it.

*--checkpoint* criu|signal
	With criu, the default, the job's processes are saved as they are. With signal the program saves itself: on SIGUSR2 it
	then goes on, and on SIGTSTP it exits 159. A restore runs its command again.

*--checkpoint-dir* _DIR_
	Where its images go.

*--checkpoint-every* _DUR_
	Save it at this interval.

*--on-limit* kill|checkpoint
	What a time limit or stop time does to it. The default is kill, but checkpoint where Slurm has set a time limit.

*--resume* _KEY_
	Continue your checkpoint of that name, or else start under it.

*--vacate-on* _SIG_
	Vacate the job when *bridle run* gets this signal.

*--vacate-ahead* _DUR_
	Under Slurm, vacate it this long before the batch job's end. The default is a tenth of the time left, from 20s to 10m,
	and at most half.

*--requeue*
	Under Slurm, requeue the batch job after a vacate, so that its next run continues. The images must be in a directory
	that the nodes share.

# VALUES

_SIZE_
	512M, 1.5g, 2GB or 2GiB, all binary. A bare number is bytes.

_DUR_
	90s, 250ms, 1.5h, 1h30m, 01:30:00 or 2-12:00:00. A bare 90 and 10:00 are refused, since other tools disagree on them.

_TIME_
	ISO 8601, 17:00, +_DUR_ or -_DUR_, in the caller's zone unless it names one.

*unlimited* asks for no limit.

# EXIT STATUS

*run* and *wait* exit with the job's own status, or 128+N for signal N, if it ended by itself. Otherwise:

*124*
	A time limit, a policy or a shortage of memory outside its own limit ended it.

*137*
	Its memory limit ended it.

*143*
	It was cancelled.

*159*
	It was vacated, and goes on only with *restore* or *--resume*.

*125*, *126*, *127*
	Bridle refused or failed; the command cannot be run; it was not found.

The other commands exit 0, or 125 for a mistake in the command line, or 1 for any other failure.

# ENVIRONMENT

*BRIDLE_SOCKET*
	The agent's socket, by default /run/bridle/agent.sock. If it is unset and no agent listens, root's *bridle* starts one,
	which leaves a while after its last job. It starts none in place of a *bridled.service* that has been stopped.

*SLURM_JOB_ID*
	The batch job whose end *run* heeds, and which *--requeue* requeues.

A job gets *BRIDLE_JOB_ID*, *BRIDLE_SOCKET* and *BRIDLE_RESTARTS*.

# EXAMPLES

```
bridle run --mem 2G --cpu-time 10m -- make -j4

id=$(bridle run --detach --wall-time 8h -- ./simulate)
bridle why "$id"
bridle set "$id" --wall-time 12h
bridle wait "$id"

bridle run --resume ocean --wall-time 8h --on-limit checkpoint \\
    --output ocean.out -- ./ocean
```

# SEE ALSO

*bridled*(8), *bridled.toml*(5), *libbridle*(3). The manual's record.md defines every figure and end reason, and
checkpoints.md says what can be saved.
