/* Turns a presentation into a login, which the router judges. An authorization takes precedence
 * over a certificate, even if it is wrong. */
#include "server/access/authenticator.h"

#include <openssl/evp.h>
#include <strings.h>

#include "base/alloc.h"
#include "server/access/rescue.h"
#include "server/runtime/driver.h"

struct authenticator {
    struct driver *driver;
    struct authenticator_options options;
};

struct authenticator *authenticator_create(struct driver *driver,
                                           const struct authenticator_options *options)
{
    struct authenticator *authenticator = ALLOC(struct authenticator);
    *authenticator = (struct authenticator){driver, *options};
    return authenticator;
}

void authenticator_destroy(struct authenticator *authenticator)
{
    free(authenticator);
}

/* What follows the scheme, or nothing if it has another. */
static struct slice find_parameter(struct slice authorization, const char *scheme)
{
    size_t size = strlen(scheme);
    if (authorization.size <= size || authorization.data[size] != ' ' ||
        strncasecmp((const char *)authorization.data, scheme, size) != 0) {
        return SLICE_EMPTY;
    }
    while (size < authorization.size && authorization.data[size] == ' ') {
        size++;
    }
    return slice_skip(authorization, size);
}

bool authenticator_has_unproven_password(const struct presentation *presented)
{
    return find_parameter(presented->authorization, "Basic").size > 0 &&
           (presented->memo == NULL || *presented->memo == 0);
}

static void read_password(struct slice encoded, struct login *login, struct arena *arena)
{
    if (encoded.size == 0 || encoded.size % 4 != 0) {
        return;
    }
    char *text = arena_bytes(arena, encoded.size);
    int size = EVP_DecodeBlock((uint8_t *)text, encoded.data, (int)encoded.size);
    size -= (encoded.data[encoded.size - 1] == '=') + (encoded.data[encoded.size - 2] == '=');
    char *colon = size > 0 ? memchr(text, ':', (size_t)size) : NULL;
    if (colon != NULL && memchr(text, '\0', (size_t)size) == NULL) {
        *colon = '\0';
        login->user = text;
        login->password = slice_make(colon + 1, (size_t)(text + size - colon - 1));
    }
}

static void read_certificate(const struct rpc_certificate *certificate, struct login *login,
                             struct arena *arena)
{
    login->certificate_names = ARENA_ARRAY(arena, const char *, certificate->uri_count + 1);
    for (size_t i = 0; i < certificate->uri_count; i++) {
        login->certificate_names[login->certificate_name_count++] = certificate->uris[i];
    }
    login->certificate_names[login->certificate_name_count++] = certificate->common_name;
}

const struct login *authenticator_read_login(const struct presentation *presented,
                                             struct arena *arena)
{
    const struct rpc_certificate *certificate =
        presented->tls_peer != NULL ? presented->tls_peer->certificate : NULL;
    if (presented->authorization.size == 0 && certificate == NULL) {
        return NULL;
    }
    struct login *login = ARENA_NEW(arena, struct login);
    login->remote_host = presented->remote_host;
    login->proven_id = presented->memo;
    if (presented->authorization.size > 0) {
        login->token = find_parameter(presented->authorization, "Bearer");
        read_password(find_parameter(presented->authorization, "Basic"), login, arena);
    } else {
        read_certificate(certificate, login, arena);
    }
    return login;
}

void authenticator_start_call(struct authenticator *authenticator,
                              const struct presentation *presented, struct route_call *call)
{
    /* A revocation that was answered before this call was sent may still be in the mail. */
    driver_read_frames(authenticator->driver);
    call->needs_authentication = authenticator->options.needs_authentication;
    call->login = authenticator_read_login(presented, call->arena);
    if (call->login != NULL && rescue_accepts(authenticator->options.rescue, call->login->token)) {
        call->login = NULL;
        call->caller.kind = CALLER_RESCUER;
    }
    router_start_call(call);
    driver_request_turn(authenticator->driver);
}
