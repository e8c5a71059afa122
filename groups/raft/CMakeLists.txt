flotilla_layer(raft USES base HIDES proto)
