/* The peer port does not count: it hears only members. */
#include "server/access/exposure.h"

static bool is_exposed(const struct settings *settings)
{
    return !address_is_loopback(&settings->client_address) ||
           !address_is_loopback(&settings->http_address);
}

static bool names_admin(const struct settings *settings)
{
    return settings->admin_password_file != NULL || settings->admin_token_file != NULL;
}

const char *exposure_find_need(const struct settings *settings)
{
    if (names_admin(settings)) {
        return "is given an administrator's credential, which only founding uses";
    }
    return !settings->insecure && is_exposed(settings)
               ? "listens beyond loopback without --insecure"
               : NULL;
}

bool exposure_check_founder(const struct settings *settings, struct refusal *refusal)
{
    return names_admin(settings) || exposure_find_need(settings) == NULL ||
           refuse(
               refusal, EXIT_CODE_CONFIGURATION,
               "--listen or --http-listen is beyond loopback, so anyone could read and change "
               "everything; give --admin-password-file or --admin-token-file, or else --insecure");
}

bool exposure_refuse(const char *need, struct refusal *refusal)
{
    return refuse(refusal, EXIT_CODE_CONFIGURATION,
                  "the cluster has no authentication, and this node %s; start it without that, and "
                  "see `flotilla auth enable --help`",
                  need);
}

void exposure_warn(const struct settings *settings, bool authenticates)
{
    if (!authenticates && is_exposed(settings)) {
        LOG_WARN("--insecure: whoever reaches this node can read and change everything");
    } else if (settings->tls_cert_file == NULL && is_exposed(settings)) {
        LOG_WARN("without --tls-cert-file, clients' credentials cross the network in the clear");
    }
}
