/* Judges each answer as it arrives. */
#include "tests/sim/checks/history.h"

#include <inttypes.h>

static struct write *get_write(const struct history *history, uint64_t id)
{
    SIM_REQUIRE(id >= 1 && id <= history->writes.count, "a value was read that nobody wrote");
    return &history->writes.items[id - 1];
}

uint64_t history_begin_write(struct history *history, struct object *object)
{
    VECTOR_PUSH(&history->writes, (struct write){.object = object, .floor = object->floor});
    return history->writes.count;
}

struct slice history_make_value(uint64_t write_id, struct arena *arena)
{
    size_t size = sizeof write_id + (write_id % 7 == 0 ? 700 : write_id % 23);
    uint8_t *bytes = memset(arena_bytes(arena, size), (int)(write_id % 251), size);
    memcpy(bytes, &write_id, sizeof write_id);
    return slice_make(bytes, size);
}

static void place(struct history *history, uint64_t id, uint64_t position)
{
    struct write *write = get_write(history, id);
    struct object *object = write->object;
    SIM_REQUIRE(write->outcome != WRITE_REFUSED, "%s: refused write %" PRIu64 " appeared",
                object->name, id);
    SIM_REQUIRE(write->position == 0 || write->position == position,
                "%s: write %" PRIu64 " took effect twice, at %" PRIu64 " and %" PRIu64,
                object->name, id, write->position, position);
    SIM_REQUIRE(position > write->floor && position <= history->writes.count,
                "%s: write %" PRIu64 " is at %" PRIu64 ", but %" PRIu64 " was seen before it began",
                object->name, id, position, write->floor);
    while (object->writes.count < position) {
        VECTOR_PUSH(&object->writes, 0);
    }
    uint64_t *holder = &object->writes.items[position - 1];
    SIM_REQUIRE(*holder == 0 || *holder == id,
                "%s: write %" PRIu64 " at %" PRIu64 " was lost; write %" PRIu64 " is there now",
                object->name, *holder, position, id);
    if (write->outcome == WRITE_UNKNOWN && write->position == 0) {
        SIM_REACH(history->sim, UNKNOWN_TOOK_EFFECT);
    }
    *holder = id;
    write->position = position;
    object->floor = MAX(object->floor, position);
}

void history_acknowledge(struct history *history, uint64_t write_id, uint64_t position)
{
    get_write(history, write_id)->outcome = WRITE_ACKNOWLEDGED;
    place(history, write_id, position);
}

void history_refuse(struct history *history, uint64_t write_id)
{
    struct write *write = get_write(history, write_id);
    SIM_REQUIRE(write->position == 0, "%s: write %" PRIu64 " was refused, but had appeared",
                write->object->name, write_id);
    write->outcome = WRITE_REFUSED;
}

void history_leave_unknown(struct history *history, uint64_t write_id)
{
    get_write(history, write_id)->outcome = WRITE_UNKNOWN;
}

void history_see(struct history *history, struct object *object, uint64_t position,
                 struct slice value)
{
    uint64_t id = 0;
    slice_copy_to(slice_make(value.data, MIN(value.size, sizeof id)), &id);
    struct arena arena = {0};
    SIM_REQUIRE(get_write(history, id)->object == object &&
                    slice_equal(value, history_make_value(id, &arena)),
                "%s holds a value that was not written to it", object->name);
    arena_free(&arena);
    place(history, id, position);
}

void history_see_latest(struct object *object, uint64_t position, uint64_t floor)
{
    SIM_REQUIRE(position >= floor,
                "%s: a read ended at %" PRIu64 ", but %" PRIu64 " was seen before it began",
                object->name, position, floor);
    object->floor = MAX(object->floor, position);
}

void history_check_gaps(const struct history *history, const struct object *object)
{
    uint64_t explained = 0;
    VECTOR_FOREACH (write, &history->writes) {
        explained +=
            write->object == object && (write->position != 0 || write->outcome == WRITE_UNKNOWN);
    }
    SIM_REQUIRE(object->floor <= explained,
                "%s reached %" PRIu64 ", but only %" PRIu64 " writes can have taken effect",
                object->name, object->floor, explained);
}
