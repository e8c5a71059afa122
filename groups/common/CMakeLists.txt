flotilla_layer(groups_common USES base proto)
