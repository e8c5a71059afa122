foreach(folder common feed mirror raft placement machines host routing)
  add_subdirectory(${folder})
endforeach()
