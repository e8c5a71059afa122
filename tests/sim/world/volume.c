/* Makes and frees the stores of one data directory. */
#include "tests/sim/world/volume.h"

#include "base/alloc.h"
#include "base/message.h"
#include "tests/support/memory_engine.h"

static Flotilla__Disk__V1__CatalogNode *make_applicant(struct rng *rng, const char *name,
                                                       struct arena *arena)
{
    Flotilla__Disk__V1__CatalogNode *node =
        message_create(&flotilla__disk__v1__catalog_node__descriptor, arena);
    node->name = arena_string(arena, name);
    node->peer_address = "peer:1";
    node->client_address = "client:1";
    node->incarnation = rng_next(rng);
    uint64_t pin[CATALOG_PIN_BYTES / sizeof(uint64_t)] = {node->incarnation};
    node->n_pins = 1;
    node->pins = ARENA_NEW(arena, ProtobufCBinaryData);
    node->pins[0] = slice_to_field(arena_copy(arena, slice_make(pin, sizeof pin)));
    node->abilities = message_create(&flotilla__disk__v1__abilities__descriptor, arena);
    node->abilities->release = "0.0.0";
    node->abilities->protocol_version = 1;
    return node;
}

struct volume *volume_create(struct rng *rng, const char *node_name)
{
    struct volume *volume = ALLOC(struct volume);
    volume->log_engine = memory_engine_create(MEMORY_ENGINE_LOG);
    volume->state_engine = memory_engine_create(MEMORY_ENGINE_STATE);
    volume->spools = memory_spools_create();
    volume->applicant = make_applicant(rng, node_name, &volume->arena);
    return volume;
}

void volume_destroy(struct volume *volume)
{
    if (volume == NULL) {
        return;
    }
    if (volume->log_store != NULL) {
        log_store_close(volume->log_store);
    }
    volume->log_engine->ops->close(volume->log_engine);
    volume->state_engine->ops->close(volume->state_engine);
    volume->spools->ops->close(volume->spools);
    arena_free(&volume->arena);
    free(volume);
}

void volume_stamp(struct volume *volume, const Flotilla__Disk__V1__Admission *admission)
{
    volume->admission = message_unpack(
        admission->base.descriptor, message_pack(&admission->base, &volume->arena), &volume->arena);
}
