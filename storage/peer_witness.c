/* Marks behind one lock. A stored mark is u64 token | u64 number: a peer's record is one, and the
 * record of starts is one for each, oldest first, with the number of its first write. */
#include "storage/peer_witness.h"

#include <pthread.h>

#include "base/containers.h"
#include "base/macros.h"
#include "base/reader.h"
#include "base/vector.h"

/* A peer that has missed this many starts is taken to know nothing. */
enum { MAX_BOOTS = 256 };

struct acquaintance {
    uint64_t node_id;
    struct log_mark mark;
    uint64_t checked_number;
    bool is_awaited;
    bool is_unsaved;
    UT_hash_handle hh;
};

struct peer_witness {
    pthread_mutex_t lock;
    VECTOR(struct log_mark) boots;
    struct log_mark told;
    uint64_t synced_number;
    struct acquaintance *peers;
    size_t awaited_count;
    bool has_unsaved;
};

struct peer_witness *peer_witness_create(void)
{
    struct peer_witness *witness = ALLOC(struct peer_witness);
    pthread_mutex_init(&witness->lock, NULL);
    return witness;
}

void peer_witness_destroy(struct peer_witness *witness)
{
    struct acquaintance *peer = witness->peers;
    HASH_CLEAR(hh, witness->peers);
    while (peer != NULL) {
        struct acquaintance *next = peer->hh.next;
        free(peer);
        peer = next;
    }
    VECTOR_FREE(&witness->boots);
    pthread_mutex_destroy(&witness->lock);
    free(witness);
}

static struct acquaintance *find_peer(const struct peer_witness *witness, uint64_t node_id)
{
    struct acquaintance *peer = NULL;
    HASH_FIND_U64(witness->peers, &node_id, peer);
    return peer;
}

static struct acquaintance *find_or_add_peer(struct peer_witness *witness, uint64_t node_id)
{
    struct acquaintance *peer = find_peer(witness, node_id);
    if (peer == NULL) {
        peer = ALLOC(struct acquaintance);
        peer->node_id = node_id;
        HASH_ADD_U64(witness->peers, node_id, peer);
    }
    return peer;
}

/* ---- Telling and hearing ---- */

struct peer_word peer_witness_make_word(struct peer_witness *witness, uint64_t to_node_id)
{
    pthread_mutex_lock(&witness->lock);
    struct peer_word word = {.of_sender = witness->told};
    const struct acquaintance *peer = find_peer(witness, to_node_id);
    if (peer != NULL) {
        word.of_receiver = peer->mark;
        word.checked_number = peer->checked_number;
    }
    pthread_mutex_unlock(&witness->lock);
    return word;
}

static bool holds(const struct peer_witness *witness, struct log_mark mark)
{
    uint64_t end_number = witness->synced_number + 1;
    for (size_t i = witness->boots.count; i-- > 0;) {
        if (witness->boots.items[i].boot_token == mark.boot_token) {
            return mark.number < end_number;
        }
        end_number = witness->boots.items[i].number;
    }
    return mark.number < witness->boots.items[0].number;
}

static void stop_awaiting(struct peer_witness *witness, struct acquaintance *peer)
{
    witness->awaited_count -= peer->is_awaited;
    peer->is_awaited = false;
}

static void remember(struct peer_witness *witness, struct acquaintance *peer, struct log_mark mark)
{
    peer->mark = mark;
    peer->is_unsaved = witness->has_unsaved = true;
}

static void take_word(struct peer_witness *witness, struct acquaintance *peer,
                      const struct peer_word *word)
{
    stop_awaiting(witness, peer);
    peer->checked_number = MAX(peer->checked_number, word->of_receiver.number);
    bool follows = word->of_sender.boot_token == peer->mark.boot_token ||
                   word->checked_number >= peer->mark.number;
    if (follows && word->of_sender.number > peer->mark.number) {
        remember(witness, peer, word->of_sender);
    }
}

bool peer_witness_hear(struct peer_witness *witness, uint64_t from_node_id,
                       const struct peer_word *word)
{
    pthread_mutex_lock(&witness->lock);
    bool takes_part = witness->told.boot_token != 0;
    bool is_whole = !takes_part || holds(witness, word->of_receiver);
    if (takes_part && is_whole) {
        take_word(witness, find_or_add_peer(witness, from_node_id), word);
    }
    pthread_mutex_unlock(&witness->lock);
    return is_whole;
}

bool peer_witness_has_heard_all(struct peer_witness *witness)
{
    pthread_mutex_lock(&witness->lock);
    bool has_heard = witness->awaited_count == 0 || witness->told.boot_token == 0;
    pthread_mutex_unlock(&witness->lock);
    return has_heard;
}

void peer_witness_forget(struct peer_witness *witness, uint64_t node_id)
{
    pthread_mutex_lock(&witness->lock);
    struct acquaintance *peer = find_peer(witness, node_id);
    if (peer != NULL) {
        stop_awaiting(witness, peer);
        remember(witness, peer, (struct log_mark){0});
    }
    pthread_mutex_unlock(&witness->lock);
}

uint64_t peer_witness_find_unsaved(struct peer_witness *witness)
{
    pthread_mutex_lock(&witness->lock);
    uint64_t number = witness->has_unsaved ? witness->synced_number : 0;
    pthread_mutex_unlock(&witness->lock);
    return number;
}

/* ---- Records ---- */

static void append_mark(struct buffer *record, struct log_mark mark)
{
    buffer_append_u64(record, mark.boot_token);
    buffer_append_u64(record, mark.number);
}

static struct log_mark take_mark(struct reader *reader)
{
    uint64_t boot_token = reader_take_u64(reader);
    return (struct log_mark){boot_token, reader_take_u64(reader)};
}

bool peer_witness_restore_boots(struct peer_witness *witness, struct slice record)
{
    struct reader reader = reader_make(record);
    for (size_t i = 0; i < MIN(record.size / sizeof(struct log_mark), MAX_BOOTS); i++) {
        VECTOR_PUSH(&witness->boots, take_mark(&reader));
    }
    return reader_is_done(&reader);
}

bool peer_witness_restore_peer(struct peer_witness *witness, uint64_t node_id, struct slice record)
{
    struct reader reader = reader_make(record);
    struct acquaintance *peer = find_or_add_peer(witness, node_id);
    peer->mark = take_mark(&reader);
    peer->is_awaited = true;
    witness->awaited_count++;
    return reader_is_done(&reader);
}

void peer_witness_begin_boot(struct peer_witness *witness, struct log_mark first,
                             struct buffer *record)
{
    if (witness->boots.count == MAX_BOOTS) {
        witness->boots.count--;
        memmove(witness->boots.items, witness->boots.items + 1,
                witness->boots.count * sizeof first);
    }
    VECTOR_PUSH(&witness->boots, first);
    VECTOR_FOREACH (boot, &witness->boots) {
        append_mark(record, *boot);
    }
    witness->told = first;
}

void peer_witness_save(struct peer_witness *witness, peer_witness_saver *save, void *context)
{
    struct buffer record = {0};
    pthread_mutex_lock(&witness->lock);
    struct acquaintance *peer = NULL;
    struct acquaintance *next = NULL;
    HASH_ITER (hh, witness->peers, peer, next) {
        if (!peer->is_unsaved) {
            continue;
        }
        peer->is_unsaved = false;
        buffer_clear(&record);
        if (peer->mark.number != 0) {
            append_mark(&record, peer->mark);
        }
        save(context, peer->node_id, buffer_slice(&record));
    }
    witness->has_unsaved = false;
    pthread_mutex_unlock(&witness->lock);
    buffer_free(&record);
}

void peer_witness_report_synced(struct peer_witness *witness, uint64_t number, bool is_told)
{
    pthread_mutex_lock(&witness->lock);
    witness->synced_number = number;
    if (is_told && witness->told.boot_token != 0) {
        witness->told.number = number;
    }
    pthread_mutex_unlock(&witness->lock);
}
