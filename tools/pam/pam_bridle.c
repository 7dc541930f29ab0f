// pam_bridle: lets a user log in to a node only while they have a job there, and puts the login inside that
// job.
//
// It runs as root inside sshd or login. The agent moves that very process into a new step, so the user's
// shell is born there. Root and operators are let in without a word to the agent, which may be what they have
// come to mend.
#include <errno.h>
#include <security/pam_ext.h>
#include <security/pam_modules.h>
#include <security/pam_modutil.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#include "tools/library/exchange.h"

enum { kPatienceMs = 30000 };

struct Options {
  const char* socket;
  const char* state_directory;
};

// The defaults are those of common/util/locations.h. The environment is the user's, and so has no say.
static struct Options read_options(pam_handle_t* pam, int count, const char** words) {
  struct Options options = {"/run/bridle/agent.sock", "/var/lib/bridle"};
  for (int index = 0; index < count; ++index) {
    const char* word = words[index];
    if (strstr(word, "socket=") == word) {
      options.socket = strchr(word, '=') + 1;
    } else if (strstr(word, "state_dir=") == word) {
      options.state_directory = strchr(word, '=') + 1;
    } else {
      pam_syslog(pam, LOG_ERR, "there is no option %s, only socket= and state_dir=", word);
    }
  }
  return options;
}

// A user's name or uid, or a group's name after "@".
static bool names_user(pam_handle_t* pam, const char* principal, const struct passwd* user) {
  if (principal[0] == '@') {
    return pam_modutil_user_in_group_uid_nam(pam, user->pw_uid, principal + 1) == 1;
  }
  char* end = NULL;
  const bool is_uid = strtoul(principal, &end, 10) == user->pw_uid && end != principal && *end == '\0';
  return is_uid || strcmp(principal, user->pw_name) == 0;
}

// The agent keeps the list, one on each line.
static bool is_operator(pam_handle_t* pam, const struct Options* options, const struct passwd* user) {
  char* path = NULL;
  if (asprintf(&path, "%s/operators", options->state_directory) < 0) {
    return false;
  }
  FILE* list = fopen(path, "re");
  free(path);
  if (list == NULL) {
    return false;
  }
  char* line = NULL;
  size_t room = 0;
  bool is_listed = false;
  while (!is_listed && getline(&line, &room, list) > 0) {
    line[strcspn(line, "\n")] = '\0';
    is_listed = names_user(pam, line, user);
  }
  free(line);
  (void)fclose(list);
  return is_listed;
}

static void refuse(pam_handle_t* pam, const struct passwd* user, int result, const Bridle__Reply* reply) {
  const bool has_reason =
      reply != NULL && reply->kind_case == BRIDLE__REPLY__KIND_REFUSAL && reply->refusal->message != NULL;
  const char* reason =
      has_reason ? reply->refusal->message
                 : "this node's agent does not answer, so only operators can log in; try again later";
  pam_syslog(pam, LOG_NOTICE, "refused %s: %s (%s)", user->pw_name, reason,
             has_reason ? "by the agent" : strerror(-result));
  pam_error(pam, "bridle: %s", reason);
}

static bool let_in(pam_handle_t* pam, int count, const char** words, bool enter) {
  const struct Options options = read_options(pam, count, words);
  const char* name = NULL;
  const void* service = NULL;
  const struct passwd* user =
      pam_get_user(pam, &name, NULL) == PAM_SUCCESS ? pam_modutil_getpwnam(pam, name) : NULL;
  if (user == NULL || pam_get_item(pam, PAM_SERVICE, &service) != PAM_SUCCESS) {
    return false;
  }
  // A user's systemd serves all their logins, and so belongs in no job.
  if (user->pw_uid == 0 || strcmp(service, "systemd-user") == 0 || is_operator(pam, &options, user)) {
    return true;
  }

  Bridle__LoginRequest login = BRIDLE__LOGIN_REQUEST__INIT;
  login.has_uid = login.has_enter = true;
  login.uid = user->pw_uid;
  login.enter = enter;
  Bridle__Request request = BRIDLE__REQUEST__INIT;
  request.kind_case = BRIDLE__REQUEST__KIND_LOGIN;
  request.login = &login;

  struct Arena arena = {0};
  const Bridle__Reply* reply = NULL;
  const int result = exchange_with(options.socket, kPatienceMs, &request, -1, &arena, &reply);
  if (result != 0) {
    refuse(pam, user, result, reply);
  } else if (reply->kind_case == BRIDLE__REPLY__KIND_ACCEPTED) {
    for (size_t index = 0; index < reply->accepted->n_environment; ++index) {
      // PAM would log a bare name, which asks to unset it, as an error.
      if (strchr(reply->accepted->environment[index], '=') != NULL) {
        pam_putenv(pam, reply->accepted->environment[index]);
      }
    }
  }
  arena_clear(&arena);
  return result == 0;
}

int pam_sm_acct_mgmt(pam_handle_t* pamh, int flags, int argc, const char** argv) {
  (void)flags;
  return let_in(pamh, argc, argv, false) ? PAM_SUCCESS : PAM_PERM_DENIED;
}

int pam_sm_open_session(pam_handle_t* pamh, int flags, int argc, const char** argv) {
  (void)flags;
  return let_in(pamh, argc, argv, true) ? PAM_SUCCESS : PAM_SESSION_ERR;
}

// The step ends with its last process.
int pam_sm_close_session(pam_handle_t* pamh, int flags, int argc, const char** argv) {
  (void)pamh;
  (void)flags;
  (void)argc;
  (void)argv;
  return PAM_SUCCESS;
}
