pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each FOLDER/NAME_test.c is the program and test FOLDER_NAME_test; other C files there are shared.
file(GLOB_RECURSE TEST_SOURCES CONFIGURE_DEPENDS tests/unit/*.c tests/driver/*.c)
set(SUPPORT_SOURCES ${TEST_SOURCES})
list(FILTER SUPPORT_SOURCES EXCLUDE REGEX "_test.c$")
list(FILTER TEST_SOURCES INCLUDE REGEX "_test.c$")
add_library(test_support STATIC ${SUPPORT_SOURCES})
target_link_libraries(test_support PUBLIC host PkgConfig::CMOCKA)

foreach(source ${TEST_SOURCES})
    string(REGEX REPLACE ".*/([^/]+)/([^/]+)\\.c$" "\\1_\\2" name ${source})
    add_executable(${name} ${source})
    target_link_libraries(${name} test_support)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600)
    if(source MATCHES "/tests/driver/")
        set_tests_properties(${name} PROPERTIES LABELS vm)
    endif()
endforeach()

# Stand-in programs that tests start bring their own build rules.
file(GLOB PROGRAM_RULES CONFIGURE_DEPENDS tests/*/programs.cmake)
foreach(rules ${PROGRAM_RULES})
    include(${rules})
endforeach()
