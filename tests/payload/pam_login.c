// Usage: pam_login DIRECTORY USER COMMAND
// Logs a user in as sshd does, but by the file `login` in a directory of the test's own, and runs a shell
// command.
#include <pwd.h>
#include <security/pam_appl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kRefused = 255 };

static int show(int count, const struct pam_message** messages, struct pam_response** responses, void* data) {
  (void)data;
  for (int index = 0; index < count; ++index) {
    (void)fprintf(stderr, "%s\n", messages[index]->msg);
  }
  *responses = calloc(count, sizeof(**responses));
  return PAM_SUCCESS;
}

int main(int argc, char** argv) {
  const struct pam_conv conversation = {show, NULL};
  pam_handle_t* pam = NULL;
  if (argc != 4 || pam_start_confdir("login", argv[2], &conversation, argv[1], &pam) != PAM_SUCCESS ||
      pam_acct_mgmt(pam, 0) != PAM_SUCCESS || pam_open_session(pam, 0) != PAM_SUCCESS) {
    return kRefused;
  }
  const pid_t shell = fork();
  if (shell == 0) {
    const struct passwd* user = getpwnam(argv[2]);
    for (char** variable = pam_getenvlist(pam); *variable != NULL; ++variable) {
      putenv(*variable);
    }
    if (setgid(user->pw_gid) == 0 && setuid(user->pw_uid) == 0) {
      execlp("sh", "sh", "-c", argv[3], NULL);
    }
    _exit(kRefused);
  }
  int status = 0;
  waitpid(shell, &status, 0);
  pam_end(pam, pam_close_session(pam, 0));
  return WIFEXITED(status) ? WEXITSTATUS(status) : kRefused;
}
