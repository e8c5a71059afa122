flotilla_layer(placement USES base)
