/* Why a call of libpcs.h failed. The names and numbers are LCRM's. */
#ifndef BRIDLE_PCSERRNO_H
#define BRIDLE_PCSERRNO_H

#define PCS_EINVAL 5001    /* a bad argument */
#define PCS_ERETRY 5011    /* the agent is busy, or could not do it now */
#define PCS_ENOSID 5018    /* the caller is in no job */
#define PCS_ENOTOPEN 5031  /* no agent is listening */
#define PCS_EWRITEERR 5035 /* the request could not be sent */
#define PCS_ESELERR 5036   /* the wait for an answer ran out */
#define PCS_EREADERR 5037  /* the answer was cut short or made no sense */
#define PCS_ENOHOST 5050   /* Bridle is not on this host: even the socket's folder is missing */
#define PCS_EUIDRANGE 5063 /* the agent does not serve this user */

#endif
