/* The key in use is always in the data directory, with its certificate, even if it came from an
 * operator's files: those may change while the node is down, and peers know only the old key. */
#include "server/peers/identity.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "base/alloc.h"
#include "server/peers/certificate.h"
#include "server/peers/key_file.h"

#define KEY_FILE_NAME IDENTITY_FILE_PREFIX ".pem"
/* An operator asks for a new self-signed key by creating this file, empty. */
#define NEXT_KEY_FILE_NAME IDENTITY_FILE_PREFIX ".next"

struct key {
    struct buffer text; /* The key and its certificates. Empty for no key. */
    struct pin pin;
};

/* What the files say. */
struct holdings {
    struct secret secret;
    struct buffer authorities;
    struct key in_use;
    struct key next;
};

struct identity {
    struct identity_options options;
    char *key_path;
    char *next_key_path;
    struct rpc_tls *tls;
    /* Changing the holdings takes both locks, and reading them either. Loops take only the second,
     * which nobody holds while waiting for the disk. */
    pthread_mutex_t files_lock;
    pthread_mutex_t lock;
    struct holdings holdings;
};

static void free_holdings(struct holdings *holdings)
{
    buffer_free(&holdings->authorities);
    key_file_forget(&holdings->in_use.text);
    key_file_forget(&holdings->next.text);
}

static bool is_present(const char *path)
{
    return access(path, F_OK) == 0 || errno != ENOENT;
}

static bool have_same_text(const struct buffer *a, const struct buffer *b)
{
    return slice_equal(buffer_slice(a), buffer_slice(b));
}

static struct rpc_tls *make_tls(const struct key *key, struct slice authorities,
                                struct rpc_tls_error *error)
{
    return rpc_tls_create(&(struct rpc_tls_options){.certificates = buffer_slice(&key->text),
                                                    .key = buffer_slice(&key->text),
                                                    .authorities = authorities,
                                                    .needs_client_certificate = true},
                          error);
}

/* Sets the key's pin. `source` names its files. */
static bool check_key(const struct identity *identity, struct key *key, struct slice authorities,
                      const char *source, struct refusal *refusal)
{
    struct rpc_tls_error error;
    struct rpc_tls *tls = make_tls(key, authorities, &error);
    if (tls == NULL) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "%s: %s", source, error.message);
    }
    struct arena arena = {0};
    struct peer_facts facts = {0};
    const char *fault = certificate_read(rpc_tls_describe_own(tls, &arena), &facts);
    if (fault == NULL && !rpc_tls_verify_own(tls, &error)) {
        fault = error.message;
    }
    arena_free(&arena);
    rpc_tls_destroy(tls);
    key->pin = facts.pin;
    if (fault != NULL) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "%s: %s", source, fault);
    }
    return strcmp(facts.slot, identity->options.name) == 0 ||
           refuse(refusal, EXIT_CODE_CONFIGURATION,
                  "%s: the certificate is for the node %s, and this is %s", source, facts.slot,
                  identity->options.name);
}

static bool make_key(const struct identity *identity, struct key *key, struct refusal *refusal)
{
    certificate_make(identity->options.name, &key->text);
    return check_key(identity, key, SLICE_EMPTY, "a new key", refusal);
}

static bool write_key(const char *path, const struct key *key, struct refusal *refusal)
{
    return key_file_write(path, buffer_slice(&key->text), refusal);
}

static bool read_pki(const struct identity *identity, struct holdings *holdings,
                     struct refusal *refusal)
{
    const struct identity_options *options = &identity->options;
    if (options->ca_file != NULL) {
        if (!key_file_read(options->ca_file, &holdings->authorities, refusal)) {
            return false;
        }
        if (holdings->authorities.size == 0) {
            return refuse(refusal, EXIT_CODE_CONFIGURATION, "%s is empty", options->ca_file);
        }
    }
    struct key *key = &holdings->next;
    char *source =
        alloc_format("%s, %s%s%s", options->certificate_file, options->key_file,
                     options->ca_file ? ", " : "", options->ca_file ? options->ca_file : "");
    bool is_read = key_file_read(options->certificate_file, &key->text, refusal) &&
                   key_file_read(options->key_file, &key->text, refusal) &&
                   check_key(identity, key, buffer_slice(&holdings->authorities), source, refusal);
    free(source);
    return is_read;
}

static bool read_next_key(const struct identity *identity, struct key *key, struct refusal *refusal)
{
    const char *path = identity->next_key_path;
    if (!is_present(path)) {
        return true;
    }
    if (!key_file_read(path, &key->text, refusal)) {
        return false;
    }
    return key->text.size > 0 ? check_key(identity, key, SLICE_EMPTY, path, refusal)
                              : make_key(identity, key, refusal) && write_key(path, key, refusal);
}

/* Fills all but the key in use. */
static bool read_files(const struct identity *identity, struct holdings *holdings,
                       struct refusal *refusal)
{
    const struct identity_options *options = &identity->options;
    if (options->secret_file != NULL &&
        !secret_load(options->secret_file, &holdings->secret, refusal)) {
        return false;
    }
    return options->key_file != NULL ? read_pki(identity, holdings, refusal)
                                     : read_next_key(identity, &holdings->next, refusal);
}

static bool promote_next_key(const struct identity *identity, struct holdings *holdings,
                             struct refusal *refusal)
{
    if (!have_same_text(&holdings->next.text, &holdings->in_use.text) &&
        !write_key(identity->key_path, &holdings->next, refusal)) {
        return false;
    }
    key_file_forget(&holdings->in_use.text);
    holdings->in_use = holdings->next;
    holdings->next = (struct key){0};
    /* If it outlives a crash, it is found to be in use already. */
    (void)unlink(identity->next_key_path);
    return true;
}

/* A new certificate for the same key need not wait for the catalog. */
static bool promote_if_same_key(const struct identity *identity, struct holdings *holdings,
                                struct refusal *refusal)
{
    return holdings->next.text.size == 0 ||
           !pin_equal(&holdings->next.pin, &holdings->in_use.pin) ||
           promote_next_key(identity, holdings, refusal);
}

static void copy_key(const struct key *key, struct key *copy)
{
    buffer_assign(&copy->text, buffer_slice(&key->text));
    copy->pin = key->pin;
}

/* Swaps the holdings with the identity's. */
static bool install(struct identity *identity, struct holdings *holdings, struct refusal *refusal)
{
    struct holdings former = identity->holdings;
    if (!have_same_text(&former.in_use.text, &holdings->in_use.text) ||
        !have_same_text(&former.authorities, &holdings->authorities)) {
        struct rpc_tls_error error;
        struct rpc_tls *tls =
            make_tls(&holdings->in_use, buffer_slice(&holdings->authorities), &error);
        if (tls == NULL) {
            return refuse(refusal, EXIT_CODE_CONFIGURATION, "%s", error.message);
        }
        if (identity->tls == NULL) {
            identity->tls = tls;
        } else {
            rpc_tls_replace(identity->tls, tls);
        }
    }
    pthread_mutex_lock(&identity->lock);
    identity->holdings = *holdings;
    pthread_mutex_unlock(&identity->lock);
    *holdings = former;
    return true;
}

/* Only this node writes that file, so a fault in a key that peers know is the disk's. */
static bool blame_disk(const struct identity *identity, struct refusal *refusal)
{
    if (identity->options.key_is_known) {
        refusal->exit_code = EXIT_CODE_DAMAGED;
    }
    return false;
}

static bool find_key_in_use(const struct identity *identity, struct holdings *holdings,
                            struct refusal *refusal)
{
    const struct identity_options *options = &identity->options;
    const char *path = identity->key_path;
    struct key *key = &holdings->in_use;
    if (options->key_file != NULL && (!options->key_is_known || !is_present(path))) {
        return promote_next_key(identity, holdings, refusal);
    }
    if (is_present(path)) {
        return key_file_read(path, &key->text, refusal) &&
               (check_key(identity, key, SLICE_EMPTY, path, refusal) ||
                blame_disk(identity, refusal)) &&
               promote_if_same_key(identity, holdings, refusal);
    }
    if (options->key_is_known) {
        return refuse(refusal, EXIT_CODE_DAMAGED,
                      "%s is missing, and peers know this node by that key", path);
    }
    return make_key(identity, key, refusal) && write_key(path, key, refusal);
}

struct identity *identity_open(const struct identity_options *options, struct refusal *refusal)
{
    if ((options->certificate_file == NULL) != (options->key_file == NULL) ||
        (options->ca_file != NULL && options->key_file == NULL)) {
        refuse(refusal, EXIT_CODE_CONFIGURATION,
               "--peer-cert-file and --peer-key-file come together, and --peer-ca-file needs both");
        return NULL;
    }
    struct identity *identity = ALLOC(struct identity);
    identity->options = *options;
    identity->key_path = alloc_format("%s/" KEY_FILE_NAME, options->directory);
    identity->next_key_path = alloc_format("%s/" NEXT_KEY_FILE_NAME, options->directory);
    pthread_mutex_init(&identity->files_lock, NULL);
    pthread_mutex_init(&identity->lock, NULL);

    struct holdings holdings = {0};
    bool is_open = read_files(identity, &holdings, refusal) &&
                   find_key_in_use(identity, &holdings, refusal) &&
                   install(identity, &holdings, refusal);
    free_holdings(&holdings);
    if (!is_open) {
        identity_close(identity);
        return NULL;
    }
    return identity;
}

void identity_close(struct identity *identity)
{
    if (identity->tls != NULL) {
        rpc_tls_destroy(identity->tls);
    }
    free_holdings(&identity->holdings);
    pthread_mutex_destroy(&identity->files_lock);
    pthread_mutex_destroy(&identity->lock);
    free(identity->key_path);
    free(identity->next_key_path);
    free(identity);
}

bool identity_reload(struct identity *identity, struct refusal *refusal)
{
    struct holdings holdings = {0};
    pthread_mutex_lock(&identity->files_lock);
    copy_key(&identity->holdings.in_use, &holdings.in_use);
    bool is_loaded = read_files(identity, &holdings, refusal) &&
                     promote_if_same_key(identity, &holdings, refusal) &&
                     install(identity, &holdings, refusal);
    pthread_mutex_unlock(&identity->files_lock);
    free_holdings(&holdings);
    return is_loaded;
}

bool identity_use_next_key(struct identity *identity, const struct pin *pin,
                           struct refusal *refusal)
{
    pthread_mutex_lock(&identity->files_lock);
    const struct holdings *present = &identity->holdings;
    struct holdings holdings = {.secret = present->secret};
    buffer_assign(&holdings.authorities, buffer_slice(&present->authorities));
    copy_key(&present->next, &holdings.next);
    bool is_used = holdings.next.text.size > 0 && pin_equal(&holdings.next.pin, pin)
                       ? promote_next_key(identity, &holdings, refusal) &&
                             install(identity, &holdings, refusal)
                       : refuse(refusal, EXIT_CODE_TEMPORARY, "the files have changed again");
    pthread_mutex_unlock(&identity->files_lock);
    free_holdings(&holdings);
    return is_used;
}

struct pin identity_get_pin(struct identity *identity)
{
    pthread_mutex_lock(&identity->lock);
    struct pin pin = identity->holdings.in_use.pin;
    pthread_mutex_unlock(&identity->lock);
    return pin;
}

bool identity_find_next_pin(struct identity *identity, struct pin *pin)
{
    pthread_mutex_lock(&identity->lock);
    bool is_waiting = identity->holdings.next.text.size > 0;
    *pin = identity->holdings.next.pin;
    pthread_mutex_unlock(&identity->lock);
    return is_waiting;
}

struct secret identity_get_secret(struct identity *identity)
{
    pthread_mutex_lock(&identity->lock);
    struct secret secret = identity->holdings.secret;
    pthread_mutex_unlock(&identity->lock);
    return secret;
}

struct rpc_tls *identity_get_tls(struct identity *identity)
{
    return identity->tls;
}
