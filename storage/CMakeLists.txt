flotilla_layer(storage USES base HIDES proto rocksdb)
