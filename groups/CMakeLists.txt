foreach(folder common feed raft placement machines host routing)
  add_subdirectory(${folder})
endforeach()
