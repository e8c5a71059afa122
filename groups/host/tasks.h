/* The serving side of a request: one attempt, waiting at a replica for Raft and then the machine.
 */
#pragma once

#include "base/containers.h"
#include "groups/host/outbox.h"
#include "groups/host/timers.h"
#include "groups/machines/machine.h"
#include "groups/raft/raft.h"

struct replica;

/* Where the reply goes. */
struct asker {
    struct sender sender;
    uint32_t loop;
    uint64_t attempt;
};

/* What a control waits for. */
struct control {
    enum {
        CONTROL_TRANSFER,
        CONTROL_CAMPAIGN,
        CONTROL_INSPECT,
        CONTROL_AWAIT_CHANGE,
        CONTROL_FLUSH,
        CONTROL_TRIM
    } kind;
    uint64_t due_ms; /* When the asker stops waiting. */
    uint64_t to_node_id;
    uint64_t from_term;
    uint64_t from_leader_node_id;
    uint64_t hash_index;
    uint64_t chain_index;
    uint64_t flush_index;
    bool with_events;
};

/* What a write's entry is to be, but for its body. */
struct task_write {
    enum raft_entry_kind kind;
    uint32_t payload_version;
    uint32_t payload_crc;
    bool adds_data;
    bool needs_sync;
};

TAILQ_HEAD(task_list, task);

struct task {
    struct replica *replica;
    struct asker asker;
    /* The list that it waits in, with its timer running; NULL while a job has it. */
    struct task_list *list;
    TAILQ_ENTRY(task) link;
    struct timer timer;

    struct position entry; /* A write's own entry, or the one that a read must come after. */
    uint64_t read_number;  /* While a read waits for Raft to confirm it. */
    uint64_t read_index;   /* Afterwards. */
    uint64_t clock_ms;     /* The group's clock when a read goes to the worker. */
    bool is_small;         /* Counted by proposals_begin_small(). */
    struct task_write write;
    struct control control;
    struct machine_result result;
    size_t query_size;
    uint8_t query[];
};

static inline size_t task_get_bytes(const struct task *task)
{
    return sizeof *task + task->query_size;
}

/* After a large entry: see proposals.h. It is over at the first of these, if no lull comes. */
struct pause {
    uint64_t end_ms;
    uint64_t end_small_count;
};

struct tasks {
    struct task_list held;       /* Writes that wait for their turn: see proposals.h. */
    struct task_list writes;     /* By term, then index. */
    struct task_list confirming; /* By read number. */
    struct task_list catching_up;
    struct task_list following; /* Until an entry after `read_index`, or the end of their hold. */
    struct task_list controls;
    struct task_list orders; /* Of a recovery, until they are synced. */
    size_t held_bytes;
    struct pause pause;
    uint64_t lease_read_count;
};

void tasks_init(struct tasks *tasks);

/* Serves or refuses the attempt. `group` is NULL if this loop knows none such. */
void tasks_serve(struct host *host, const struct group *group, struct sender sender,
                 const Flotilla__Peer__V1__Request *request);

/* Takes the write that waits for this committed entry, if any, and refuses those that it shows can
 * never commit. */
struct task *tasks_claim_write(struct replica *replica, const struct raft_entry *entry);

/* Gives the worker each read that the output, whose entries it already has, lets through. */
void tasks_release_reads(struct replica *replica, const struct raft_output *output);

/* The replica is stopping: answers all that wait in its lists. */
void tasks_end_all(struct replica *replica);

/* Puts a task that is in no list at the end of one. Unanswered by due_ms, it meets its timer. */
void task_wait(struct task *task, struct task_list *list, uint64_t due_ms);
void task_stop_waiting(struct task *task);

/* Replies with the task's result, and frees it. */
void task_answer(struct task *task);
void task_refuse(struct task *task, enum reason reason, const char *why);
void task_free(struct task *task);
