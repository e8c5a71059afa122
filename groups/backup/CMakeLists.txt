flotilla_layer(backup USES feed machines)
