/* Compares and copies what a node says of itself, and finds applicants. */
#include "groups/machines/catalog/catalog.h"

#include "base/message.h"

static bool are_abilities_equal(const Flotilla__Disk__V1__Abilities *a,
                                const Flotilla__Disk__V1__Abilities *b)
{
    return strcmp(a->release, b->release) == 0 && a->protocol_version == b->protocol_version &&
           a->payload_version == b->payload_version &&
           a->max_snapshot_bytes == b->max_snapshot_bytes &&
           a->etcd_port_offset == b->etcd_port_offset;
}

bool catalog_are_node_details_equal(const Flotilla__Disk__V1__CatalogNode *a,
                                    const Flotilla__Disk__V1__CatalogNode *b)
{
    bool equal = strcmp(a->zone, b->zone) == 0 && strcmp(a->peer_address, b->peer_address) == 0 &&
                 strcmp(a->client_address, b->client_address) == 0 &&
                 are_abilities_equal(a->abilities, b->abilities) && a->n_pins == b->n_pins;
    for (size_t i = 0; equal && i < a->n_pins; i++) {
        equal = slice_equal(slice_from_field(a->pins[i]), slice_from_field(b->pins[i]));
    }
    return equal;
}

void catalog_copy_node_details(Flotilla__Disk__V1__CatalogNode *node,
                               const Flotilla__Disk__V1__CatalogNode *from, struct arena *arena)
{
    node->zone = arena_string(arena, from->zone);
    node->peer_address = arena_string(arena, from->peer_address);
    node->client_address = arena_string(arena, from->client_address);
    node->pins = ARENA_ARRAY(arena, ProtobufCBinaryData, from->n_pins);
    node->n_pins = from->n_pins;
    for (size_t i = 0; i < from->n_pins; i++) {
        node->pins[i] = slice_to_field(arena_copy(arena, slice_from_field(from->pins[i])));
    }
    node->abilities = message_create(&flotilla__disk__v1__abilities__descriptor, arena);
    node->abilities->release = arena_string(arena, from->abilities->release);
    node->abilities->protocol_version = from->abilities->protocol_version;
    node->abilities->payload_version = from->abilities->payload_version;
    node->abilities->max_snapshot_bytes = from->abilities->max_snapshot_bytes;
    node->abilities->etcd_port_offset = from->abilities->etcd_port_offset;
}

bool catalog_has_pin(const Flotilla__Disk__V1__CatalogNode *node, struct slice pin)
{
    for (size_t i = 0; i < node->n_pins; i++) {
        if (slice_equal(slice_from_field(node->pins[i]), pin)) {
            return true;
        }
    }
    return false;
}

Flotilla__Disk__V1__CatalogApplicant *
catalog_find_applicant(const Flotilla__Disk__V1__CatalogApplicants *list, const char *name,
                       struct slice pin)
{
    for (size_t i = 0; i < list->n_applicants; i++) {
        Flotilla__Disk__V1__CatalogApplicant *applicant = list->applicants[i];
        if (strcmp(applicant->name, name) == 0 &&
            slice_equal(slice_from_field(applicant->pin), pin)) {
            return applicant;
        }
    }
    return NULL;
}
