/* Holds a token against its group's ancestry, and against the breaks in its keyspace's history. */
#include "groups/routing/token_fate.h"

#include "groups/machines/catalog/catalog_breaks.h"

static bool was_kept(const Flotilla__Disk__V1__Recovery *recovery, struct position entry)
{
    if (entry.index > recovery->kept_index || entry.term > recovery->kept_term) {
        return false;
    }
    for (size_t i = 0; i < recovery->n_term_starts; i++) {
        if (recovery->term_starts[i]->index <= entry.index) {
            return recovery->term_starts[i]->term == entry.term;
        }
    }
    return entry.index <= recovery->committed_index;
}

enum token_fate token_find_fate(const struct token *token, const struct directory_group *group)
{
    if (lineage_equal(token->lineage, group->lineage)) {
        return TOKEN_KEPT;
    }
    bool is_kept = true;
    for (size_t i = 0; i < group->known_recovery_count; i++) {
        const Flotilla__Disk__V1__Recovery *recovery = group->recoveries[i];
        const Flotilla__Disk__V1__Lineage *before = recovery->predecessor;
        is_kept = is_kept && was_kept(recovery, token->position);
        if (lineage_equal(token->lineage, (struct lineage){before->cluster_id, before->epoch})) {
            return is_kept ? TOKEN_KEPT : TOKEN_LOST;
        }
    }
    return TOKEN_FOREIGN;
}

bool token_is_kept_in_range(const struct token *token, const struct directory *directory,
                            const struct directory_keyspace *keyspace, struct key_span range)
{
    struct key_span written = {token->range_start, token->range_end};
    range = key_span_intersect(range, written);
    if (token->keyspace_id != keyspace->id || key_span_is_empty(range)) {
        return true;
    }
    const struct directory_group *group = directory_get_group(directory, token->group_id);
    /* A rival recovery's revisions say nothing of this one's breaks. */
    if (group != NULL && token_find_fate(token, group) == TOKEN_FOREIGN) {
        return false;
    }
    bool is_touched = false;
    for (size_t i = 0; i < keyspace->source->n_breaks; i++) {
        const Flotilla__Disk__V1__HistoryBreak *broken = keyspace->source->breaks[i];
        if (token->revision < broken->revision &&
            !key_span_is_empty(key_span_intersect(range, catalog_get_break_range(broken)))) {
            if (broken->gap ||
                (broken->former_group_id != 0 && broken->former_group_id != token->group_id)) {
                return false;
            }
            is_touched = true;
        }
    }
    return !is_touched || (group != NULL && token_find_fate(token, group) == TOKEN_KEPT);
}
