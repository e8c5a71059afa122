/* Blocking calls to an etcd cluster, with its own credentials. */
#pragma once

#include "etcd/rpc.pb-c.h"
#include "groups/machines/kv/key_span.h"
#include "server/cli/command.h"

struct etcd_options {
    const char *endpoints;
    struct credential_options credentials;
};

/* `base` is the options' offset, and `flag` the name of the one that gives the endpoints. */
/* clang-format off */
#define ETCD_FLAG(base, field, flag, value, help, name) \
    CREDENTIAL_FLAG((base) + offsetof(struct etcd_options, credentials), field, "etcd-" flag, value, help, "ETCD_" name)
#define ETCD_FLAGS(base, flag, what)                                                                         \
    {flag, FLAG_TEXT, (base) + offsetof(struct etcd_options, endpoints), "HOST:PORT,...", .help = (what)},   \
    ETCD_FLAG(base, user, "user", "NAME", "Log in to etcd as this user, with a password", "USER"),           \
    ETCD_FLAG(base, password_file, "password-file", "FILE",                                                  \
              "The password; or set FLOTILLA_ETCD_PASSWORD, or type it", "PASSWORD_FILE"),                   \
    ETCD_FLAG(base, authorities_file, "tls-ca", "FILE", "Use TLS with etcd, and trust these authorities",    \
              "TLS_CA"),                                                                                     \
    ETCD_FLAG(base, certificate_file, "tls-cert", "FILE", "Show etcd this client certificate", "TLS_CERT"),  \
    ETCD_FLAG(base, key_file, "tls-key", "FILE", "Its key", "TLS_KEY"),                                      \
    ETCD_FLAG(base, server_name, "tls-server-name", "HOST",                                                  \
              "The name in etcd's certificates, if it is not their address", "TLS_SERVER_NAME")
/* clang-format on */

/* Zero is closed. */
struct etcd_client {
    struct cli *cli;
    struct endpoint_list target;
    struct client client; /* For its loop and its endpoints. */
    const char *user;
    const char *password;
    struct buffer token;
    uint64_t cluster_id; /* Of the first reply. Any other fails with LINEAGE_MISMATCH. */
};

/* Loads the credentials, and logs in. Close it whatever this returns. */
bool etcd_client_open(struct etcd_client *etcd, struct cli *cli, const char *flag,
                      const struct etcd_options *options);
void etcd_client_close(struct etcd_client *etcd);

/* `name` is like "KV/Range". The call must be safe to repeat: it is tried at each endpoint, and for
 * --timeout. Returns the reply, in `arena` and with a header; or NULL, with cli->failure set to one
 * of our reasons. */
void *etcd_client_call(struct etcd_client *etcd, const char *name, const ProtobufCMessage *request,
                       const ProtobufCMessageDescriptor *reply_type, struct arena *arena);

#define ETCD_CALL(etcd, name, request, reply, arena)                                              \
    etcd_client_call(etcd, name, &(request)->base, &etcdserverpb__##reply##_response__descriptor, \
                     arena)

enum { ETCD_MAX_METADATA = 2 };

/* What goes with each call. Returns the count. */
size_t etcd_client_get_metadata(const struct etcd_client *etcd,
                                struct rpc_metadata metadata[ETCD_MAX_METADATA]);

bool etcd_client_check_header(struct etcd_client *etcd, const Etcdserverpb__ResponseHeader *header);

/* Sets the failure to our reason for one of etcd's errors. Returns false. */
bool etcd_client_explain(struct failure *failure, const char *address,
                         const struct rpc_status *status);

/* Whether the call may fare better later, with either kind of server. */
static inline bool failure_may_pass(const struct failure *failure)
{
    return failure->exit_code == CLI_UNAVAILABLE || failure->exit_code == CLI_OUTCOME_UNKNOWN;
}

/* Forgets the failure if it has this reason, and returns whether it had. */
bool failure_forgive(struct failure *failure, const char *reason);

/* Fails with USAGE if any of these flags was given. The list ends with NULL. */
bool etcd_refuse_flags(struct cli *cli, const char *const *names, const char *why);

/* Those of ETCD_FLAGS, but for the endpoints. */
extern const char *const etcd_credential_flags[];
