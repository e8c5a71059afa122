flotilla_layer(routing USES host)
