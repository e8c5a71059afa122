foreach(folder common feed mirror raft placement machines backup host routing)
  add_subdirectory(${folder})
endforeach()
