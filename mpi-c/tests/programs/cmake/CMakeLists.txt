cmake_minimum_required(VERSION 3.13)
project(find_mpi C CXX)
find_package(MPI REQUIRED)

add_executable(in_c ../profiler.c)
target_link_libraries(in_c MPI::MPI_C)
add_executable(in_cxx sum.cpp)
target_link_libraries(in_cxx MPI::MPI_CXX)
