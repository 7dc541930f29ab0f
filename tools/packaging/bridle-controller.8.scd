bridle-controller(8)

# NAME

bridle-controller - queue jobs and place them on a cluster of Bridle's agents

# SYNOPSIS

*bridle-controller* [*--config* _FILE_] [*--state-dir* _DIR_] [*--name* _NAME_] [*--check*]

*bridle-controller init* _DIR_ *--server* _HOST_[:_PORT_[:_ROUTE_PORT_]]... [*--node* _NAME_]... [*--in-place*]

*bridle-controller init --here*

*bridle-controller update-brokers* _DIR_

*bridle-controller add-node* _DIR_ _NAME_...

*bridle-controller revoke-node* _DIR_ _NAME_

*bridle-controller backup*|*restore* _FILE_ [*--config* _FILE_] [*--state-dir* _DIR_]

*bridle-controller simulate* _TRACE_ *--cpus* _N_ [_OPTIONS_]

# DESCRIPTION

*bridle-controller* runs in the foreground and needs no privilege. It decides which job runs where, and *bridled*(8)
enforces that on each node. While it is down, jobs run on under their limits and gangs keep to the last timetable.

All traffic goes through *nats-server*, over TLS. Each node has a certificate of its own, with which it can publish only
to bridle.from._NAME_ and subscribe only to bridle.to._NAME_, and likewise for the streams between nodes.

# OPTIONS

*--config* _FILE_
	The settings. Files in the folder of the same name with *.d* for *.toml* are read after it.

*--state-dir* _DIR_
	Where the queue and the records are kept.

*--name* _NAME_
	What *bridle nodes* calls this controller. The default is the host's name.

*--check*
	Report mistakes in the settings, and any user or group that they name and this host lacks, and exit.

# SETTING UP A CLUSTER

Apart from *init --here*, these commands only write files in _DIR_, and say what to copy where. Keep _DIR_ secret: it can admit any host. Keys have
mode 600, and certificates last 30 years. No file is overwritten but the brokers' list of users, *users.conf*.

*init*
	Make an authority, a checkpoint key, and certificates and settings for each broker, the controller and each node.
	_DIR_ must be new or empty. _HOST_ is the name or address by which the others reach a broker. _PORT_ is 4222 unless
	given. Several brokers reach one another on _ROUTE_PORT_, by default 2000 higher, with certificates from a second
	authority. With *--in-place*, the settings name the files in _DIR_ and not in /etc.

*init --here*
	Make a cluster of this one host in /etc/bridle-cluster, install its settings, and start it. It needs root, systemd and
	the packages bridle and nats-server. The broker listens on loopback, and root is an operator.

*update-brokers*
	Write *users.conf* anew, with the permissions that this version needs.

*add-node*
	Make the folders of more nodes. A name has 1 to 63 letters, digits, hyphens and underscores.

*revoke-node*
	Take a node off the list of users. A broker that reloads the list drops the node's connection and refuses its
	certificate, even if the name is added again. The node still knows the checkpoint key.

# BACKING UP

*backup*
	Copy the whole store to _FILE_, while the controller runs or not. The copy holds users' scripts and environments.

*restore*
	Check _FILE_, and put it in the store's place. Stop the controller first. At its next start it takes newer jobs back
	from the nodes, and it gives no id twice. The store is the one that the settings name, so this also moves a site
	between SQLite and PostgreSQL.

# SIMULATING

*simulate* replays a log in the Standard Workload Format, which may be gzipped, through the scheduler. It prints waits,
slowdown, utilisation and each bank's share, and names each row that it cannot use.

*--cpus* _N_, *--node-cpus* _N_
	The size of the machine, and of a node. By default a job may have any of the CPUs.

*--config* _FILE_, *--order* priority|fifo, *--shares* _GROUP_=_N_,...
	The policy. Each group of the log is a bank. fifo is first come, first served, with backfill.

*--out* _FILE_, *--svg* _FILE_, *--json*
	Write the log back with its waits; draw the result; print the summary as JSON.

# SETTINGS

*[broker]* *servers*, *authority*, *certificate*, *key*
	The brokers, as tls:// URLs, and three PEM files. *init* writes these.

*[store]* *postgres*
	A libpq connection string. Of the controllers that share that database, one leads and the others stand by.

*[metrics]* *file*, *interval*
	Where and how often to write metrics for Prometheus.

*[access]* *uids*
	Whom a node may speak for. The default is "1000-59999", which leaves out root.

*[access]* *operators*, *operator_nodes*
	Who, beside root, may act on everyone's jobs, and the only nodes from which they may.

*[nodes]* *silence*
	How long a node may be silent before it gets no new jobs. Silence never requeues a job.

*[quota]* *live_jobs*, *store*
	What one user may have in the queue, and in the store.

*[[queue]]* *name*, *default*, *domain*, *priority*, *route*
	A named queue. It also takes a domain's gates and limits, ceilings such as *wall_time*, and defaults such as *default_mem*.

*[gang]* *slice*
	The length of a turn in the timetable.

*[fair_share]*, *[priority]*, *[reservations]*
	How usage is charged and decays, the weights of a job's priority, and how early nodes are cleared.

# SIGNALS

*SIGHUP*
	Reload the settings. Bad ones leave the old ones in force.

*SIGTERM*
	Exit, and leave jobs running.

# EXIT STATUS

A controller that starts with a mistake in its settings goes on with the last ones that loaded. If it has kept none, it
exits with 78. Other failures give 1.

# FILES

/etc/bridle/controller.toml, /etc/bridle/controller.d/\*.toml
	The default settings files. The service does not start without the first.

/etc/bridle/controller
	Its certificate and key, which the service's user, *bridle-controller*, must be able to read.

/var/lib/bridle-controller
	The default state directory.

# SEE ALSO

*bridle*(1), *bridled*(8), *bridled.toml*(5)
