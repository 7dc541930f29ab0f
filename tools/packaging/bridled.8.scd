bridled(8)

# NAME

bridled - the agent that holds a host's jobs to their limits

# SYNOPSIS

*bridled* [*--config* _FILE_] [*--state-dir* _DIR_] [*--socket* _PATH_] [*--check*] [*--embedded*]

# DESCRIPTION

*bridled* runs as root, in the foreground, and serves *bridle*(1) for every user. It puts each job in cgroups of its
own, measures it with BPF or else from /proc, ends it at its limits and keeps its record. It needs no settings. Rules
that a site turns on also guard the host against CPU offenders, memory pressure, idle jobs and heavy work on login nodes.
It saves and restores checkpointable jobs with *criu*(8).

Jobs outlive it. While it is down the kernel's limits hold; on its return it takes up live jobs, acts on deadlines that
have passed, and finishes the records of jobs that ended meanwhile.

It changes only cgroups that it made, changes users' slices only through systemd, and opens every file that a user names
as that user. *bridle doctor* says what it can enforce on this host.

# OPTIONS

*--config* _FILE_
	The settings; see *bridled.toml*(5).

*--state-dir* _DIR_
	Where records and images are kept. Agents with different state directories and sockets can run side by side.

*--socket* _PATH_
	Where it listens. Clients find it through *BRIDLE_SOCKET*.

*--check*
	Report mistakes in the settings, and any user, group, device or program that they name and this host lacks, and exit.

*--embedded*
	Leave a while after the last job, unless *[login]* is on. This is how root's *bridle* starts an agent when none runs.

# SIGNALS

*SIGHUP*
	Reload the settings. Bad ones leave the old ones in force.

*SIGTERM*
	Lift what the rules have imposed, except on idle jobs; exit, and leave jobs running. With none left, also remove the
	agent's cgroups, BPF pins and mounts.

*SIGPWR*
	The host is shutting down: save the jobs that can be saved, end the others, keep the queue, and exit. Saved and queued
	jobs go on at the next start. *SIGTERM* does this too while systemd shuts the host down.

# EXIT STATUS

An agent that starts with a mistake in its settings goes on with the last ones that loaded. If it has kept none, it holds
its live jobs and starts no new one. With no live job either, it exits with 78. Other failures give 1.

# FILES

/etc/bridle/bridled.toml, /etc/bridle/bridled.d/\*.toml
	The default settings files.

/var/lib/bridle
	The default state directory.

/var/lib/bridle/checkpoints
	The images of jobs that name no directory, and the node's own key.

/run/bridle/agent.sock
	The default socket.

# SEE ALSO

*bridle*(1), *bridled.toml*(5)
