/* The rights that each request of the public API needs. Any other request, and a call without one,
 * needs the admin right on the cluster. */
#pragma once

#include "groups/routing/router.h"

/* Fails with UNAUTHENTICATED or PERMISSION_DENIED; or with NOT_FOUND if the request names its
 * target by an id that this loop's catalog lacks, which a newer one may have. */
bool rules_check(const struct route_call *call, struct status *status);
