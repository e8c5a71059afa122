/* Works out the addresses at which others reach this node. */
#include "server/self_description.h"

#include <unistd.h>

#include "base/message.h"
#include "server/version.h"

static struct rpc_address apply_advertise(const struct settings *settings,
                                          struct rpc_address listener)
{
    if (settings->advertise != NULL) {
        /* The text was checked with the settings. */
        address_parse_host(settings->advertise, &listener, &(struct refusal){0});
    }
    return listener;
}

static const char *describe_peer_listener(const struct settings *settings, struct arena *arena)
{
    struct rpc_address listener = apply_advertise(settings, settings->peer_address);
    return address_format(&listener, arena);
}

void self_note_listing(const struct settings *settings, struct stamp *stamp)
{
    const struct founder_list *list = &settings->founder_list;
    size_t index = founder_list_find(list, settings->name);
    stamp->listed_address[0] = stamp->listed_listener[0] = '\0';
    if (settings->founders != NULL && index < list->count) {
        struct arena arena = {0};
        memcpy(stamp->list_digest, list->digest, STAMP_DIGEST_BYTES);
        (void)snprintf(stamp->listed_address, sizeof stamp->listed_address, "%s",
                       list->founders[index].address);
        (void)snprintf(stamp->listed_listener, sizeof stamp->listed_listener, "%s",
                       describe_peer_listener(settings, &arena));
        arena_free(&arena);
    }
}

/* At --advertise, or the listener's own host, or the listed one, or the machine's name. */
static const char *derive_address(const struct settings *settings, const struct stamp *stamp,
                                  struct rpc_address listener, struct arena *arena)
{
    struct rpc_address address = apply_advertise(settings, listener);
    if (address_is_wildcard(&address) && !rpc_address_parse(stamp->listed_address, &address)) {
        gethostname(address.host, sizeof address.host - 1);
    }
    address.port = listener.port;
    return address_format(&address, arena);
}

static const char *derive_peer_address(const struct settings *settings, const struct stamp *stamp,
                                       struct arena *arena)
{
    return strcmp(stamp->listed_listener, describe_peer_listener(settings, arena)) == 0
               ? arena_string(arena, stamp->listed_address)
               : derive_address(settings, stamp, settings->peer_address, arena);
}

Flotilla__Disk__V1__CatalogNode *self_describe(const struct settings *settings,
                                               const struct stamp *stamp, const struct pin *pin,
                                               struct arena *arena)
{
    Flotilla__Disk__V1__CatalogNode *self =
        message_create(&flotilla__disk__v1__catalog_node__descriptor, arena);
    self->name = arena_string(arena, settings->name);
    self->incarnation = stamp->incarnation;
    self->zone = arena_string(arena, settings->zone);
    self->peer_address = (char *)derive_peer_address(settings, stamp, arena);
    self->client_address = (char *)derive_address(settings, stamp, settings->client_address, arena);
    self->n_pins = 1;
    self->pins = ARENA_NEW(arena, ProtobufCBinaryData);
    self->pins[0] = slice_to_field(arena_copy(arena, pin_slice(pin)));
    self->abilities = message_create(&flotilla__disk__v1__abilities__descriptor, arena);
    self->abilities->release = FLOTILLA_VERSION;
    self->abilities->protocol_version = build_versions.protocol;
    self->abilities->payload_version = build_versions.payload;
    self->abilities->max_snapshot_bytes = settings->max_snapshot_bytes;
    self->abilities->etcd_port_offset = (uint32_t)settings->etcd_port_offset;
    return self;
}
