# Made by tests/e2e/openapi.py.
openapi: 3.1.0
info: {title: Flotilla, version: '1', description: 'The Admin service as JSON. A response has every
    field, except the unset members of a oneof. Later releases may add fields and enum values.'}
security:
- {}
- basic: []
- bearer: []
- certificate: []
paths:
  /v1/status:
    get:
      operationId: get_status
      summary: Admin.GetStatus
      description: Describes the cluster as the answering node sees it.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/GetStatusResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/map:
    get:
      operationId: get_map
      summary: Admin.MapGroups
      description: Lists every group's health and load, briefly enough for tens of thousands. Wakes
        no quiet group.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: page_size
        in: query
        schema: {type: integer, minimum: 0}
        description: At most this many. Zero, or more than 20,000, means 20,000.
      - name: page_token
        in: query
        schema: {type: string}
        description: The previous page's next_page_token.
      - name: prefix
        in: query
        schema: {type: string}
        description: Only those whose names start with this.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/MapGroupsResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/alarms:
    get:
      operationId: get_alarms
      summary: Admin.ListAlarms
      description: 'Lists the alarms: those of disks in order of node id, then those of damage, then
        the rest. The last two are in order of their groups'' names.'
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: page_size
        in: query
        schema: {type: integer, minimum: 0}
        description: At most this many. Zero, or more than 1,000, means 1,000.
      - name: page_token
        in: query
        schema: {type: string}
        description: The previous page's next_page_token.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ListAlarmsResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/safety:
    get:
      operationId: get_safety
      summary: Admin.SafetyReport
      description: Checks the invariants of Raft on the real replicas of one group, or of a page of
        all groups. It commits an entry to each, at which every replica hashes its state and reads
        its whole stored log, so give large groups a long deadline. A group that lacks evidence, as
        during a move, is examined up to five times. Works without a quorum, with less evidence. No
        key, value or record ever appears in it.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: group
        in: query
        schema: {type: string}
        description: The name of a group of any kind. Empty means all groups, in order of name.
      - name: page_size
        in: query
        schema: {type: integer, minimum: 0}
        description: The most groups in a page. Zero, or more than 64, means 64.
      - name: page_token
        in: query
        schema: {type: string}
        description: The `next_page_token` of the page before.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SafetyReportResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/safe-to-stop:
    get:
      operationId: get_safe-to-stop
      summary: Admin.CheckSafeToStop
      description: Says whether any group would lose its quorum if some nodes stopped now. It goes
        by each leader's view of which voters are live and caught up. Wakes no quiet group but the
        catalog.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: nodes
        in: query
        schema:
          type: array
          items: {type: string}
        description: The names of the nodes that would stop together. At least one.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CheckSafeToStopResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/tenants:
    get:
      operationId: get_tenants
      summary: Admin.ListTenants
      description: Lists the tenants that have quotas, and measures them. Wakes no quiet group.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ListTenantsResponse'}
        default: {$ref: '#/components/responses/Failure'}
    post:
      operationId: post_tenants
      summary: Admin.SetTenantQuota
      description: Bounds the bytes and the request rate of a whole keyspace, or of the log groups
        that share a prefix. Only an administrator of the cluster may. Answers once every live node
        has the change.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      requestBody:
        content:
          application/json:
            schema:
              description: Replaces both quotas of a tenant. With both zero it has none, and is no
                longer listed.
              type: object
              properties:
                keyspace: {description: The name of a keyspace that exists., type: string}
                group_prefix: {description: Empty stands for every log group., type: string}
                max_bytes: {description: 'Of all its keys and values, or records, counted once. Earlier
                    revisions count only in an `etcd` keyspace. From there until it is below nine
                    tenths, writes that add data get NO_SPACE. Zero means no bound.', $ref: '#/components/schemas/Count'}
                max_request_rate: {description: KV and Log calls a second that each node takes for
                    it; more get OVERLOADED. Each operation of a Batch and each proposal of a stream
                    counts as one. Zero means no bound., $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SetTenantQuotaResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/balance:
    get:
      operationId: get_balance
      summary: Admin.PreviewBalance
      description: Says what the balancer would do next if nothing paused or paced it, and changes
        nothing. Unlike other looks it needs the catalog's leader, where the balancer runs.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/PreviewBalanceResponse'}
        default: {$ref: '#/components/responses/Failure'}
    post:
      operationId: post_balance
      summary: Admin.SetBalancing
      description: Pauses or resumes the evening out of replicas and leaders, and the moving of leaders
        to their zones. Moves under way finish, and repairs, drains and changes of replica counts
        go on.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                paused: {description: False resumes it., type: boolean}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SetBalancingResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/nodes:
    get:
      operationId: get_nodes
      summary: Admin.ListNodes
      description: Lists the nodes, in order of id.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: page_size
        in: query
        schema: {type: integer, minimum: 0}
        description: At most this many. Zero, or more than 1,000, means 1,000.
      - name: page_token
        in: query
        schema: {type: string}
        description: The previous page's next_page_token.
      - name: include_retired
        in: query
        schema: {type: boolean}
        description: List retired nodes too.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ListNodesResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/nodes/{name}:
    delete:
      operationId: delete_nodes_name
      summary: Admin.RemoveNode
      description: 'Moves a node''s replicas to other nodes, and then retires its id and its keys
        for good. Waits until it is retired or the deadline is near; the removal goes on either way.
        Safe to retry. The node itself answers NOT_LEADER, since it would not hear the outcome: ask
        another.'
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      - name: shrink
        in: query
        schema: {type: boolean}
        description: Where no other node can take a replica, go on with one fewer. Without this, such
          a group gets the call PRECONDITION_FAILED.
      - name: force
        in: query
        schema: {type: boolean}
        description: 'For a node that is gone: retire it at once, and replace its replicas afterwards.
          A live node gets PRECONDITION_FAILED. So does one that a group needs for its quorum, unless
          it is denied; only a recovery then brings that group back.'
      - name: no_wait
        in: query
        schema: {type: boolean}
        description: Answer as soon as the removal has begun.
      - name: expected_id
        in: query
        schema: {$ref: '#/components/schemas/Count'}
        description: Unless zero, the id that the node must have.
      - name: expected_cluster_id
        in: query
        schema: {$ref: '#/components/schemas/Id'}
        description: Unless zero, the id that the cluster must have.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/RemoveNodeResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/nodes/{name}/drain:
    post:
      operationId: post_nodes_name_drain
      summary: Admin.DrainNode
      description: Has the balancer move a node's replicas to other nodes, and gives it no new ones,
        until that is undone. It stays a member, with its copy of the catalog. Answers at once; ListNodes
        shows how many replicas are left. If a group has no other node to go to, PRECONDITION_FAILED
        names it.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                undo: {description: Let it take replicas again., type: boolean}
                expected_id: {description: 'Unless zero, the id that the node must have.', $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DrainNodeResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/nodes/{name}/clear-alarm:
    post:
      operationId: post_nodes_name_clear-alarm
      summary: Admin.ClearAlarm
      description: Clears one alarm. If its cause remains, another is raised, with a new id. An id
        that is not that of the present alarm gets PRECONDITION_FAILED.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                id: {description: 'Required: the alarm''s id.', $ref: '#/components/schemas/Count'}
                expected_lineage:
                  description: 'For a group: if set, the lineage that it must have.'
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ClearAlarmResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups:
    get:
      operationId: get_groups
      summary: Admin.ListGroups
      description: Lists groups of every kind, in order of name. Wakes no quiet group.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: page_size
        in: query
        schema: {type: integer, minimum: 0}
        description: At most this many. Zero, or more than 1,000, means 1,000.
      - name: page_token
        in: query
        schema: {type: string}
        description: The previous page's next_page_token.
      - name: kind
        in: query
        schema: {$ref: '#/components/schemas/GroupKind'}
        description: If set, only groups of this kind.
      - name: filter
        in: query
        schema: {$ref: '#/components/schemas/GroupFilter'}
        description: If set, only those that pass. A page is empty and has a token only if the time
          ran out.
      - name: prefix
        in: query
        schema: {type: string}
        description: Only those whose names start with this.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ListGroupsResponse'}
        default: {$ref: '#/components/responses/Failure'}
    post:
      operationId: post_groups
      summary: Admin.CreateGroup
      description: 'Makes a log group, and returns once it can be used. Safe to retry: the same name
        and spec succeed again, and another spec gets ALREADY_EXISTS. A cluster holds at most 500,000
        groups, shards included; beyond that the answer is NO_SPACE.'
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                name: {description: Required., type: string}
                replicas: {description: 'How many voters, 1 to 7, on nodes that the cluster picks.
                    Zero means 3, or in a smaller cluster every node until it has grown. Leave it
                    zero when naming voters.', type: integer, minimum: 0}
                voters:
                  description: Node names, at most 7. The first leads at the start.
                  type: array
                  items: {type: string}
                learners:
                  description: Names of nodes that get a copy but no vote. Only together with `voters`.
                  type: array
                  items: {type: string}
                policy: {description: When writes are answered., $ref: '#/components/schemas/Policy'}
                retention:
                  description: Which records are kept. Unset means all, until they are trimmed.
                  anyOf:
                  - {$ref: '#/components/schemas/Retention'}
                  - {type: 'null'}
                quota_bytes: {description: Of its records. Zero means no bound., $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CreateGroupResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}:
    get:
      operationId: get_groups_name
      summary: Admin.GetGroup
      description: Asks every replica of a group for its state. Shows no key, value or record.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/GetGroupResponse'}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: delete_groups_name
      summary: Admin.DeleteGroup
      description: Removes a log group and its records, or a merged shard and its history, for good.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      - name: confirm
        in: query
        schema: {type: boolean}
        description: Remove it whatever it holds. Without this, a group that holds records, or that
          cannot be checked, gets PRECONDITION_FAILED. The check cannot see a write that races with
          this call.
      - name: expected_id
        in: query
        schema: {$ref: '#/components/schemas/Count'}
        description: Unless zero, a group of this name with another id gets PRECONDITION_FAILED.
      - name: expected_generation
        in: query
        schema: {$ref: '#/components/schemas/Count'}
        description: Unless zero, the generation that the group must have.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DeleteGroupResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/entries:
    get:
      operationId: get_groups_name_entries
      summary: Admin.ListEntries
      description: Describes the entries that one replica has stored. Shows no key, value or record.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      - name: node
        in: query
        schema: {type: string}
        description: The name of the replica's node. Empty means any live voter.
      - name: from_index
        in: query
        schema: {$ref: '#/components/schemas/Count'}
        description: Where to start, or at the first that is stored. Zero means so as to end with
          the last.
      - name: limit
        in: query
        schema: {type: integer, minimum: 0}
        description: At most this many, up to 1,000, and fewer once they hold 32 MiB. Zero means 100.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ListEntriesResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/events:
    get:
      operationId: get_groups_name_events
      summary: Admin.ListEvents
      description: Lists the last 8 events that each replica of a group has seen since its node started.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ListEventsResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/safety:
    get:
      operationId: get_groups_name_safety
      summary: Admin.SafetyReport
      description: Checks the invariants of Raft on the real replicas of one group, or of a page of
        all groups. It commits an entry to each, at which every replica hashes its state and reads
        its whole stored log, so give large groups a long deadline. A group that lacks evidence, as
        during a move, is examined up to five times. Works without a quorum, with less evidence. No
        key, value or record ever appears in it.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      - name: page_size
        in: query
        schema: {type: integer, minimum: 0}
        description: The most groups in a page. Zero, or more than 64, means 64.
      - name: page_token
        in: query
        schema: {type: string}
        description: The `next_page_token` of the page before.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SafetyReportResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/snapshot:
    post:
      operationId: post_groups_name_snapshot
      summary: Admin.SnapshotGroup
      description: Has every replica flush its state to disk now, so that a restart replays nothing
        before it.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties: {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SnapshotGroupResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/compact:
    post:
      operationId: post_groups_name_compact
      summary: Admin.CompactGroup
      description: 'Does the same, and then trims each Raft log up to there, unless a member still
        lacks some of it. It removes no record and no revision: see Log.Trim and KV.Compact.'
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties: {}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CompactGroupResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/transfer:
    post:
      operationId: post_groups_name_transfer
      summary: Admin.TransferLeadership
      description: Moves a group's leadership to one of its voters, and returns once that one leads.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                node: {description: The name of the node that is to lead. It must be a live voter.,
                  type: string}
                expected_term: {description: 'Unless zero, the term that the leader must be in.',
                  $ref: '#/components/schemas/Count'}
                expected_lineage:
                  description: If set, the lineage that the group must have.
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_generation: {description: 'Unless zero, the generation that the group must
                    have.', $ref: '#/components/schemas/Count'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/TransferLeadershipResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/election:
    post:
      operationId: post_groups_name_election
      summary: Admin.StartElection
      description: Makes one voter stand for election, and returns its state once the election has
        an outcome. A node that is no voter, or a stale term, gets PRECONDITION_FAILED.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                node: {description: The name of the node whose replica is to stand., type: string}
                expected_term: {description: 'Unless zero, the term that the replica must be in.',
                  $ref: '#/components/schemas/Count'}
                expected_lineage:
                  description: If set, the lineage that the group must have.
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_generation: {description: 'Unless zero, the generation that the group must
                    have.', $ref: '#/components/schemas/Count'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/StartElectionResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/split:
    post:
      operationId: post_groups_name_split
      summary: Admin.SplitShard
      description: Splits a shard in two, at a boundary that no merge crosses. Where a boundary is
        already, it only fixes that, so a split at a key is safe to retry. It first waits for a split,
        merge or change of members that the shard is in; if that takes half the call's time, PRECONDITION_FAILED
        says so.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                keyspace: {description: 'Empty means `default`, or with `group` the keyspace of that
                    shard.', type: string}
                no_wait: {description: Answer as soon as the split has begun., type: boolean}
                expected_lineage:
                  description: 'With `group`: if set, the lineage that it must have.'
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_generation: {description: 'With `group`: unless zero, the generation that
                    it must have.', $ref: '#/components/schemas/Count'}
                expected_keyspace_id: {description: 'Unless zero, the id that the keyspace must have.',
                  $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SplitShardResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/members:
    post:
      operationId: post_groups_name_members
      summary: Admin.ChangeMembers
      description: Adds, promotes, demotes, removes or moves one replica of a group. A leader hands
        over before it is demoted or removed. A change that would leave no live quorum, or a node
        whose max_snapshot_bytes the group exceeds, gets PRECONDITION_FAILED. The group becomes `manual`.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                add_learner: {description: Gives the node a copy but no vote., type: string}
                promote: {description: 'Gives a learner a vote, once it has caught up. A group has
                    at most 7 voters.', type: string}
                demote: {description: Makes a voter a learner., type: string}
                remove: {description: 'Takes the node''s replica away, and deletes its data.', type: string}
                move:
                  description: Adds one replica, and removes the other once the new one has caught
                    up.
                  anyOf:
                  - {$ref: '#/components/schemas/ReplicaMove'}
                  - {type: 'null'}
                no_wait: {description: Answer as soon as the change is planned., type: boolean}
                expected_lineage:
                  description: If set, the lineage that the group must have.
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_generation: {description: 'Unless zero, the generation that the group must
                    have.', $ref: '#/components/schemas/Count'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ChangeMembersResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/placement:
    post:
      operationId: post_groups_name_placement
      summary: Admin.SetPlacement
      description: Tells the balancer how to place a group, or each shard of a keyspace. A shard that
        is split off later inherits it.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              description: A field that is not set keeps its value, in each group. See Placement.
              type: object
              properties:
                replicas: {description: '1 to 7, and no more than the nodes that take replicas.',
                  type: integer, minimum: 0}
                leader_zone: {description: 'The zone of some node, or empty for no preference.', type: string}
                manual: {description: False gives the members back to the balancer., type: boolean}
                no_wait: {description: Answer as soon as the change is planned., type: boolean}
                expected_lineage:
                  description: 'For a group: if set, the lineage that it must have.'
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_generation: {description: 'For a group: unless zero, the generation that
                    it must have.', $ref: '#/components/schemas/Count'}
                expected_keyspace_id: {description: 'For a keyspace: unless zero, the id that it must
                    have.', $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SetPlacementResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/timing:
    post:
      operationId: post_groups_name_timing
      summary: Admin.SetTiming
      description: Changes the timing of a group, of a keyspace's shards, or of all groups and those
        made later.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              description: A field that is not set keeps its value, in each group. The result must
                be sound in every group.
              type: object
              properties:
                heartbeat_ms: {description: At least 10., $ref: '#/components/schemas/Count'}
                election_min_ms: {description: At least four heartbeats., $ref: '#/components/schemas/Count'}
                election_max_ms: {description: 'Above election_min_ms, and at most 60,000.', $ref: '#/components/schemas/Count'}
                max_drift_ppm: {description: 'At most 250,000. Lease reads are linearizable only while
                    every member''s clock keeps to it.', type: integer, minimum: 0}
                no_wait: {description: Answer as soon as the change is planned., type: boolean}
                expected_lineage:
                  description: 'For a group: if set, the lineage that it must have.'
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_generation: {description: 'Unless zero, the generation that the group must
                    have, or for the cluster that of its timing.', $ref: '#/components/schemas/Count'}
                expected_keyspace_id: {description: 'For a keyspace: unless zero, the id that it must
                    have.', $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SetTimingResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/quota:
    post:
      operationId: post_groups_name_quota
      summary: Admin.SetQuota
      description: Changes the quota of a log group or a shard, or of each shard of a keyspace.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                quota_bytes: {description: 'Of keys and values, or of records. Zero means no bound.',
                  $ref: '#/components/schemas/Count'}
                no_wait: {description: Answer as soon as the change is planned., type: boolean}
                expected_lineage:
                  description: 'For a group: if set, the lineage that it must have.'
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_generation: {description: 'For a group: unless zero, the generation that
                    it must have.', $ref: '#/components/schemas/Count'}
                expected_keyspace_id: {description: 'For a keyspace: unless zero, the id that it must
                    have.', $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SetQuotaResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/groups/{name}/clear-alarm:
    post:
      operationId: post_groups_name_clear-alarm
      summary: Admin.ClearAlarm
      description: Clears one alarm. If its cause remains, another is raised, with a new id. An id
        that is not that of the present alarm gets PRECONDITION_FAILED.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                id: {description: 'Required: the alarm''s id.', $ref: '#/components/schemas/Count'}
                expected_lineage:
                  description: 'For a group: if set, the lineage that it must have.'
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ClearAlarmResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/keyspaces:
    get:
      operationId: get_keyspaces
      summary: Admin.ListKeyspaces
      description: Lists the keyspaces, in order of name.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: page_size
        in: query
        schema: {type: integer, minimum: 0}
        description: At most this many. Zero, or more than 1,000, means 1,000.
      - name: page_token
        in: query
        schema: {type: string}
        description: The previous page's next_page_token.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ListKeyspacesResponse'}
        default: {$ref: '#/components/responses/Failure'}
    post:
      operationId: post_keyspaces
      summary: Admin.CreateKeyspace
      description: Makes a keyspace with all its shards, and returns once it can be used. Safe to
        retry, as CreateGroup is.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                name: {description: Required., type: string}
                hashed: {description: Spread units over the shards by their hash. Otherwise the keyspace
                    is ordered., type: boolean}
                shards: {description: 'For a hashed keyspace, 1 to 4,096. Zero means 1.', type: integer,
                  minimum: 0}
                split_at:
                  description: 'For an ordered keyspace, the first key of each shard but the first,
                    rising: at most 4,095 keys of 1,024 bytes, and 256 KiB together. None may fall
                    inside a unit.'
                  type: array
                  items: {$ref: '#/components/schemas/Bytes'}
                unit_depth: {description: 'Keys that share their first N `/`-separated segments are
                    one unit, and always stay in one shard. At most 64. Zero: each key alone.', type: integer,
                  minimum: 0}
                no_split: {description: 'Make the whole keyspace one unit, in one ordered shard.',
                  type: boolean}
                replicas: {description: 'Voters of each shard, 1 to 7. Zero means 3, or in a smaller
                    cluster every node until it has grown.', type: integer, minimum: 0}
                policy: {description: When writes are answered., $ref: '#/components/schemas/Policy'}
                history:
                  description: Which earlier revisions each shard keeps; the latest value of a key
                    always stays. Unset means one hour and 256 MiB. Set but empty means all, until
                    Compact.
                  anyOf:
                  - {$ref: '#/components/schemas/Retention'}
                  - {type: 'null'}
                quota_bytes: {description: Of the keys and values of each shard. Zero means no bound.,
                  $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
                etcd: {description: 'Make one virtual etcd, served through the etcd API too. It implies
                    no_split, an unset `history` means all, and quotas count that history.', type: boolean}
                selectors:
                  description: 'With `etcd`: see ChangeSelectors. If the keyspace exists, it must
                    have these among its own.'
                  anyOf:
                  - {$ref: '#/components/schemas/EtcdSelectors'}
                  - {type: 'null'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/CreateKeyspaceResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/keyspaces/{name}:
    get:
      operationId: get_keyspaces_name
      summary: Admin.GetKeyspace
      description: Describes a keyspace and its shards. Wakes no quiet group.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      - name: page_size
        in: query
        schema: {type: integer, minimum: 0}
        description: At most this many shards. Zero, or more than 1,000, means 1,000.
      - name: page_token
        in: query
        schema: {type: string}
        description: The previous page's next_page_token.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/GetKeyspaceResponse'}
        default: {$ref: '#/components/responses/Failure'}
    delete:
      operationId: delete_keyspaces_name
      summary: Admin.DeleteKeyspace
      description: Removes a keyspace and its keys for good. `default` cannot be removed.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      - name: confirm
        in: query
        schema: {type: boolean}
        description: Remove it whatever it holds. Without this, a keyspace that holds keys, or that
          cannot be checked, gets PRECONDITION_FAILED. The check cannot see a write that races with
          this call.
      - name: expected_id
        in: query
        schema: {$ref: '#/components/schemas/Count'}
        description: Unless zero, a keyspace of this name with another id gets PRECONDITION_FAILED.
      - name: expected_cluster_id
        in: query
        schema: {$ref: '#/components/schemas/Id'}
        description: Unless zero, the id that the cluster must have.
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/DeleteKeyspaceResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/keyspaces/{name}/split:
    post:
      operationId: post_keyspaces_name_split
      summary: Admin.SplitShard
      description: Splits a shard in two, at a boundary that no merge crosses. Where a boundary is
        already, it only fixes that, so a split at a key is safe to retry. It first waits for a split,
        merge or change of members that the shard is in; if that takes half the call's time, PRECONDITION_FAILED
        says so.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                key: {description: 'The new shard starts at this key, of at most 1,024 bytes and not
                    inside a unit. In a hashed keyspace it starts at the hash of this key''s unit.',
                  $ref: '#/components/schemas/Bytes'}
                group: {description: 'The name of a shard, which is split where that halves its size.
                    Each call splits it again.', type: string}
                no_wait: {description: Answer as soon as the split has begun., type: boolean}
                expected_lineage:
                  description: 'With `group`: if set, the lineage that it must have.'
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_generation: {description: 'With `group`: unless zero, the generation that
                    it must have.', $ref: '#/components/schemas/Count'}
                expected_keyspace_id: {description: 'Unless zero, the id that the keyspace must have.',
                  $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SplitShardResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/keyspaces/{name}/placement:
    post:
      operationId: post_keyspaces_name_placement
      summary: Admin.SetPlacement
      description: Tells the balancer how to place a group, or each shard of a keyspace. A shard that
        is split off later inherits it.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              description: A field that is not set keeps its value, in each group. See Placement.
              type: object
              properties:
                replicas: {description: '1 to 7, and no more than the nodes that take replicas.',
                  type: integer, minimum: 0}
                leader_zone: {description: 'The zone of some node, or empty for no preference.', type: string}
                manual: {description: False gives the members back to the balancer., type: boolean}
                no_wait: {description: Answer as soon as the change is planned., type: boolean}
                expected_lineage:
                  description: 'For a group: if set, the lineage that it must have.'
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_generation: {description: 'For a group: unless zero, the generation that
                    it must have.', $ref: '#/components/schemas/Count'}
                expected_keyspace_id: {description: 'For a keyspace: unless zero, the id that it must
                    have.', $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SetPlacementResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/keyspaces/{name}/timing:
    post:
      operationId: post_keyspaces_name_timing
      summary: Admin.SetTiming
      description: Changes the timing of a group, of a keyspace's shards, or of all groups and those
        made later.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              description: A field that is not set keeps its value, in each group. The result must
                be sound in every group.
              type: object
              properties:
                heartbeat_ms: {description: At least 10., $ref: '#/components/schemas/Count'}
                election_min_ms: {description: At least four heartbeats., $ref: '#/components/schemas/Count'}
                election_max_ms: {description: 'Above election_min_ms, and at most 60,000.', $ref: '#/components/schemas/Count'}
                max_drift_ppm: {description: 'At most 250,000. Lease reads are linearizable only while
                    every member''s clock keeps to it.', type: integer, minimum: 0}
                no_wait: {description: Answer as soon as the change is planned., type: boolean}
                expected_lineage:
                  description: 'For a group: if set, the lineage that it must have.'
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_generation: {description: 'Unless zero, the generation that the group must
                    have, or for the cluster that of its timing.', $ref: '#/components/schemas/Count'}
                expected_keyspace_id: {description: 'For a keyspace: unless zero, the id that it must
                    have.', $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SetTimingResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/keyspaces/{name}/quota:
    post:
      operationId: post_keyspaces_name_quota
      summary: Admin.SetQuota
      description: Changes the quota of a log group or a shard, or of each shard of a keyspace.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                quota_bytes: {description: 'Of keys and values, or of records. Zero means no bound.',
                  $ref: '#/components/schemas/Count'}
                no_wait: {description: Answer as soon as the change is planned., type: boolean}
                expected_lineage:
                  description: 'For a group: if set, the lineage that it must have.'
                  anyOf:
                  - {$ref: '#/components/schemas/Lineage'}
                  - {type: 'null'}
                expected_generation: {description: 'For a group: unless zero, the generation that
                    it must have.', $ref: '#/components/schemas/Count'}
                expected_keyspace_id: {description: 'For a keyspace: unless zero, the id that it must
                    have.', $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/SetQuotaResponse'}
        default: {$ref: '#/components/responses/Failure'}
  /v1/keyspaces/{name}/selectors:
    post:
      operationId: post_keyspaces_name_selectors
      summary: Admin.ChangeSelectors
      description: Changes which callers of the etcd API reach a keyspace. Only an administrator of
        the cluster may. Another keyspace's selector gets ALREADY_EXISTS. Answers once every live
        node has the change.
      parameters:
      - {$ref: '#/components/parameters/timeout'}
      - name: name
        in: path
        required: true
        schema: {type: string}
      requestBody:
        content:
          application/json:
            schema:
              description: Removals come before additions.
              type: object
              properties:
                clear: {description: Remove all that it has., type: boolean}
                remove:
                  description: One that it does not have gets NOT_FOUND.
                  anyOf:
                  - {$ref: '#/components/schemas/EtcdSelectors'}
                  - {type: 'null'}
                add:
                  description: A port replaces the one that it has.
                  anyOf:
                  - {$ref: '#/components/schemas/EtcdSelectors'}
                  - {type: 'null'}
                expected_keyspace_id: {description: 'Unless zero, the id that the keyspace must have.',
                  $ref: '#/components/schemas/Count'}
                expected_cluster_id: {description: 'Unless zero, the id that the cluster must have.',
                  $ref: '#/components/schemas/Id'}
      responses:
        '200':
          description: Success.
          content:
            application/json:
              schema: {$ref: '#/components/schemas/ChangeSelectorsResponse'}
        default: {$ref: '#/components/responses/Failure'}
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    bearer: {type: http, scheme: bearer}
    certificate: {type: mutualTLS}
  parameters:
    timeout:
      name: timeout
      in: query
      description: How long the call may take, up to `1m`.
      schema: {type: string, default: 10s}
  responses:
    Failure:
      description: The reason is as in gRPC.
      content:
        application/json:
          schema: {$ref: '#/components/schemas/Failure'}
  schemas:
    Alarm:
      description: A condition that needs an operator. It clears by itself once its cause is gone,
        but for ALARM_KIND_DAMAGED, which stays until it is cleared.
      type: object
      properties:
        id: {description: 'New each time that an alarm is raised on this node or group. Zero for ALARM_KIND_OVERSIZED,
            which cannot be cleared by hand.', $ref: '#/components/schemas/Count'}
        kind: {description: What it stops., $ref: '#/components/schemas/AlarmKind'}
        node: {description: The name of a node whose disk is low on space. It affects every group
            with a replica there., type: string}
        group: {description: 'The name of a group that has reached its quota, or is oversized or damaged.',
          type: string}
        damaged_nodes:
          description: 'For ALARM_KIND_DAMAGED: the names of the nodes whose replicas are damaged
            or in dispute.'
          type: array
          items: {type: string}
        repair: {description: Likewise., $ref: '#/components/schemas/Repair'}
    AlarmKind:
      description: What an alarm stops.
      type: string
      enum: [unspecified, no_space, oversized, damaged]
    BalanceAction:
      description: What the balancer does to a group.
      type: string
      enum: [unspecified, move, add, remove, promote, demote, transfer]
    BalanceStep:
      description: One thing that the balancer would do.
      type: object
      properties:
        group: {description: The group's name., type: string}
        action: {description: What it would do., $ref: '#/components/schemas/BalanceAction'}
        from_node: {description: 'The name of the node that loses something, if any.', type: string}
        to_node: {description: 'The name of the node that gains something, if any.', type: string}
        reason: {description: 'Why, for people.', type: string}
        pausable: {description: A pause holds it back., type: boolean}
    Bytes:
      description: A string if they are UTF-8.
      type: [string, object]
      properties:
        base64: {type: string}
    ChangeMembersResponse:
      type: object
      properties:
        group:
          description: The group afterwards.
          anyOf:
          - {$ref: '#/components/schemas/Group'}
          - {type: 'null'}
        changed: {description: False if the plan had this already., type: boolean}
        reached: {description: 'The group has committed the change. If not, it is still on its way
            there, unless a later change has undone this one.', type: boolean}
    ChangeSelectorsResponse:
      type: object
      properties:
        selectors:
          description: All that it has now.
          anyOf:
          - {$ref: '#/components/schemas/EtcdSelectors'}
          - {type: 'null'}
    CheckSafeToStopResponse:
      type: object
      properties:
        safe: {description: 'No group is at risk, and the answer is not `stale`.', type: boolean}
        groups_at_risk:
          description: The first 1,000, in order of name.
          type: array
          items: {$ref: '#/components/schemas/GroupAtRisk'}
        at_risk_count: {description: How many are at risk in all., type: integer, minimum: 0}
        checked_count: {description: 'The groups that were checked: those where one of the nodes votes,
            and those with a `plan`.', type: integer, minimum: 0}
        stale: {description: 'The catalog had no quorum in reach, so groups may be missing.', type: boolean}
    ClearAlarmResponse:
      type: object
      properties:
        cleared: {description: 'The alarm of that id is gone. If not, it goes once its node or its
            group''s leader hears.', type: boolean}
    CompactGroupResponse:
      type: object
      properties:
        replicas:
          description: 'Every member afterwards: see first_index. One that has not done it is not
            `reachable`.'
          type: array
          items: {$ref: '#/components/schemas/Replica'}
        complete: {description: Every member has done it., type: boolean}
    Count:
      description: A number, or beyond 2^53 its digits.
      type: [integer, string]
      minimum: 0
      pattern: ^[0-9]+$
    CreateGroupResponse:
      type: object
      properties:
        group:
          description: The group.
          anyOf:
          - {$ref: '#/components/schemas/Group'}
          - {type: 'null'}
        already_existed: {description: An earlier call made it., type: boolean}
        ready: {description: False if it exists but had no quorum yet when the call had to end., type: boolean}
    CreateKeyspaceResponse:
      type: object
      properties:
        keyspace:
          description: The keyspace.
          anyOf:
          - {$ref: '#/components/schemas/Keyspace'}
          - {type: 'null'}
        already_existed: {description: An earlier call made it., type: boolean}
        ready: {description: False if it exists but a shard had no quorum yet when the call had to
            end., type: boolean}
    DeleteGroupResponse:
      type: object
      properties:
        id: {description: The id that the group had., $ref: '#/components/schemas/Count'}
    DeleteKeyspaceResponse:
      type: object
      properties:
        id: {description: The id that the keyspace had., $ref: '#/components/schemas/Count'}
    DrainNodeResponse:
      type: object
      properties:
        node:
          description: The node afterwards. The drain is complete once its replica_count is zero.
          anyOf:
          - {$ref: '#/components/schemas/Node'}
          - {type: 'null'}
    Entry:
      description: An entry of a Raft log, without its payload.
      type: object
      properties:
        index: {description: Its place in the log., $ref: '#/components/schemas/Count'}
        term: {description: The term of the leader that made it., $ref: '#/components/schemas/Count'}
        kind: {description: What it is for., $ref: '#/components/schemas/EntryKind'}
        size_bytes: {description: The size of its payload., type: integer, minimum: 0}
        time_ms: {description: The Unix time at which it was made., $ref: '#/components/schemas/Count'}
        committed: {description: As far as this replica knows., type: boolean}
    EntryKind:
      description: What an entry of a Raft log is for.
      type: string
      enum: [unspecified, term_start, command, tick, hash, configuration]
    EtcdCertificate:
      description: The client certificates that one authority has issued for one name. They are valid
        only in the etcd API, and only for their keyspace.
      type: object
      properties:
        issuer: {description: 'The certificate, in PEM form and of at most 8 KiB, of the authority
            that signs them. It is known by its key, not by its name. ListKeyspaces leaves it out.',
          type: string}
        name: {description: 'Their common name, or `*` for any name that no other selector has with
            this issuer.', type: string}
        issuer_hash: {description: 'SHA-256 of the issuer''s public key, in hex. A removal may give
            it in place of `issuer`.', type: string}
    EtcdSelectors:
      description: What leads a caller of the etcd API to a keyspace. Each belongs to one keyspace,
        and each list has at most 16. A server name or a port only chooses; a certificate or a user
        also proves.
      type: object
      properties:
        server_names:
          description: Host names that clients ask for in the TLS handshake. Case does not matter.
          type: array
          items: {type: string}
        certificates:
          description: Client certificates.
          type: array
          items: {$ref: '#/components/schemas/EtcdCertificate'}
        users:
          description: Users of the cluster, who also need rights on the keyspace.
          type: array
          items: {type: string}
        port: {description: 'Every node listens here for this keyspace, adding its --etcd-port-offset.
            Zero for none.', type: integer, minimum: 0}
    Evidence:
      description: What one replica showed for one invariant.
      type: object
      properties:
        node: {description: The replica's node., type: string}
        finding: {description: 'For people, such as `hash 5f0c2a9e17b3d480 at index 212`.', type: string}
    Failure:
      type: object
      properties:
        error:
          type: object
          properties:
            reason: {type: string}
            message: {type: string}
    FollowerProgress:
      description: How far a leader has brought one other replica.
      type: object
      properties:
        node: {description: The name of the follower's node., type: string}
        match_index: {description: The last entry that the follower is known to store., $ref: '#/components/schemas/Count'}
        next_index: {description: The next entry to send., $ref: '#/components/schemas/Count'}
        probing: {description: The leader is still finding where their logs agree., type: boolean}
        live: {description: 'The leader hears it, or in a quiet group its node.', type: boolean}
        caught_up: {description: 'It holds all that is committed, or very nearly.', type: boolean}
        needs_snapshot: {description: The entries that it lacks are trimmed away., type: boolean}
    GetGroupResponse:
      type: object
      properties:
        group:
          description: Its leader is the replica that says so itself, in the highest term seen.
          anyOf:
          - {$ref: '#/components/schemas/Group'}
          - {type: 'null'}
        replicas:
          description: Every member, reachable or not.
          type: array
          items: {$ref: '#/components/schemas/Replica'}
        stale: {description: 'The catalog had no quorum in reach, so the group may have been removed.',
          type: boolean}
        source:
          description: For a log group.
          anyOf:
          - {$ref: '#/components/schemas/Source'}
          - {type: 'null'}
    GetKeyspaceResponse:
      type: object
      properties:
        keyspace:
          description: The keyspace.
          anyOf:
          - {$ref: '#/components/schemas/Keyspace'}
          - {type: 'null'}
        shards:
          description: In order of range. If shards have merged since the page before, the first may
            overlap that one.
          type: array
          items: {$ref: '#/components/schemas/Shard'}
        next_page_token: {description: Empty on the last page., type: string}
        stale: {description: 'The catalog had no quorum in reach, so recent changes may be missing.',
          type: boolean}
        source:
          description: The keyspace as its subscribers know it.
          anyOf:
          - {$ref: '#/components/schemas/Source'}
          - {type: 'null'}
    GetStatusResponse:
      type: object
      properties:
        cluster_id: {description: The same on every node of one cluster., $ref: '#/components/schemas/Id'}
        node:
          description: The node that answered.
          anyOf:
          - {$ref: '#/components/schemas/Node'}
          - {type: 'null'}
        version: {description: 'Its release, such as "0.1.0".', type: string}
        node_count: {description: 'Nodes in the cluster, without retired ones.', type: integer, minimum: 0}
        live_node_count: {description: 'Those that it hears, and itself.', type: integer, minimum: 0}
        group_count: {description: 'Groups, with the shards and the catalog.', type: integer, minimum: 0}
        keyspace_count: {description: 'Keyspaces, with `default`.', type: integer, minimum: 0}
        catalog_leader: {description: The name of the node that leads the catalog. Empty if `stale`.,
          type: string}
        stale: {description: 'The catalog had no quorum in reach, so recent changes may be missing.',
          type: boolean}
        cluster_version: {description: The version of the entries and snapshots that the cluster writes.,
          type: integer, minimum: 0}
        available_cluster_version: {description: The highest that every node has said it can follow.,
          type: integer, minimum: 0}
        timing:
          description: What new groups get.
          anyOf:
          - {$ref: '#/components/schemas/Timing'}
          - {type: 'null'}
        alarms:
          description: The first 100, in the order of ListAlarms.
          type: array
          items: {$ref: '#/components/schemas/Alarm'}
        alarm_count: {description: How many there are in all., type: integer, minimum: 0}
        split_count: {description: Splits under way., type: integer, minimum: 0}
        merge_count: {description: Merges under way., type: integer, minimum: 0}
        move_count: {description: Groups whose members are changing., type: integer, minimum: 0}
        balancing_paused: {description: See SetBalancing., type: boolean}
        last_backup_time_ms: {description: 'The Unix time at which the latest complete backup of the
            whole cluster began, or zero.', $ref: '#/components/schemas/Count'}
    Group:
      description: One Raft group.
      type: object
      properties:
        name: {description: How calls address it., type: string}
        id: {description: Never reused., $ref: '#/components/schemas/Count'}
        kind: {description: Its state machine., $ref: '#/components/schemas/GroupKind'}
        policy: {description: When its writes are answered., $ref: '#/components/schemas/Policy'}
        leader: {description: The name of the leader's node. Empty if none is known., type: string}
        term: {description: The term of the replica that was asked. Zero if none answered., $ref: '#/components/schemas/Count'}
        voters:
          description: Node names, as last known to be committed.
          type: array
          items: {type: string}
        learners:
          description: Names of the nodes that hold a copy but do not vote.
          type: array
          items: {type: string}
        keyspace: {description: 'For a shard, its keyspace.', type: string}
        retention:
          description: For a log group, which records it keeps.
          anyOf:
          - {$ref: '#/components/schemas/Retention'}
          - {type: 'null'}
        lineage:
          description: Its history.
          anyOf:
          - {$ref: '#/components/schemas/Lineage'}
          - {type: 'null'}
        item_count: {description: 'Keys or records, on the replica that was asked.', $ref: '#/components/schemas/Count'}
        item_bytes: {description: Their size., $ref: '#/components/schemas/Count'}
        generation: {description: 'Starts at 1, and rises with each change that is planned for its
            members, timing, quota or placement, when its alarm is cleared by id, and when a split
            of it begins or ends.', $ref: '#/components/schemas/Count'}
        plan:
          description: Set until the group has reached it.
          anyOf:
          - {$ref: '#/components/schemas/GroupPlan'}
          - {type: 'null'}
        timing:
          description: As last known to be committed.
          anyOf:
          - {$ref: '#/components/schemas/Timing'}
          - {type: 'null'}
        quota_bytes: {description: 'An alarm is raised when item_bytes reaches this, and clears below
            nine tenths of it. Zero means no bound.', $ref: '#/components/schemas/Count'}
        alarm:
          description: Set while its quota stops writes.
          anyOf:
          - {$ref: '#/components/schemas/Alarm'}
          - {type: 'null'}
        placement:
          description: How the balancer places it.
          anyOf:
          - {$ref: '#/components/schemas/Placement'}
          - {type: 'null'}
        reshaping: {description: For a shard., $ref: '#/components/schemas/Reshaping'}
        reshaping_with: {description: The name of the other shard in that split or merge., type: string}
        oversized: {description: See ALARM_KIND_OVERSIZED., type: boolean}
        damage:
          description: Set once a scrub has found damage, until that alarm is cleared.
          anyOf:
          - {$ref: '#/components/schemas/Alarm'}
          - {type: 'null'}
        health: {description: Always set by ListGroups and GetGroup., $ref: '#/components/schemas/Health'}
        request_rate: {description: 'The reads and writes that its leader took in the last second,
            if that was asked.', $ref: '#/components/schemas/Count'}
        fenced: {description: 'So many voters are suspended that the rest are no quorum. Acknowledged
            writes may be lost, so the group takes no write and no linearizable read until it is recovered.',
          type: boolean}
        predecessors:
          description: The last 16 lineages that it has had before this one, the newest first.
          type: array
          items: {$ref: '#/components/schemas/Predecessor'}
    GroupAtRisk:
      description: A group that stands in the way of stopping.
      type: object
      properties:
        name: {description: The group's name., type: string}
        risk: {description: Why., $ref: '#/components/schemas/Risk'}
        quorum: {description: How many voters it needs., type: integer, minimum: 0}
        remaining_voters:
          description: The names of its other voters that are known to be live and caught up.
          type: array
          items: {type: string}
    GroupBrief:
      description: A few of a Group's fields.
      type: object
      properties:
        name: {description: How calls address it., type: string}
        health: {description: How it is doing., $ref: '#/components/schemas/Health'}
        leader: {description: The name of the leader's node. Empty if none answered., type: string}
        request_rate: {description: The reads and writes that its leader took in the last second.,
          $ref: '#/components/schemas/Count'}
        item_bytes: {description: 'The size of its keys and values, or records.', $ref: '#/components/schemas/Count'}
    GroupEvent:
      description: Something that one replica saw.
      type: object
      properties:
        time_ms: {description: The Unix time on its node., $ref: '#/components/schemas/Count'}
        node: {description: The name of its node., type: string}
        kind: {description: What it saw., $ref: '#/components/schemas/GroupEventKind'}
        term: {description: Its term then., $ref: '#/components/schemas/Count'}
        leader: {description: 'For a change of leader: the name of that one''s node, or empty for
            none.', type: string}
        index: {description: 'For the other kinds: the entry of the configuration, or the last in
            the snapshot.', $ref: '#/components/schemas/Count'}
    GroupEventKind:
      description: What a replica saw. Later versions may add others.
      type: string
      enum: [unspecified, leader, configuration, snapshot]
    GroupFilter:
      description: Which groups to list.
      type: string
      enum: [unspecified, no_leader, lagging, under_replicated, unhealthy, hottest]
    GroupKind:
      description: A group's state machine.
      type: string
      enum: [unspecified, catalog, kv, log]
    GroupPlan:
      description: What a group is meant to become.
      type: object
      properties:
        voters:
          description: Node names.
          type: array
          items: {type: string}
        learners:
          description: Names of the nodes that are to hold a copy but not vote.
          type: array
          items: {type: string}
        timing:
          description: The timing that it is to have.
          anyOf:
          - {$ref: '#/components/schemas/Timing'}
          - {type: 'null'}
    GroupSafety:
      description: The invariants of one group.
      type: object
      properties:
        name: {description: The group's name., type: string}
        verdict: {description: 'A fail if any invariant fails, and a pass only if all pass.', $ref: '#/components/schemas/Verdict'}
        invariants:
          description: Always all of them, in the same order.
          type: array
          items: {$ref: '#/components/schemas/Invariant'}
    Health:
      description: The worst that is true of a group, by its leader's account.
      type: string
      enum: [unspecified, ok, lagging, under_replicated, no_leader]
    Id: {type: string, pattern: '^[0-9a-f]{16}$'}
    Invariant:
      description: One invariant of one group.
      type: object
      properties:
        name: {description: '`one_leader_per_term`, `chains_match`, `states_match`, `indexes_ordered`,
            `membership_agreed` or `stored_log_verifies`. Later versions may add others.', type: string}
        verdict: {description: What the evidence says., $ref: '#/components/schemas/Verdict'}
        nodes:
          description: The nodes whose replicas break it, or else those that gave no evidence. Where
            replicas differ, they are the ones outside the majority, or all if there is none.
          type: array
          items: {type: string}
        evidence:
          description: One for each replica.
          type: array
          items: {$ref: '#/components/schemas/Evidence'}
    Keyspace:
      description: A named key-value space.
      type: object
      properties:
        name: {description: How calls address it., type: string}
        id: {description: Never reused., $ref: '#/components/schemas/Count'}
        hashed: {description: 'Shards are ranges of the unit''s hash, not of keys.', type: boolean}
        no_split: {description: The whole keyspace is one unit., type: boolean}
        unit_depth: {description: 'Keys that share this many `/`-separated segments are one unit.
            Zero: each key alone.', type: integer, minimum: 0}
        shard_count: {description: How many shards it has., type: integer, minimum: 0}
        replicas: {description: 'Voters of each shard, as last set for all of them, but no more than
            there are nodes.', type: integer, minimum: 0}
        policy: {description: When its writes are answered., $ref: '#/components/schemas/Policy'}
        history:
          description: Which earlier revisions each shard keeps.
          anyOf:
          - {$ref: '#/components/schemas/Retention'}
          - {type: 'null'}
        leader_zone: {description: 'Unless empty, the zone where its leaders should be, as last set
            for all its shards.', type: string}
        etcd: {description: 'It is one virtual etcd, and its sizes include its history.', type: boolean}
        selectors:
          description: What leads callers of the etcd API to it. Unset if nothing does.
          anyOf:
          - {$ref: '#/components/schemas/EtcdSelectors'}
          - {type: 'null'}
    Label:
      description: A short fact about a log group or a keyspace, for its subscribers.
      type: object
      properties:
        name: {description: Unique among the source's labels., type: string}
        value: {description: Any text., type: string}
    Lineage:
      description: Which history a group's log belongs to.
      type: object
      properties:
        cluster_id: {description: The cluster that made the group., $ref: '#/components/schemas/Id'}
        epoch: {description: 'Drawn when the group was made, and anew at each recovery.', $ref: '#/components/schemas/Id'}
    ListAlarmsResponse:
      type: object
      properties:
        alarms:
          description: A disk's alarm is listed while its node is live.
          type: array
          items: {$ref: '#/components/schemas/Alarm'}
        next_page_token: {description: Empty on the last page., type: string}
        stale: {description: 'The catalog had no quorum in reach, so the alarms of groups may be out
            of date.', type: boolean}
    ListEntriesResponse:
      type: object
      properties:
        node: {description: The name of the node that answered., type: string}
        entries:
          description: In order of index, each checked against its checksum.
          type: array
          items: {$ref: '#/components/schemas/Entry'}
        first_index: {description: The first entry of that replica's log., $ref: '#/components/schemas/Count'}
        last_index: {description: The last., $ref: '#/components/schemas/Count'}
        damaged_index: {description: 'Unless zero, the list ends before this entry, which is damaged.',
          $ref: '#/components/schemas/Count'}
    ListEventsResponse:
      type: object
      properties:
        events:
          description: The newest first. A replica that did not answer has none.
          type: array
          items: {$ref: '#/components/schemas/GroupEvent'}
    ListGroupsResponse:
      type: object
      properties:
        groups:
          description: In order of name.
          type: array
          items: {$ref: '#/components/schemas/Group'}
        next_page_token: {description: Empty on the last page., type: string}
        stale: {description: 'The catalog had no quorum in reach, so recent changes may be missing.',
          type: boolean}
    ListKeyspacesResponse:
      type: object
      properties:
        keyspaces:
          description: In order of name.
          type: array
          items: {$ref: '#/components/schemas/Keyspace'}
        next_page_token: {description: Empty on the last page., type: string}
        stale: {description: 'The catalog had no quorum in reach, so recent changes may be missing.',
          type: boolean}
    ListNodesResponse:
      type: object
      properties:
        nodes:
          description: In order of id.
          type: array
          items: {$ref: '#/components/schemas/Node'}
        next_page_token: {description: Empty on the last page., type: string}
        stale: {description: 'The catalog had no quorum in reach, so recent changes may be missing.',
          type: boolean}
    ListTenantsResponse:
      type: object
      properties:
        tenants:
          description: 'At most 4,096: first the keyspaces and then the prefixes, each in order of
            name.'
          type: array
          items: {$ref: '#/components/schemas/Tenant'}
        stale: {description: 'The catalog had no quorum in reach, so recent changes may be missing.',
          type: boolean}
    MapGroupsResponse:
      type: object
      properties:
        groups:
          description: In order of name.
          type: array
          items: {$ref: '#/components/schemas/GroupBrief'}
        next_page_token: {description: Empty on the last page., type: string}
        stale: {description: 'The catalog had no quorum in reach, so recent changes may be missing.',
          type: boolean}
    Node:
      description: One process with one data directory.
      type: object
      properties:
        name: {description: The name that it was started with., type: string}
        id: {description: Never reused., $ref: '#/components/schemas/Count'}
        zone: {description: Replicas of one group are spread over zones. May be empty., type: string}
        live: {description: Whether the answering node hears its heartbeats., type: boolean}
        client_address: {description: 'HOST:PORT of this API.', type: string}
        peer_address: {description: 'HOST:PORT for other nodes. Empty unless the caller is an administrator
            of the cluster.', type: string}
        state: {description: Where it is in its life., $ref: '#/components/schemas/NodeState'}
        denied: {description: 'Its pins are withdrawn for good: see DenyNode.', type: boolean}
        pins:
          description: 'The SHA-256, in hex, of each public key that it may show: one, or during a
            rotation two. A retired or denied node keeps them only to be recognized by.'
          type: array
          items: {type: string}
        version: {description: 'Its release, such as "0.1.0".', type: string}
        protocol_version: {description: The version of the protocol that it speaks with other nodes.,
          type: integer, minimum: 0}
        payload_version: {description: The highest cluster version that it can follow., type: integer,
          minimum: 0}
        free_bytes: {description: 'On its disk, as of its last heartbeat. Zero unless it is live.',
          $ref: '#/components/schemas/Count'}
        max_snapshot_bytes: {description: The largest snapshot that it accepts. Zero means no bound.,
          $ref: '#/components/schemas/Count'}
        alarm:
          description: Set while it is live and its disk is low on space.
          anyOf:
          - {$ref: '#/components/schemas/Alarm'}
          - {type: 'null'}
        stopping: {description: 'It is shutting down, and hands its leaderships over.', type: boolean}
        reopened: {description: 'It stays denied, but another node may join under its name: see ReopenNode.',
          type: boolean}
        draining: {description: 'It gets no replicas, and loses those that it has: see DrainNode.',
          type: boolean}
        replica_count: {description: 'The groups, but for the catalog, that have or are to get a replica
            on it. Only from ListNodes and DrainNode.', type: integer, minimum: 0}
        catalog_vote_leaving: {description: 'It is draining, and still has a vote in the catalog that
            it can give up.', type: boolean}
    NodeState:
      description: Where a node is in its life.
      type: string
      enum: [unspecified, active, leaving, retired]
    Placement:
      description: How the balancer places a group.
      type: object
      properties:
        replicas: {description: 'How many voters it is to have. With fewer nodes, it has one on each.',
          type: integer, minimum: 0}
        leader_zone: {description: 'Unless empty, the zone where its leader should be.', type: string}
        manual: {description: 'An operator named or changed its members. They are not moved to even
            the nodes out, but one on a dead or draining node is still replaced.', type: boolean}
    Policy:
      description: When a write is answered.
      type: string
      enum: [unspecified, durable, replicated]
    Predecessor:
      description: A lineage that a recovery has ended.
      type: object
      properties:
        lineage:
          description: Which it was.
          anyOf:
          - {$ref: '#/components/schemas/Lineage'}
          - {type: 'null'}
        kept_index: {description: The last of its entries that was kept., $ref: '#/components/schemas/Count'}
        committed_index: {description: It is known to have committed up to here. It may have committed
            more than was kept., $ref: '#/components/schemas/Count'}
    PreviewBalanceResponse:
      type: object
      properties:
        steps:
          description: The most needed first, and at most one for a group.
          type: array
          items: {$ref: '#/components/schemas/BalanceStep'}
        more: {description: There are more steps than are listed., type: boolean}
        move_count: {description: Moves under way., type: integer, minimum: 0}
        remarks:
          description: 'For people: what holds steps back, and what no step can mend.'
          type: array
          items: {type: string}
        paused: {description: See SetBalancing., type: boolean}
    RemoveNodeResponse:
      type: object
      properties:
        node:
          description: The removal is complete if its state is NODE_STATE_RETIRED and it has no replica
            left.
          anyOf:
          - {$ref: '#/components/schemas/Node'}
          - {type: 'null'}
        remaining_replica_count: {description: The groups that still have it as a member., type: integer,
          minimum: 0}
    Repair:
      description: What has become of the damage that was found.
      type: string
      enum: [unspecified, rebuilding, no_majority, mended]
    Replica:
      description: One group's presence on one node.
      type: object
      properties:
        node: {description: The name of its node., type: string}
        id: {description: Never reused in its group., $ref: '#/components/schemas/Count'}
        voter: {description: False for a learner., type: boolean}
        reachable: {description: 'Whether it answered. If not, the fields below are unset.', type: boolean}
        role: {description: Its part in the group., $ref: '#/components/schemas/Role'}
        quiet: {description: 'It is caught up and idle, and runs no timer.', type: boolean}
        term: {description: Its current term., $ref: '#/components/schemas/Count'}
        leader: {description: The name of the node that it takes for the leader. Empty if none., type: string}
        first_index: {description: The first entry of its Raft log., $ref: '#/components/schemas/Count'}
        last_index: {description: The last entry of its Raft log., $ref: '#/components/schemas/Count'}
        commit_index: {description: The last entry that it knows to be committed., $ref: '#/components/schemas/Count'}
        applied_index: {description: The last entry that its state machine has applied., $ref: '#/components/schemas/Count'}
        lineage:
          description: The history that its log belongs to.
          anyOf:
          - {$ref: '#/components/schemas/Lineage'}
          - {type: 'null'}
        item_count: {description: 'Keys or records, as of applied_index.', $ref: '#/components/schemas/Count'}
        item_bytes: {description: Their size., $ref: '#/components/schemas/Count'}
        followers:
          description: On a leader, one for each other replica.
          type: array
          items: {$ref: '#/components/schemas/FollowerProgress'}
        snapshot:
          description: Set while the leader sends it a snapshot, even if it did not answer itself.
          anyOf:
          - {$ref: '#/components/schemas/SnapshotProgress'}
          - {type: 'null'}
        lease_read_count: {description: Reads that it has answered under a lease since its node started.,
          $ref: '#/components/schemas/Count'}
        timing:
          description: The timing that it follows.
          anyOf:
          - {$ref: '#/components/schemas/Timing'}
          - {type: 'null'}
        flushed_index: {description: The last entry whose effects are flushed to disk. Zero until
            the first flush since its start., $ref: '#/components/schemas/Count'}
        marked: {description: 'Under POLICY_REPLICATED: it may acknowledge writes from memory, so
            a crash now would suspend it.', type: boolean}
        suspended: {description: 'It restarted while it was marked, and neither votes nor counts until
            a leader with a quorum of the others has brought it up to date.', type: boolean}
    ReplicaMove:
      description: From one node to another. The new replica votes if the old one did.
      type: object
      properties:
        from_node: {description: The name of the node that has the replica., type: string}
        to_node: {description: The name of a node that has none., type: string}
    Reshaping:
      description: A shard's part in a split or a merge. Clients need not care.
      type: string
      enum: [unspecified, splitting, merging, absorbing, merged]
    Retention:
      description: 'What is kept: the newest data that is within both bounds.'
      type: object
      properties:
        max_age_ms: {description: Zero means no bound. At most 100 years., $ref: '#/components/schemas/Count'}
        max_bytes: {description: For each group or shard. Zero means no bound., $ref: '#/components/schemas/Count'}
    Risk:
      description: Why stopping is not known to be safe for a group.
      type: string
      enum: [unspecified, loses_quorum, insufficient_evidence]
    Role:
      description: A replica's part in its group.
      type: string
      enum: [unspecified, follower, pre_candidate, candidate, leader]
    SafetyReportResponse:
      description: One page of the report.
      type: object
      properties:
        groups:
          description: Without any that was deleted while it was being inspected.
          type: array
          items: {$ref: '#/components/schemas/GroupSafety'}
        next_page_token: {description: Empty on the last page., type: string}
        stale: {description: 'The catalog had no quorum in reach, so groups made lately may be missing.',
          type: boolean}
    SetBalancingResponse:
      type: object
      properties:
        paused: {description: As it is now., type: boolean}
    SetPlacementResponse:
      type: object
      properties:
        reached: {description: 'Every group has committed the change, and if `replicas` was set, has
            that many voters. Leaders move to their zone afterwards.', type: boolean}
        group_count: {description: The groups that the change is for., type: integer, minimum: 0}
        pending_group_count: {description: Those that are not there yet., type: integer, minimum: 0}
    SetQuotaResponse:
      type: object
      properties:
        reached: {description: Every group has committed the change., type: boolean}
        group_count: {description: The groups that the change is for., type: integer, minimum: 0}
        pending_group_count: {description: Those that have not committed it yet., type: integer, minimum: 0}
    SetTenantQuotaResponse:
      type: object
      properties: {}
    SetTimingResponse:
      type: object
      properties:
        timing:
          description: What is planned for the group, for the keyspace's first shard, or for new groups.
          anyOf:
          - {$ref: '#/components/schemas/Timing'}
          - {type: 'null'}
        reached: {description: Every group has committed the change., type: boolean}
        group_count: {description: The groups that the change is for., type: integer, minimum: 0}
        pending_group_count: {description: Those that have not committed it yet., type: integer, minimum: 0}
    Shard:
      description: One range of a keyspace.
      type: object
      properties:
        group:
          description: The group that holds it.
          anyOf:
          - {$ref: '#/components/schemas/Group'}
          - {type: 'null'}
        range_start: {description: 'The first key, or in a hashed keyspace the first 8-byte hash.
            Empty for the first shard.', $ref: '#/components/schemas/Bytes'}
        range_end: {description: Where the next shard starts. Empty for the last., $ref: '#/components/schemas/Bytes'}
        start_fixed: {description: 'The keyspace was made or split on command at range_start, so no
            merge crosses it.', type: boolean}
    SnapshotGroupResponse:
      type: object
      properties:
        replicas:
          description: 'Every member afterwards: see flushed_index. One that has not done it is not
            `reachable`.'
          type: array
          items: {$ref: '#/components/schemas/Replica'}
        complete: {description: Every member has done it., type: boolean}
    SnapshotProgress:
      description: A snapshot on its way to a replica, in compressed bytes.
      type: object
      properties:
        received_bytes: {description: How far the leader has got., $ref: '#/components/schemas/Count'}
        total_bytes: {description: The size of the whole., $ref: '#/components/schemas/Count'}
    Source:
      description: A log group or a keyspace, as its subscribers know it.
      type: object
      properties:
        identity: {description: 16 bytes that last as long as it does. A mirror has those of its original.,
          $ref: '#/components/schemas/Bytes'}
        anchor_time_ms: {description: The Unix time at which it was made. Zero for the keyspace `default`.,
          $ref: '#/components/schemas/Count'}
        labels:
          description: In order of name.
          type: array
          items: {$ref: '#/components/schemas/Label'}
        metadata: {description: 'Its owner''s, carried untouched.', $ref: '#/components/schemas/Bytes'}
        state: {description: Whether it is sealed., $ref: '#/components/schemas/SourceState'}
        mirror: {description: It is a read-only copy of another source., type: boolean}
        last_backup_time_ms: {description: The Unix time at which its latest complete backup began.
            Zero if it has had none., $ref: '#/components/schemas/Count'}
    SourceState:
      description: Whether a source takes writes.
      type: string
      enum: [unspecified, open, sealing, sealed]
    SplitShardResponse:
      type: object
      properties:
        lower:
          description: The shard that ends at the boundary.
          anyOf:
          - {$ref: '#/components/schemas/Shard'}
          - {type: 'null'}
        upper:
          description: The shard that starts there.
          anyOf:
          - {$ref: '#/components/schemas/Shard'}
          - {type: 'null'}
        changed: {description: False if there was a boundary already., type: boolean}
        reached: {description: 'The split is over. If not, it goes on.', type: boolean}
    StartElectionResponse:
      type: object
      properties:
        replica:
          description: 'The replica afterwards: it won if its role is ROLE_LEADER.'
          anyOf:
          - {$ref: '#/components/schemas/Replica'}
          - {type: 'null'}
    Tenant:
      description: A tenant that has a quota.
      type: object
      properties:
        keyspace: {description: The name of a keyspace., type: string}
        group_prefix: {description: What the names of its log groups start with., type: string}
        max_bytes: {description: As it was set., $ref: '#/components/schemas/Count'}
        max_request_rate: {description: As it was set., $ref: '#/components/schemas/Count'}
        used_bytes: {description: What it holds now., $ref: '#/components/schemas/Count'}
        partial: {description: 'Some of its groups did not answer, so it may hold more.', type: boolean}
        full: {description: Its writes that add data are refused., type: boolean}
    Timing:
      description: What a group's replicas promise each other about time. It is committed in the group's
        log.
      type: object
      properties:
        generation: {description: 'Starts at 1, and rises with each change.', $ref: '#/components/schemas/Count'}
        heartbeat_ms: {description: Between a busy leader's heartbeats., $ref: '#/components/schemas/Count'}
        election_min_ms: {description: A follower that hears no leader stands for election after a
            time between this and the next., $ref: '#/components/schemas/Count'}
        election_max_ms: {description: The longest such time., $ref: '#/components/schemas/Count'}
        max_drift_ppm: {description: 'How much faster or slower than true time any member''s clock
            may run, in parts per million. Zero allows no lease, so CONSISTENCY_LEASE then costs what
            a linearizable read does.', type: integer, minimum: 0}
    TransferLeadershipResponse:
      type: object
      properties:
        leader: {description: The name of the node that leads now., type: string}
        term: {description: Its term., $ref: '#/components/schemas/Count'}
    Verdict:
      description: What the evidence says of an invariant.
      type: string
      enum: [unspecified, pass, fail, insufficient_evidence]
