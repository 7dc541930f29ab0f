bridle-compat(1)

# NAME

bridle-compat - Slurm's and PBS's commands for a Bridle cluster

# SYNOPSIS

*sbatch*, *salloc*, *srun*, *squeue*, *sacct*, *scancel*, *sinfo*, *scontrol*, *sacctmgr*, *sshare*

*qsub*, *qstat*, *qselect*, *qdel*, *qhold*, *qrls*

# DESCRIPTION

Each of these is this program under another name. It turns that system's options into a request to Bridle, and prints
the answer as that system would. Job c12 is 12 to them. A partition is a queue, and an account is a bank.

An option is translated, or is named on standard error as having no effect, or is refused. Each command's *--help* says
which. Under its own name the program prints those lists for all the commands.

A script may add *#BRIDLE* lines to its *#SBATCH* or *#PBS* lines, as in *#BRIDLE --checkpoint criu*.

# SEE ALSO

*bridle*(1)
