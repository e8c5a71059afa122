/* Both ports get the same texts, and differ in their protocols and in whom they let in. */
#include "server/access/client_tls.h"

#include "server/peers/key_file.h"

static bool read_file(const char *path, struct buffer *text, struct refusal *refusal)
{
    return path == NULL ||
           (key_file_read(path, text, refusal) &&
            (text->size > 0 || refuse(refusal, EXIT_CODE_CONFIGURATION, "%s is empty", path)));
}

static void install(struct rpc_tls **present, struct rpc_tls *successor)
{
    if (*present == NULL) {
        *present = successor;
    } else {
        rpc_tls_replace(*present, successor);
    }
}

static bool use_texts(struct client_tls *tls, struct rpc_tls_options options,
                      struct refusal *refusal)
{
    struct rpc_tls_error error;
    options.protocols = RPC_TLS_HTTP_2_OR_1;
    options.admits_strangers = true; /* See server/etcd/origin.h. */
    struct rpc_tls *grpc = rpc_tls_create(&options, &error);
    options.protocols = RPC_TLS_HTTP_1;
    options.admits_strangers = false;
    struct rpc_tls *http = grpc != NULL ? rpc_tls_create(&options, &error) : NULL;
    if (http == NULL) {
        client_tls_free(&(struct client_tls){.grpc = grpc});
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "%s; check --tls-cert-file, --tls-key-file and --tls-client-ca-file",
                      error.message);
    }
    install(&tls->grpc, grpc);
    install(&tls->http, http);
    return true;
}

bool client_tls_load(struct client_tls *tls, const struct settings *settings,
                     struct refusal *refusal)
{
    if (settings->tls_cert_file == NULL && settings->tls_key_file == NULL &&
        settings->tls_client_ca_file == NULL) {
        return true;
    }
    if (settings->tls_cert_file == NULL || settings->tls_key_file == NULL) {
        return refuse(refusal, EXIT_CODE_USAGE,
                      "TLS for clients needs both --tls-cert-file and --tls-key-file");
    }
    struct buffer certificates = {0};
    struct buffer key = {0};
    struct buffer authorities = {0};
    bool loaded = read_file(settings->tls_cert_file, &certificates, refusal) &&
                  read_file(settings->tls_key_file, &key, refusal) &&
                  read_file(settings->tls_client_ca_file, &authorities, refusal) &&
                  use_texts(tls,
                            (struct rpc_tls_options){.certificates = buffer_slice(&certificates),
                                                     .key = buffer_slice(&key),
                                                     .authorities = buffer_slice(&authorities),
                                                     .allows_tls_1_2 = true},
                            refusal);
    buffer_free(&certificates);
    key_file_forget(&key);
    buffer_free(&authorities);
    return loaded;
}

void client_tls_free(struct client_tls *tls)
{
    if (tls->grpc != NULL) {
        rpc_tls_destroy(tls->grpc);
    }
    if (tls->http != NULL) {
        rpc_tls_destroy(tls->http);
    }
    *tls = (struct client_tls){0};
}
