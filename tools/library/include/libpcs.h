/* The older name of liblrm.h, which declares the calls under both of their names. */
#include "liblrm.h"
