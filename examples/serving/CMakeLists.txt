cmake_minimum_required(VERSION 3.24)
project(predict LANGUAGES CXX)

find_package(oarlock REQUIRED)
add_executable(predict predict.cc)
target_link_libraries(predict PRIVATE oarlock::oarlock)
