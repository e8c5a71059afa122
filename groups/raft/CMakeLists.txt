flotilla_layer(raft USES base proto)
