/* What the runs must reach for their checks to mean something. */
#pragma once

#define SITUATIONS(X)                                                                            \
    X(SUFFIX_OVERWRITTEN, "an uncommitted suffix overwritten")                                   \
    X(OLD_TERM_COMMITTED, "an earlier term's entry committed by a later leader")                 \
    X(TWO_LEADERS, "a leader elected while a deposed one still led")                             \
    X(COMMIT_WITHOUT_LEADER_DISK, "a commit before the leader's own write was durable")          \
    X(RESTART_WITH_VOTE, "a restart in the term of a vote")                                      \
    X(ENTRIES_FETCHED, "old entries read back from the log")                                     \
    X(REPLICA_CONDEMNED, "a damaged replica condemned by a scrub")                               \
    X(LOG_TRIMMED, "a log trimmed")                                                              \
    X(RESTART_ON_TRIMMED_LOG, "a restart on a trimmed log")                                      \
    X(COMMIT_FROM_MEMORY, "a commit that no majority had synced")                                \
    X(APPLIED_ENTRY_LOST, "a crash that lost an entry which the node had applied")               \
    X(REINSTATED, "a suspended replica reinstated")                                              \
    X(FENCED, "a group fenced by the crashes of a majority")                                     \
    X(LOSS_FENCED, "a committed entry lost by all, and its group fenced")                        \
    X(CRASH_LOST_WRITE, "a crash between write and sync that lost the write")                    \
    X(CRASH_KEPT_WRITE, "a crash between write and sync that kept the write")                    \
    X(CRASH_LOST_STATE, "a crash that lost unflushed state")                                     \
    X(RESTART_WITH_TOMBSTONE, "a restart in the middle of removing a replica")                   \
    X(LOOPS_CHANGED, "a restart with another number of loops")                                   \
    X(LEADERSHIP_HANDED_OVER, "leadership handed over by a stopping node")                       \
    X(WENT_QUIET, "a group gone quiet")                                                          \
    X(QUIET_WITH_NODE_DOWN, "a group gone quiet while a member was down")                        \
    X(WOKEN_BY_DEAD_LEADER, "a quiet group woken by a dead leader")                              \
    X(STUCK_LEADER_STEPPED_DOWN, "a leader with a stuck disk stepped down")                      \
    X(FOLLOWER_READ, "a read confirmed for a follower")                                          \
    X(FRAME_TO_LATER_BOOT, "a frame delivered after its receiver restarted")                     \
    X(UNKNOWN_TOOK_EFFECT, "a write with an unknown outcome that took effect")                   \
    X(RETRY_FOUND_FIRST, "a retry by request id after the first attempt had taken effect")       \
    X(WRITE_REFUSED, "a write refused as certainly not appended")                                \
    X(WRITE_OVERLOADED, "a write refused for overload")                                          \
    X(CONDITION_FAILED, "a compare or an expected offset that did not hold")                     \
    X(WRITER_FENCED, "a writer fenced by a later claim")                                         \
    X(STREAM_GATHERED, "a stream's proposals to several groups gathered")                        \
    X(READ_WAS_STALE, "a stale read that was behind")                                            \
    X(LEASE_RENEWED, "a key kept past its first deadline by renewals")                           \
    X(KEY_EXPIRED, "a key expired")                                                              \
    X(RECORDS_TRIMMED, "a read of trimmed records")                                              \
    X(LEADERSHIP_MOVED_BY_ADMIN, "leadership moved by a transfer or a forced election")          \
    X(EVIDENCE_LACKING, "a safety report with too little evidence")                              \
    X(GROUP_REMOVED, "a group removed")                                                          \
    X(SNAPSHOT_INSTALLED, "a snapshot installed")                                                \
    X(SNAPSHOT_WITH_RECORDS, "a snapshot with a log group's records")                            \
    X(SNAPSHOT_OF_CATALOG, "a snapshot of the catalog")                                          \
    X(SNAPSHOT_OVER_TAIL, "a snapshot over an uncommitted tail")                                 \
    X(VOTER_ADDED, "a learner promoted")                                                         \
    X(VOTER_REMOVED, "a voter demoted or removed")                                               \
    X(CATALOG_VOTERS_CHANGED, "the catalog's voters changed")                                    \
    X(CONFIG_OVERWRITTEN, "a change of configuration overwritten")                               \
    X(RESTART_WITH_OPEN_CHANGE, "a restart with a change that was not committed")                \
    X(REPLICA_REMOVED, "a removed replica deleted")                                              \
    X(REPLICA_ADDED_AGAIN, "a replica made where an earlier one had been")                       \
    X(NODE_JOINED, "a node joined")                                                              \
    X(NODE_INTRODUCED, "a node introduced to one that had not heard of it")                      \
    X(NODE_REMOVED, "a node removed")                                                            \
    X(NODE_DENIED, "a node denied")                                                              \
    X(WIPED_NODE_REJOINED, "a wiped node back under a new id")                                   \
    X(OLD_BUILD_REFUSED, "a joiner refused for its version")                                     \
    X(ENTRY_OF_RAISED_VERSION, "an entry of a raised version")                                   \
    X(TIMING_CHANGED, "a group's timing changed")                                                \
    X(LEASE_READ, "a read under a lease")                                                        \
    X(QUOTA_ALARM_RAISED, "a group's alarm raised")                                              \
    X(WRITE_DURING_DISK_ALARM, "a write that adds no data taken during a disk's alarm")          \
    X(SNAPSHOT_RESUMED, "a snapshot resumed")                                                    \
    X(SNAPSHOT_ABANDONED, "a snapshot given up")                                                 \
    X(SNAPSHOT_DAMAGED, "a damaged snapshot refused")                                            \
    X(SNAPSHOT_WITHOUT_SPACE, "a snapshot refused for lack of space")                            \
    X(INSTALL_REDONE, "a restart in the middle of an install")                                   \
    X(VOLUME_REMOUNTED, "a wiped node back on its old volume")                                   \
    X(BUILD_ROLLED_BACK, "a node rolled back to the earlier build")                              \
    X(WRITE_WITHOUT_SPACE, "a write refused during an alarm")                                    \
    X(ALARM_CLEARED, "an alarm cleared by its id")                                               \
    X(CHANGE_REACHED, "a change of members reached within its call")                             \
    X(STALE_CALL_REFUSED, "a call refused for a stale precondition")                             \
    X(SAFE_TO_STOP, "a node found safe to stop")                                                 \
    X(UNSAFE_TO_STOP, "a node found unsafe to stop")                                             \
    X(WATCH_SAW_CHANGE, "a new leader shown to a watcher")                                       \
    X(SNAPSHOT_TOO_LARGE, "a snapshot held back for its size")                                   \
    X(JOINER_APPROVED, "a joiner admitted after approval")                                       \
    X(SHARD_SPLIT, "a shard split")                                                              \
    X(SPLIT_ON_COMMAND, "a split on command ended within its call")                              \
    X(SPLIT_BY_SIZE, "a split begun for its size")                                               \
    X(SPLIT_BY_LOAD, "a split begun for its load")                                               \
    X(SHARD_OVERSIZED, "a shard too large that cannot be split")                                 \
    X(CHILD_NOT_FILLED, "a child that needed a snapshot, its parent being too early or late")    \
    X(SHARDS_MERGED, "two shards merged")                                                        \
    X(KEYS_MERGED, "a merge that moved keys")                                                    \
    X(FROZEN_MERGE_ABORTED, "a merge aborted after its donor froze")                             \
    X(RETRY_AT_NEW_OWNER, "a request id repeated at a shard that took its key over")             \
    X(CRASH_IN_TRANSIT, "a crash while a range had no owner")                                    \
    X(SCAN_WENT_ON, "a later page of a scan")                                                    \
    X(REPLICA_REBUILT, "a dead node's replica rebuilt by the balancer")                          \
    X(REPLICA_DRAINED, "a replica moved off a draining node")                                    \
    X(REPLICAS_EVENED, "a replica moved to even the nodes out")                                  \
    X(REPLICA_COUNT_REACHED, "a replica count reached within its call")                          \
    X(OLD_LEASE_TRIED, "a deposed leader's lease tried after its successor's first commit")      \
    X(INDEX_OUTLIVED_TRIM, "an index read that was set before the oldest record")                \
    X(MIRROR_RECOPIED, "a mirror's contents copied again")                                       \
    X(MIRROR_SPLIT, "a mirror split apart from its original")                                    \
    X(COPIER_FENCED, "a copier shut out of a mirror")                                            \
    X(MIRROR_PROMOTED, "a promoted keyspace written to")                                         \
    X(MIRROR_PROMOTED_BEHIND, "a log's mirror promoted while it was behind")                     \
    X(CHECKPOINT_READ, "a checkpoint of several pages read")                                     \
    X(CHECKPOINT_OFFERED, "a checkpoint offered to a read of trimmed records")                   \
    X(KEYSPACE_SEALED, "a keyspace sealed")                                                      \
    X(BACKUP_CUT_ABANDONED, "a backup with a cut that was begun again")                          \
    X(RESTORED_IN_PLACE, "a restore that replaced an earlier one")                               \
    X(RESTORE_INTERRUPTED, "a restore in place that was killed, or failed")                      \
    X(FEED_RESUMED, "a selection resumed from a cursor")                                         \
    X(FEED_SEGMENT, "history sent as a segment")                                                 \
    X(FEED_CONTENTS, "the contents of a range sent")                                             \
    X(FEED_CHECKPOINT, "a checkpoint sent to a subscriber that was behind")                      \
    X(FEED_TRANSACTION, "a transaction of several keys sent")                                    \
    X(FEED_MAP_CHANGED, "a subscriber told of a split or a merge")                               \
    X(DISASTER_IN_TRANSIT, "nodes destroyed while a range changed hands")                        \
    X(GROUP_RECOVERED, "a group recovered into a new lineage")                                   \
    X(CATALOG_RECOVERED, "the catalog recovered")                                                \
    X(RECOVERED_TWICE, "a group recovered a second time")                                        \
    X(ENTRIES_ADOPTED, "a recovery that adopted entries not known to be committed")              \
    X(COMMITS_LOST, "a recovery that lost committed entries")                                    \
    X(RECOVERY_RESUMED, "a recovery taken up after it had frozen replicas")                      \
    X(GAP_FILLED, "a gap filled with an empty shard")                                            \
    X(KEPT_TOKEN_HONOURED, "a token from before a recovery honoured")                            \
    X(LOST_TOKEN_REFUSED, "the token of a write that a recovery lost")                           \
    X(LOST_CURSOR_REFUSED, "a cursor past a write that a recovery lost")                         \
    X(LOST_NODE_RETURNED, "a node back after a recovery had retired it")                         \
    X(FEED_INDEX_CHANGED, "a delta of a log's index sent")                                       \
    X(FEED_RELABELLED, "a handshake sent again")                                                 \
    X(FEED_LATER_GROUP, "a later group taken in by a prefix")                                    \
    X(FEED_STALLED, "a subscriber told that its node is cut off")                                \
    X(FEED_GAP_NOTICED, "a lost frame noticed by a subscriber")                                  \
    X(FEED_COMPACTED, "a subscriber too far behind")                                             \
    X(FEED_OTHER_LINEAGE, "a cursor refused by a source that was made again")                    \
    X(FEED_COMPLETE, "a sealed source sent to its end")                                          \
    X(FEED_PROGRESS_IN_BACKLOG, "an empty frame in the middle of a backlog")                     \
    X(FEED_EVENTLESS_PROGRESS, "a prefix without changes caught up from the past")               \
    X(FEED_SLOW_FELL_BACK, "a slow subscriber gone back from rows to segments")                  \
    X(FEED_SLOW_COMPACTED, "a slow subscriber overtaken by compaction")                          \
    X(FEED_THROUGH_SNAPSHOT, "a feed that went on after its node installed a snapshot")          \
    X(FEED_LATE_SPLIT, "a frame from a node late for a split whose child was written")           \
    X(FEED_RESUMED_BEFORE_SPLIT, "a cursor resumed from before a split whose child was written") \
    X(ETCD_WATCH_RESUMED, "an etcd watch resumed on another stream")                             \
    X(ETCD_WATCH_OVERTAKEN, "an etcd watch overtaken by compaction")                             \
    X(ETCD_WATCH_FRAGMENTS, "a reply to an etcd watch in fragments")                             \
    X(ETCD_WATCH_NOTICE, "a notice of progress to an idle etcd watch")                           \
    X(ETCD_WATCH_LEADERLESS, "a stream of etcd watches ended for want of a leader")              \
    X(FOLLOWED_GROUPS_SLEPT, "every group quiet while subscribers followed")

enum situation {
#define ENUMERATE(name, text) SITUATION_##name,
    SITUATIONS(ENUMERATE)
#undef ENUMERATE
        SITUATION_COUNT
};

#define SIM_REACH(sim, name) ((void)(sim)->situations[SITUATION_##name]++)
