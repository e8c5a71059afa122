/* Listens in on the nodes' copies of the catalog. */
#include "tests/sim/checks/sources.h"

#include "groups/routing/directory.h"
#include "tests/sim/sim.h"

void sources_free(struct sources *sources)
{
    VECTOR_FOREACH (source, &sources->all) {
        VECTOR_FREE(&(*source)->states);
    }
    VECTOR_FREE(&sources->all);
    arena_free(&sources->arena);
}

const Flotilla__Disk__V1__CatalogSource *source_get_state(const struct known_source *source)
{
    return source->states.items[source->states.count - 1];
}

const struct known_source *sources_find(const struct sources *sources, bool is_keyspace,
                                        const char *name, struct slice identity)
{
    const struct known_source *found = NULL;
    VECTOR_FOREACH (place, &sources->all) {
        const struct known_source *source = *place;
        if (source->is_keyspace == is_keyspace && strcmp(source->name, name) == 0 &&
            slice_equal(identity, slice_from_field(source_get_state(source)->identity))) {
            found = source;
        }
    }
    return found;
}

bool source_is_deleted(const struct sim *sim, const struct known_source *source)
{
    VECTOR_FOREACH (group, &sim->census.groups) {
        const Flotilla__Disk__V1__CatalogGroup *record = group->record;
        if (record != NULL && !group->removed &&
            (source->is_keyspace ? record->keyspace_id : record->origin->id) == source->id) {
            return false;
        }
    }
    return true;
}

static struct known_source *get_source(struct sources *sources, bool is_keyspace, uint64_t id,
                                       const char *name)
{
    VECTOR_FOREACH (source, &sources->all) {
        if ((*source)->is_keyspace == is_keyspace && (*source)->id == id) {
            return *source;
        }
    }
    struct known_source *source = ARENA_NEW(&sources->arena, struct known_source);
    *source = (struct known_source){.number = sources->all.count,
                                    .is_keyspace = is_keyspace,
                                    .id = id,
                                    .name = arena_string(&sources->arena, name)};
    VECTOR_PUSH(&sources->all, source);
    return source;
}

static void hear_source(struct sim *sim, bool is_keyspace, uint64_t id, const char *name,
                        const Flotilla__Disk__V1__CatalogSource *state)
{
    struct arena *arena = &sim->sources.arena;
    struct known_source *source = get_source(&sim->sources, is_keyspace, id, name);
    if (source->states.count > 0 && state->revision >= source->states.count) {
        const Flotilla__Disk__V1__CatalogSource *last = source_get_state(source);
        SIM_REQUIRE(
            slice_equal(slice_from_field(state->identity), slice_from_field(last->identity)) &&
                state->seal >= last->seal,
            "%s has changed its identity, or lost its seal", name);
    }
    while (source->states.count <= state->revision) {
        VECTOR_PUSH(&source->states, NULL);
    }
    if (source->states.items[state->revision] == NULL) {
        source->states.items[state->revision] =
            message_unpack(state->base.descriptor, message_pack(&state->base, arena), arena);
    }
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap fixes these names. */
__typeof__(directory_apply) __real_directory_apply, __wrap_directory_apply;

void __wrap_directory_apply(struct directory *directory,
                            const Flotilla__Disk__V1__CatalogChange *change)
{
    struct sim *sim = sim_get_current();
    if (sim->history_may_fork) {
        __real_directory_apply(directory, change);
        return;
    }
    if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_KEYSPACE) {
        hear_source(sim, true, change->keyspace->id, change->keyspace->name,
                    change->keyspace->source);
    } else if (change->what_case == FLOTILLA__DISK__V1__CATALOG_CHANGE__WHAT_GROUP &&
               change->group->source != NULL) {
        hear_source(sim, false, change->group->origin->id, change->group->name,
                    change->group->source);
    }
    __real_directory_apply(directory, change);
}
/* NOLINTEND(bugprone-reserved-identifier) */
