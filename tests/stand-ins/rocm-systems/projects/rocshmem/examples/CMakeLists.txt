cmake_minimum_required(VERSION 3.16)
project(examples NONE)
find_package(rocshmem REQUIRED)
