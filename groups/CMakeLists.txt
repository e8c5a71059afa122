foreach(folder common raft placement machines host routing)
  add_subdirectory(${folder})
endforeach()
