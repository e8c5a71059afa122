flotilla_layer(host USES machines)
