flotilla_layer(mirror USES feed)
