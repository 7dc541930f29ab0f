/* The errors of pcserrno.h, under their newer names as well. */
#ifndef BRIDLE_LRMERRNO_H
#define BRIDLE_LRMERRNO_H

#include "pcserrno.h"

#define LRM_EINVAL PCS_EINVAL
#define LRM_ERETRY PCS_ERETRY
#define LRM_ENOSID PCS_ENOSID
#define LRM_ENOTOPEN PCS_ENOTOPEN
#define LRM_EWRITEERR PCS_EWRITEERR
#define LRM_ESELERR PCS_ESELERR
#define LRM_EREADERR PCS_EREADERR
#define LRM_ENOHOST PCS_ENOHOST
#define LRM_EUIDRANGE PCS_EUIDRANGE

#endif
