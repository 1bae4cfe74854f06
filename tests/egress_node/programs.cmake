add_executable(airlock-egress-node tests/egress_node/main.c)
target_link_libraries(airlock-egress-node host)
