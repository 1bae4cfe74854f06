# Static, as Firecracker's releases are, so that it runs in the same jail.
add_executable(firecracker-standin ${CMAKE_CURRENT_LIST_DIR}/standin.c)
target_link_libraries(firecracker-standin agent -static)
add_dependencies(vmm_firecracker_test firecracker-standin)
target_compile_definitions(vmm_firecracker_test PRIVATE
    STANDIN_PATH="$<TARGET_FILE:firecracker-standin>")
