flotilla_layer(raft USES groups_common)
