/* No cluster has users yet, so every caller is anonymous. */
#include "server/access/authenticator.h"

#include "base/alloc.h"
#include "server/runtime/driver.h"

struct authenticator {
    struct driver *driver;
};

struct authenticator *authenticator_create(struct driver *driver)
{
    struct authenticator *authenticator = ALLOC(struct authenticator);
    authenticator->driver = driver;
    return authenticator;
}

void authenticator_destroy(struct authenticator *authenticator)
{
    free(authenticator);
}

void authenticator_start_call(struct authenticator *authenticator,
                              const struct presentation *presented, struct route_call *call)
{
    (void)presented;
    router_start_call(call);
    driver_request_turn(authenticator->driver);
}
