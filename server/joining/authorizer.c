/* The policies. */
#include "server/joining/authorizer.h"

enum authorization authorizer_judge(const struct settings *settings,
                                    const struct peer_facts *caller, struct status *status)
{
    if (settings->founders == NULL && settings->join == NULL) {
        status_fail(status, REASON_UNAUTHENTICATED,
                    "%s is closed to joiners, because it runs with neither --founders nor --join",
                    settings->name);
        return AUTHORIZATION_REFUSED;
    }
    if (settings->join_policy == JOIN_POLICY_APPROVAL) {
        return AUTHORIZATION_IF_APPROVED;
    }
    if (!caller->proved_secret) {
        status_fail(status, REASON_UNAUTHENTICATED,
                    "%s admits only nodes that prove its secret; give the joiner the same "
                    "--secret-file",
                    settings->name);
        return AUTHORIZATION_REFUSED;
    }
    return AUTHORIZATION_GRANTED;
}
