flotilla_layer(machines USES groups_common placement raft storage)
