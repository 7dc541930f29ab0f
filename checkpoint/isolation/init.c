// Process 1 of a checkpointable job. It runs as the job's owner, and only collects orphans.
//
// Its argument is the command's process, which it leaves a zombie until SIGTERM says that the agent has read
// its exit status. From then on it stays for as long as any other process does, since its own end would kill
// them without grace.
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t next_zombie(idtype_t kind, pid_t pid) {
  siginfo_t info = {0};
  return waitid(kind, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 ? info.si_pid : -1;
}

int main(int count, char** words) {
  const pid_t leader = count > 1 ? (pid_t)strtol(words[1], NULL, 10) : 0;
  prctl(PR_SET_NAME, "bridle-init");
  closefrom(STDERR_FILENO + 1);
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, NULL);
  bool released = false;
  while (true) {
    pid_t zombie = 0;
    while ((zombie = next_zombie(P_ALL, 0)) > 0 && (released || zombie != leader)) {
      waitpid(zombie, NULL, __WALL);
    }
    if (released && zombie < 0) {
      return 0;
    }
    if (sigwaitinfo(&all, NULL) == SIGTERM && next_zombie(P_PID, leader) > 0) {
      released = true;
    }
  }
}
