flotilla_layer(rpc USES base)
