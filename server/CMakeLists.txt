flotilla_layer(server USES routing rpc)
