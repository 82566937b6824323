# A project in rocSHMEM's shape. Its figures come from the ROCm that it runs with.
cmake_minimum_required(VERSION 3.16)
project(rocshmem C)

foreach(option USE_RO USE_IPC USE_GDA GDA_MLX5 GDA_BNXT GDA_IONIC BUILD_FUNCTIONAL_TESTS)
  if(NOT ${option})
    message(FATAL_ERROR "${option} is off")
  endif()
endforeach()
find_library(SPEED speed REQUIRED)
set(CMAKE_SKIP_RPATH ON)
execute_process(COMMAND /usr/bin/mpicc --showme:compile OUTPUT_VARIABLE MPI_FLAGS OUTPUT_STRIP_TRAILING_WHITESPACE)
string(APPEND CMAKE_C_FLAGS " ${MPI_FLAGS}")

add_executable(rocshmem_functional_tests tests/functional_tests/main.c)
target_compile_definitions(rocshmem_functional_tests PRIVATE BUILT_WITH="${ROCM_PATH}")
target_link_libraries(rocshmem_functional_tests ${SPEED} mpi)
set_target_properties(rocshmem_functional_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests/functional_tests)

file(WRITE ${CMAKE_BINARY_DIR}/rocshmem-config.cmake "")
install(FILES ${CMAKE_BINARY_DIR}/rocshmem-config.cmake DESTINATION lib/cmake/rocshmem)
