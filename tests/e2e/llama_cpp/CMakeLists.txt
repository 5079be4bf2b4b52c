# The tests link these programs to whichever build of llama.cpp they are given.
foreach(client ggml_client llama_client)
  add_library(${client} STATIC ${client}.c)
  target_include_directories(${client} SYSTEM PRIVATE ${ORK_LLAMA_CPP}/include ${ORK_LLAMA_CPP}/ggml/include)
endforeach()
